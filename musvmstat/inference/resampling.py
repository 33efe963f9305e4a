"""The studentized bootstrap of many paired differences at once, on arrays.

It takes each difference's own p-value, however that was found, and adds the two things that a
family of tests needs: how the p-values move together, and how far skewed payoffs distort the small
ones. Both come from the sums of the differences over independent groups of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from musvmstat.core.arrays import Array

DRAWS = 9_999
# Fewer groups have too few different resamples.
FEWEST_GROUPS = 8
# Sums of independent groups are independent, so pooling them bounds the cost at any sample size.
_MOST_GROUPS = 200
_TESTS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class NullDraws:
    """A family of tests, and what its p-values would be in resamples where no rule is better."""

    p_values: Array  # a test's own, or the bootstrap's if that is larger
    ranks: Array  # tests x draws: the draw's own two-sided p-value, times DRAWS

    def of(self, tests: Array) -> "NullDraws":
        """The family of some of the tests."""
        return NullDraws(self.p_values[tests], self.ranks[tests])


def pooled_at_random(codes: Array, rng: np.random.Generator) -> Array:
    """Each row's group, where the units that `codes` names are independent."""
    names, unit = np.unique(codes, return_inverse=True)
    return rng.permutation(len(names))[unit] % _MOST_GROUPS


def pooled_in_time(periods: Array, horizon: int) -> Array:
    """Each row's block of adjacent periods: T^(1/3) of them, and at least the horizon."""
    times, position = np.unique(periods, return_inverse=True)
    length = max(horizon, round(len(times) ** (1 / 3)))
    blocks = np.clip(len(times) // length, 1, _MOST_GROUPS)
    return position * blocks // len(times)


def draw_null(
    sums: Array, shares: Array, p_values: Array, leads: Array, rng: np.random.Generator
) -> NullDraws:
    """Resample whole groups. Each tail has half the error, since rare losses lengthen one of them.

    `sums` is tests x groups: each group's sum of share * (difference - mean difference).
    `shares` is each group's share of the weight, and `leads` has the mean differences.
    """
    G = len(shares)
    picks = rng.integers(G, size=(DRAWS, G)) + G * np.arange(DRAWS)[:, None]
    counts = np.bincount(picks.ravel(), minlength=DRAWS * G).reshape(DRAWS, G).T.astype(float)
    observed = -stdtrit(G - 1, np.maximum(p_values, 1e-100) / 2)
    calibrated, ranks = p_values.copy(), np.empty((len(sums), DRAWS), np.uint16)
    for first in range(0, len(sums), _TESTS_AT_ONCE):
        statistics = _studentized(sums[first : first + _TESTS_AT_ONCE], shares, counts)
        for test, drawn in enumerate(statistics, start=first):
            ranks[test] = _two_sided_ranks(drawn)
            same_side = drawn if leads[test] >= 0 else -drawn
            as_extreme = np.count_nonzero(same_side >= observed[test])
            calibrated[test] = np.clip(2 * as_extreme / DRAWS, p_values[test], 1)
    return NullDraws(calibrated, ranks)


def _studentized(sums: Array, shares: Array, counts: Array) -> Array:
    """The t statistic of each weighted mean in each resample, about the sample's own mean."""
    G = len(shares)
    total = sums @ counts
    shift = total / (shares @ counts)
    squares = sums**2 @ counts
    squares += shift * (shift * (shares**2 @ counts) - 2 * (sums * shares) @ counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = total / np.sqrt(squares.clip(0) * G / (G - 1))
    # 0/0: the rules earn the same in every group drawn.
    return np.where(total == 0, 0.0, t)


def _two_sided_ranks(drawn: Array) -> Array:
    order = np.argsort(drawn)
    ascending, ranks = drawn[order], np.empty(DRAWS, int)
    # Equal draws form a run, and share a rank.
    edges = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    at_most, at_least = edges[1:], DRAWS - edges[:-1]
    ranks[order] = np.minimum(2 * np.minimum(at_most, at_least), DRAWS).repeat(np.diff(edges))
    return ranks
