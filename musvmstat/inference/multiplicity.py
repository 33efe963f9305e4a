"""Many comparisons at once: Romano and Wolf's adjusted p-values, and the model confidence set.

Both step down through a family of tests, and ask at each step how often the smallest p-value among
the tests that are left would be this small if no rule were better. Comparing p-values rather than
t statistics keeps one rule with wild payoffs from hiding the differences among the others.
"""

from collections.abc import Sequence

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.inference.resampling import DRAWS, NullDraws


def adjusted_p_values(p_values: Array, draws: NullDraws | None) -> Array:
    """Romano and Wolf's step-down p-values; without draws, Holm's."""
    p_values = p_values if draws is None else draws.p_values
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = _step_down(p_values[order], order[:, None], draws)
    return adjusted


def best_set_p_values(
    pairs: Array, leads: Array, p_values: Array, draws: NullDraws | None
) -> Array:
    """The level of error at which each rule leaves the model confidence set.

    This is the range version of Hansen, Lunde and Nason (2011): the loser of the most significant
    pair leaves first. `pairs` has a row (i, j) for each test, and `leads` is i's mean minus j's.
    """
    p_values = p_values if draws is None else draws.p_values
    losers = np.where(leads < 0, pairs[:, 0], pairs[:, 1])
    left = np.ones(len(pairs), bool)
    leaving, smallest, retired = [], [], []
    for test in np.argsort(p_values, kind="stable"):
        if left[test]:
            own = left & (pairs == losers[test]).any(axis=1)
            leaving.append(losers[test])
            smallest.append(p_values[test])
            retired.append(np.flatnonzero(own))
            left &= ~own
    found = np.ones(pairs.max() + 1)
    found[leaving] = _step_down(np.array(smallest), retired, draws)
    return found


def _step_down(smallest: Array, retired: Sequence[Array] | Array, draws: NullDraws | None) -> Array:
    """Step k finds the p-value `smallest[k]`, and then takes the tests `retired[k]` out."""
    found, remaining = np.empty(len(smallest)), 0
    best_rank = np.full(DRAWS, DRAWS)
    for step in reversed(range(len(smallest))):
        p, remaining = smallest[step], remaining + len(retired[step])
        # Bonferroni's bound always holds, and it reaches below what the draws can resolve.
        found[step] = min(1.0, remaining * p)
        if draws is not None:
            best_rank = np.minimum(best_rank, draws.ranks[retired[step]].min(axis=0))
            as_small = np.count_nonzero(best_rank <= np.ceil(round(p * DRAWS, 6)))
            found[step] = np.clip((as_small + 1) / (DRAWS + 1), p, found[step])
    return np.maximum.accumulate(found)
