"""Where each of several scored rules stands: against a baseline, and among the best."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.averages import clusterings
from musvmstat.core.parallel import generator, one_blas_thread
from musvmstat.core.sample import Sample
from musvmstat.inference import multiplicity, resampling
from musvmstat.inference.paired_tests import equal_utility
from musvmstat.inference.resampling import NullDraws
from musvmstat.inference.sampling import cases
from musvmstat.inference.scored import Scored

# The draws of every pair are kept, which takes 100 MB for this many rules.
MOST_RESAMPLED_RULES = 100
_BOOTSTRAP_STREAM = 120


class Standings(NamedTuple):
    """An entry a rule. A p-value is NaN for the baseline, and where no test can be made."""

    p_values: Array
    p_adjusted: Array
    best_set_p_values: Array  # a rule is in the set at each level of error up to this
    is_resampled: bool  # if not, the adjustments are Holm's and Bonferroni's


def standings(rules: Sequence[Scored], baseline: int, horizon: int, seed: int) -> Standings:
    """Test every pair of rules once, and read both families of tests from that."""
    pairs = np.array(list(combinations(range(len(rules)), 2)))
    own = np.array([equal_utility(rules[i], rules[j]).p_value for i, j in pairs])
    tested = np.nan_to_num(own, nan=1.0)
    means = np.array([rule.mean for rule in rules])
    leads = means[pairs[:, 0]] - means[pairs[:, 1]]
    family = (pairs == baseline).any(axis=1)
    rng = generator(seed, _BOOTSTRAP_STREAM)
    adjusted, best_set, is_resampled = [], [], True
    # With two clusterings, either could be the one that matters, so the more cautious counts.
    for groups in _groupings(rules[0].sample, horizon, rng):
        draws = _draws(rules, pairs, tested, leads, groups, rng)
        of_family = None if draws is None else draws.of(family)
        adjusted.append(multiplicity.adjusted_p_values(tested[family], of_family))
        best_set.append(multiplicity.best_set_p_values(pairs, leads, tested, draws))
        is_resampled &= draws is not None
    p_adjusted = np.where(np.isnan(own[family]), np.nan, np.max(adjusted, axis=0))
    return Standings(
        np.insert(own[family], baseline, np.nan),
        np.insert(p_adjusted, baseline, np.nan),
        np.max(best_set, axis=0),
        is_resampled,
    )


def _groupings(sample: Sample, horizon: int, rng: np.random.Generator) -> list[Array]:
    """For each source of dependence, each row's group. Groups are nearly independent."""
    clustered = clusterings(sample)
    if sample.periods is not None and not clustered:
        return [resampling.pooled_in_time(sample.periods, horizon)]
    return [resampling.pooled_at_random(codes, rng) for codes in clustered or [cases(sample)]]


def _draws(
    rules: Sequence[Scored],
    pairs: Array,
    p_values: Array,
    leads: Array,
    groups: Array,
    rng: np.random.Generator,
) -> NullDraws | None:
    share = rules[0].share
    shares = np.bincount(groups, share)
    if len(shares) < resampling.FEWEST_GROUPS or len(rules) > MOST_RESAMPLED_RULES:
        return None
    totals = np.array([np.bincount(groups, share * rule.payoffs) for rule in rules])
    sums = totals[pairs[:, 0]] - totals[pairs[:, 1]]
    sums -= np.outer(sums.sum(axis=1), shares)
    with one_blas_thread():
        return resampling.draw_null(sums, shares, p_values, leads, rng)
