"""The paper's designs against its formulas, and the oracle ratio against (29) and (30)."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from musvmstat import MusvmError, Utility
from musvmstat.simulation import oracle_ratio, preference


def test_covariates_have_the_papers_distributions():
    x = preference(1).sample(20_000)["x"]
    assert stats.kstest(x, stats.beta(1, 1.3, loc=-2.5, scale=5).cdf).pvalue > 0.01
    data = preference(3).sample(20_000)
    for name in ("x1", "x2"):
        assert stats.kstest(data[name], stats.uniform(-3.5, 7).cdf).pvalue > 0.01
    assert abs(data["x1"].corr(data["x2"])) < 0.03


def test_probabilities_equal_values_worked_out_apart():
    first = preference(1).probability(pd.DataFrame({"x": [0, 1, 2]}))
    np.testing.assert_allclose(first, [0.5, 0.425557, 0.645656], atol=1e-6)
    # v = 0, 3 and 10.5: Q = 1.5, 1.2 exp(-0.57), and about 7e13.
    second = preference(3).probability(pd.DataFrame({"x1": [0, 1, 3.5], "x2": [0, 1, 3.5]}))
    np.testing.assert_allclose(second, [0.817574, 0.663433, 1], atol=1e-6)


@pytest.mark.parametrize("k", [1, 3])
def test_outcomes_follow_the_probabilities(k):
    data = preference(k).sample(50_000, 1)
    P = preference(k).probability(data)
    for rows in (np.median(P) > P, np.median(P) <= P):
        surplus = ((data["y"] > 0) - P)[rows].sum()
        assert abs(surplus) < 3.5 * np.sqrt((P * (1 - P))[rows].sum())


@pytest.mark.parametrize(
    ("k", "b", "c"),
    [(1, 20, 0.5), (2, 20, [0.45, 0.5, 0.55]), (3, 20, 0.75), (4, [20, 60, 20], 0.75)],
)
def test_preferences_have_the_papers_b_and_c(k, b, c):
    table = preference(k).utility.table({"x": [-2, 0, 2], "x1": [-1, 0, 1], "x2": [-1, 1, 1]})
    np.testing.assert_allclose(table["b"], b)
    np.testing.assert_allclose(table["c"], c)


def test_the_oracle_ratio_is_29_over_30_in_any_normalisation():
    design = preference(2)
    data = design.sample(2000)
    c, a = 0.5 + 0.025 * data["x"], np.where(data["x"] > 1, 1, -1)
    gain = 10 * ((data["y"] + 1) / 2 - c)
    expected = (gain * a).mean() / (gain * np.sign(design.probability(data) - c)).mean()
    assert oracle_ratio(design, data, a) == pytest.approx(expected)
    losses = Utility.from_losses(false_positive="0.5 + x / 40", false_negative="0.5 - x / 40")
    assert oracle_ratio(replace(design, utility=losses), data, a) == pytest.approx(expected)


def test_mistakes_in_a_design_are_named():
    design = preference(1)
    data = design.sample(2000)
    with pytest.raises(MusvmError, match="1, 2, 3 and 4; got 5"):
        preference(5)
    with pytest.raises(MusvmError, match="from 0 to 1"):
        replace(design, probability=lambda data: data["x"]).sample(50)
    with pytest.raises(MusvmError, match="must have 50 rows"):
        replace(design, covariates=lambda rng, n: {"x": [1.0]}).sample(50)
    for actions in ([1], np.zeros(2000), ["approve"] * 2000, [None] * 2000):
        with pytest.raises(MusvmError, match=r"\+1 or -1 for each"):
            oracle_ratio(design, data, actions)
    with pytest.raises(MusvmError, match="no more than a coin"):
        oracle_ratio(design, data.assign(y=-data["y"]), np.ones(2000))
