"""The dual of a large sample, as a sequence of dense problems on some of its rows.

Each has every free row and the worst violators, so few rounds are needed, and memory grows with
the square of the number of free rows rather than of all rows.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.dense import Dense
from musvmstat.solvers.kernel.gram import Gram

_VIOLATORS = 500  # of each sign, at least
_MAX_ROUNDS = 500
_ROUND_REDUCTION = 0.01


class Chunked:
    """A solver for the dual that holds Q for some of the rows at a time."""

    def __init__(self, gram: Gram, lo: Array, hi: Array) -> None:
        self.gram, self.lo, self.hi = gram, lo, hi
        self.whole: Dense | None = None

    def times(self, a: Array) -> Array:
        return (self.whole or self.gram).times(a)

    def prefers_smo(self, a: Array) -> bool:
        return self.whole is not None and self.whole.prefers_smo(a)

    def improve(self, z: Array, a: Array, h: Array, tolerance: float) -> None:
        """Move a and h = p - Qa toward a point where no violation exceeds `tolerance`."""
        for _ in range(_MAX_ROUNDS):
            if self.whole is not None:
                return self.whole.improve(z, a, h, tolerance)
            rising, falling = np.where(a < self.hi, h, -np.inf), np.where(a > self.lo, h, np.inf)
            violation = rising.max() - falling.min()
            if violation <= 2.01 * tolerance:
                return
            chosen = (self.lo < a) & (a < self.hi)
            count = max(_VIOLATORS, int(np.count_nonzero(chosen)) // 2)
            level = np.median(h[chosen]) if chosen.any() else (rising.max() + falling.min()) / 2
            for bound, excess in ((self.lo, h - level), (self.hi, level - h)):
                rows = np.flatnonzero(a == bound)
                chosen[rows[_most_wanted(excess[rows], count)]] = True
            if 2 * np.count_nonzero(chosen) > len(a):
                self.whole = Dense(self.gram, np.arange(len(a)), self.lo, self.hi)
                continue
            rows = np.flatnonzero(chosen)
            part, change = a[rows], np.zeros(len(a))
            aim = max(tolerance, _ROUND_REDUCTION * violation)
            Dense(self.gram, rows, self.lo[rows], self.hi[rows]).improve(
                z[rows], part, h[rows], aim
            )
            change[rows], a[rows] = part - a[rows], part
            if not change.any():
                return
            h -= self.gram.times(change) + (z @ change) * z


def _most_wanted(excess: Array, count: int) -> Array:
    """The rows nearest to leaving their bound; if too many would, an even spread of those.

    The very worst lie side by side, where moving a few of them satisfies the rest.
    """
    order, violators = np.argsort(-excess, kind="stable"), np.count_nonzero(excess > 0)
    return order[np.arange(count) * violators // count] if violators > count else order[:count]
