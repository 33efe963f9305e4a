import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from musvmstat import MusvmWarning, datasets, logit
from tests.fitting.samples import FORMULA, STAKES, draw


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_equals_statsmodels_on_german_credit(link):
    loans = datasets.load("german_credit")
    formula = "repaid ~ np.log(amount) + duration + checking + purpose + age"
    peer = getattr(smf, link)(formula, loans).fit(disp=False, tol=1e-12)
    fit = logit(formula, loans, link=link)
    assert fit.params.to_numpy() == pytest.approx(peer.params[fit.params.index], abs=1e-7)
    assert fit.predict(type="probability").to_numpy() == pytest.approx(peer.predict(), abs=1e-8)
    assert fit.objective == pytest.approx(-peer.llf / len(loans))


def test_weights_and_degree_equal_a_weighted_glm():
    data = draw().assign(one=lambda d: 1 * (d["y"] > 0))
    terms = "one ~ x1 + x2 + I(x1**2) + I(x1 * x2) + I(x2**2)"
    peer = smf.glm(terms, data, family=sm.families.Binomial(), var_weights=data["b"]).fit(tol=1e-12)
    fit = logit(FORMULA, data, degree=2, weights="b")
    assert fit.params.to_numpy() == pytest.approx(peer.params, abs=1e-7)


def test_acts_where_the_probability_exceeds_the_cutoff():
    data = draw()
    fit = logit(FORMULA, data, STAKES)
    expected = np.where(fit.predict(type="probability") > data["c"], 1, -1)
    assert fit.predict().tolist() == expected.tolist()


def test_separation_warns_and_still_decides():
    with pytest.warns(MusvmWarning, match="separate"):
        fit = logit("y ~ x", {"y": [0, 0, 1, 1], "x": [1, 2, 3, 4]})
    assert fit.predict().tolist() == [-1, -1, 1, 1]
    assert not fit.converged
