"""The dual with all of Q in memory: the choice between the active-set method and SMO.

Neither wins everywhere. With m free rows an active-set step costs m^2 and few are needed; an SMO
step costs n, and their number grows with Q's condition. So the active set runs while m is small.
Beyond that SMO may spend what the active set would, and if that is not enough it is not tried
again until m has grown. Work is counted, never timed, so results do not depend on the machine's
load.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers.kernel.active_set import FLOAT_ROWS, INTEGER_ROWS, active_set
from musvmstat.solvers.kernel.compiled import CHUNK, multiply
from musvmstat.solvers.kernel.smo import count_inside, smo

import os
_FEW_FREE = int(os.environ.get("FF", 60))
SB = float(os.environ.get("SB", 0.05)); GR = float(os.environ.get("GR", 1.5))
_WORK_LIMIT = 200  # times n^3, in one call
STATS = [0, 0]


class Dense:
    def __init__(self, Q: Array, lo: Array, hi: Array) -> None:
        n = len(Q)
        self.Q, self.lo, self.hi = Q, lo, hi
        self.diagonal = Q.diagonal().copy()
        self.shift = float(self.diagonal.sum()) / n or 1.0
        # Only the corner of R that is used takes memory.
        self.R, self.free, self.m = np.empty((n, n)), np.empty(n, np.int64), 0
        self.scratch = np.empty((FLOAT_ROWS, 2 * n)), np.empty((INTEGER_ROWS, 2 * n), np.int64)
        self.most_free = _FEW_FREE

    def times(self, a: Array) -> Array:
        product = np.empty(len(a))
        multiply(self.Q, a, product, self.scratch[0][0], self.scratch[1][0])
        return product

    def prefers_smo(self, a: Array) -> bool:
        return count_inside(a, self.lo, self.hi) > self.most_free

    def improve(self, a: Array, h: Array, tolerance: float) -> None:
        """Move a, and h = p - Qa with it, until no violation exceeds `tolerance`."""
        work_left = _WORK_LIMIT * len(a) ** 3 + 1e6
        while work_left > 0:
            stop_if_abandoned()
            if self.prefers_smo(a) and self._by_smo(a, h, tolerance):
                return
            done, self.m, work = active_set(
                self.Q, self.shift, self.lo, self.hi, a, h, tolerance,
                self.R, self.free, self.m, self.most_free, *self.scratch,
            )  # fmt: skip
            STATS[0] += work
            if done:
                return
            work_left -= work

    def _by_smo(self, a: Array, h: Array, tolerance: float) -> bool:
        n, spent = len(a), 0
        while True:
            stop_if_abandoned()
            m = count_inside(a, self.lo, self.hi)
            steps = min(int(SB * m**3 / n) + n // 4 - spent, int(CHUNK / (4 * n)))
            if steps <= spent // 10:
                self.most_free = max(int(GR * m), self.most_free)
                STATS[1] += spent
                return False
            if smo(self.Q, self.diagonal, self.shift, self.lo, self.hi, a, h, tolerance, steps):
                return True
            spent += steps
