from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from musvmstat.inference import multiplicity, resampling


def draws_for(D, codes=None):
    """The t tests of the rows of D, with their bootstrap."""
    rng, n = np.random.default_rng(0), D.shape[1]
    group = resampling.pooled_at_random(np.arange(n) if codes is None else codes, rng)
    sums = np.array([np.bincount(group, (row - row.mean()) / n) for row in D])
    p_values = stats.ttest_1samp(D, 0, axis=1).pvalue
    shares = np.bincount(group) / n
    return p_values, resampling.draw_null(sums, shares, p_values, D.mean(axis=1), rng)


def with_t_statistics(t, n=1000, correlation=0.0, seed=1):
    rng = np.random.default_rng(seed)
    noise = np.sqrt(1 - correlation) * rng.normal(size=(len(t), n))
    noise += np.sqrt(correlation) * rng.normal(size=n)
    return stats.zscore(noise, axis=1, ddof=1) + np.array(t)[:, None] / np.sqrt(n)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_without_draws_the_adjustment_is_holms(p_values):
    found = multiplicity.adjusted_p_values(np.array(p_values), None)
    order = np.argsort(p_values)
    holm = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    assert found[order] == pytest.approx(holm.clip(max=1))


def test_independent_tests_get_the_adjustment_of_sidak():
    p_values, draws = draws_for(with_t_statistics([2.6, -2.1, 1.7, 1.0, 0.3]))
    expected = multipletests(p_values, method="holm-sidak")[1]
    assert multiplicity.adjusted_p_values(p_values, draws) == pytest.approx(expected, abs=0.025)


def test_correlated_tests_get_the_tail_of_the_largest_normal():
    p_values, draws = draws_for(with_t_statistics([2.3, 0, 0, 0, 0, 0], correlation=0.9))
    normal = stats.multivariate_normal(cov=0.9 + 0.1 * np.eye(6), seed=0)
    expected = 1 - normal.cdf(np.full(6, 2.3), lower_limit=np.full(6, -2.3))
    found = multiplicity.adjusted_p_values(p_values, draws)[0]
    assert found == pytest.approx(expected, abs=0.012)
    assert found < 6 * p_values[0] / 2


def test_copies_of_a_test_cost_nothing():
    p_values, draws = draws_for(np.repeat(with_t_statistics([2.2]), 8, axis=0))
    found = multiplicity.adjusted_p_values(p_values, draws)
    assert found == pytest.approx(p_values, abs=0.008)


def test_a_lead_that_rests_on_missing_losses_is_doubted():
    lucky = np.where(np.arange(200) < 5, -18.0, 1.0)[None]
    p_values, draws = draws_for(lucky)
    assert p_values[0] < 0.02 < 0.05 < multiplicity.adjusted_p_values(p_values, draws)[0]


def test_the_rejections_are_those_of_the_stepm_of_arch():
    from arch.bootstrap import StepM

    D = with_t_statistics([5, 3.2, 2.9, 1.9, 1.2, 0.4], correlation=0.5)
    # StepM is one-sided, so it gets each difference with both signs.
    losses = pd.DataFrame(np.vstack([-D, D]).T)
    peer = StepM(np.zeros(len(losses)), losses, size=0.05, block_size=1, reps=500, seed=0)
    peer.compute()
    found = multiplicity.adjusted_p_values(*draws_for(D))
    assert np.flatnonzero(found < 0.05).tolist() == sorted(peer.superior_models) == [0, 1, 2]


def test_the_best_set_is_that_of_the_mcs_of_arch():
    from arch.bootstrap import MCS

    payoffs = with_t_statistics([0, -0.9, -2.2, -3.2, -4.8, -8])
    pairs = np.array(list(combinations(range(6), 2)))
    D = payoffs[pairs[:, 0]] - payoffs[pairs[:, 1]]
    found = multiplicity.best_set_p_values(pairs, D.mean(axis=1), *draws_for(D))
    peer = MCS(pd.DataFrame(-payoffs.T), size=0.05, reps=3000, block_size=1, method="R", seed=0)
    peer.compute()
    assert found == pytest.approx(peer.pvalues["Pvalue"].sort_index().to_numpy(), abs=0.035)
    assert np.flatnonzero(found > 0.05).tolist() == sorted(peer.included) == [0, 1, 2, 3]


@given(st.integers(2, 3000), st.integers(1, 12))
def test_blocks_of_time_are_adjacent_and_span_the_horizon(count, horizon):
    blocks = resampling.pooled_in_time(np.arange(count) * 3, horizon)
    assert set(np.diff(blocks)) <= {0, 1}
    assert np.bincount(blocks).min() >= min(horizon, count)


def test_a_lead_of_exactly_zero_has_a_p_value_of_one_though_some_resamples_do_not_vary():
    _, null = draws_for(np.tile([1.0, -1.0], (1, 4)))
    assert null.p_values.tolist() == [1.0]
