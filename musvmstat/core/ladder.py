"""The order in which several actions become best as the positive outcome grows more likely.

An action's expected payoff is a line in p = P(y = 1). Along the upper envelope of a row's lines
the best action changes at cutoffs c_1 < c_2 < ..., and each cutoff is a choice between two actions.
"""

from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array


class Ladder(NamedTuple):
    """A row with fewer steps than there are actions repeats its last action, at cutoff inf."""

    actions: Array  # n x K: the positions of the actions, from the best at p = 0 upward
    cutoffs: Array  # n x (K - 1): above cutoffs[:, k], actions[:, k + 1] beats actions[:, k]


def by_outcome(payoffs: Array) -> tuple[Array, Array]:
    """A payoff table as two n x K arrays, first action first: if y = -1, and if y = +1."""
    return payoffs[:, ::-2], payoffs[:, -2::-2]


def climb(payoffs: Array) -> Ladder:
    """Each row's envelope. Of two actions that pay alike, the earlier one is on it."""
    if_negative, if_positive = by_outcome(payoffs)
    n, count = if_negative.shape
    rows = np.arange(n)
    actions, cutoffs = np.empty((n, count), dtype=int), np.empty((n, count - 1))
    actions[:, 0] = _best_of(if_negative == if_negative.max(axis=1, keepdims=True), if_positive)
    for k in range(count - 1):
        here = actions[:, k]
        gain = if_positive - if_positive[rows, here, None]
        loss = np.maximum(if_negative[rows, here, None] - if_negative, 0)
        crossings = np.divide(loss, gain + loss, out=np.full(gain.shape, np.inf), where=gain > 0)
        cutoffs[:, k] = nearest = crossings.min(axis=1)
        above = _best_of(crossings == nearest[:, None], if_positive)
        actions[:, k + 1] = np.where(np.isfinite(nearest), above, here)
    return Ladder(actions, np.maximum.accumulate(cutoffs, axis=1))  # against rounding


def _best_of(eligible: Array, values: Array) -> Array:
    return np.where(eligible, values, -np.inf).argmax(axis=1)
