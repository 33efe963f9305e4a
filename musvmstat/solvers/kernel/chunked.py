"""The dual of a large sample, as a sequence of dense problems on some of its rows.

Each has every free row and the worst violators, so few rounds are needed, and memory grows with
the square of the number of free rows rather than of all rows.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.dense import Dense
from musvmstat.solvers.kernel.gram import Gram

import os
_VIOLATORS = int(os.environ.get("VI", 500))  # of each sign, at least
_MAX_ROUNDS = 500
_ROUND_REDUCTION = 0.01


class Chunked:
    def __init__(self, gram: Gram, lo: Array, hi: Array) -> None:
        self.gram, self.lo, self.hi = gram, lo, hi
        self.whole: Dense | None = None

    def times(self, a: Array) -> Array:
        return (self.whole or self.gram).times(a)

    def prefers_smo(self, a: Array) -> bool:
        return self.whole is not None and self.whole.prefers_smo(a)

    def improve(self, a: Array, h: Array, tolerance: float) -> None:
        """As `Dense.improve`."""
        for _ in range(_MAX_ROUNDS):
            if self.whole is not None:
                return self.whole.improve(a, h, tolerance)
            rising, falling = np.where(a < self.hi, h, -np.inf), np.where(a > self.lo, h, np.inf)
            violation = rising.max() - falling.min()
            if violation <= 2.01 * tolerance:
                return
            chosen = (self.lo < a) & (a < self.hi)
            count = max(_VIOLATORS, np.count_nonzero(chosen) // 2)
            chosen[np.argsort(np.where(a == self.lo, -h, np.inf), kind="stable")[:count]] = True
            chosen[np.argsort(np.where(a == self.hi, h, np.inf), kind="stable")[:count]] = True
            if 2 * np.count_nonzero(chosen) > len(a):
                self.whole = Dense(self.gram.square(np.arange(len(a))), self.lo, self.hi)
                continue
            rows = np.flatnonzero(chosen)
            part, change = a[rows], np.zeros(len(a))
            aim = max(tolerance, _ROUND_REDUCTION * violation)
            Dense(self.gram.square(rows), self.lo[rows], self.hi[rows]).improve(part, h[rows], aim)
            change[rows], a[rows] = part - a[rows], part
            if not change.any():
                return
            h -= self.gram.times(change)
