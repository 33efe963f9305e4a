"""The dual's matrix Q = K + zz', computed a block at a time.

Without a free intercept Q has one more row, whose multiplier is minus the sum of the others. So
sum(a) = 0 always holds, and one solver serves every intercept: the extra row is zero but for its
diagonal, which is 1 for a penalized intercept and 0 for none.
"""

from dataclasses import dataclass

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.kernels import Gaussian, Kernel
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers.kernel.gaussian import add_outer, fill_gaussian
from musvmstat.solvers.problem import Intercept

_BLOCK_CELLS = 2**18  # stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Gram:
    kernel: Kernel
    Z: Array
    z: Array | None
    intercept: Intercept

    def __len__(self) -> int:
        return len(self.Z) + (self.intercept != "free")

    def square(self, rows: Array) -> Array:
        """Q[rows][:, rows], for increasing rows."""
        Q = np.empty((len(rows), len(rows)))
        columns, step = self._columns(rows), _BLOCK_CELLS // len(rows) + 1
        for start in range(0, len(rows), step):
            self._fill(rows[start : start + step], rows, columns, Q[start : start + step])
        return Q

    def times(self, v: Array) -> Array:
        """Qv, from the rows where v is not zero."""
        everything, rows, product = np.arange(len(v)), np.flatnonzero(v), np.zeros(len(v))
        columns, step = self._columns(everything), _BLOCK_CELLS // len(v) + 1
        block = np.empty((step, len(v)))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            self._fill(some, everything, columns, block[: len(some)])
            product += v[some] @ block[: len(some)]
        return product

    def _columns(self, rows: Array) -> Array:
        B = self.Z.take(rows, axis=0, mode="clip")
        return np.ascontiguousarray(B.T) if isinstance(self.kernel, Gaussian) else B

    def _fill(self, rows: Array, others: Array, columns: Array, out: Array) -> None:
        stop_if_abandoned()
        A, extra = self.Z.take(rows, axis=0, mode="clip"), len(self.Z)
        if isinstance(self.kernel, Gaussian):
            fill_gaussian(A, columns, float(self.kernel.tau), out)
        else:
            out[:] = self.kernel(A, columns)
        if self.z is not None:
            add_outer(self.z.take(rows, mode="clip"), self.z.take(others, mode="clip"), out)
        if others[-1] == extra:
            out[:, -1] = 0.0
        if rows[-1] == extra:
            out[-1] = 0.0
            out[-1, -1] = self.intercept == "penalized"
