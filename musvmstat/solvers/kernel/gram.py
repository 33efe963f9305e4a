"""The kernel's matrix K, computed a block at a time.

Without a free intercept K has one more row, whose multiplier is minus the sum of the others. So
sum(a) = 0 always holds, and one solver serves every intercept: the extra row is zero but for its
diagonal, which is 1 for a penalized intercept and 0 for none.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.kernels import Gaussian, Kernel
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers.kernel.gaussian import exponentiate, fill_exponents
from musvmstat.solvers.problem import Intercept

_BLOCK_CELLS = 2**18  # stays in the processor's cache


class Gram:
    """The kernel matrix of a sample, of which blocks and products are computed on demand."""

    def __init__(self, kernel: Kernel, Z: Array, intercept: Intercept) -> None:
        self.kernel, self.intercept, self.n = kernel, intercept, len(Z)
        self.scale = float(kernel.diagonal(Z).max())
        if intercept != "free":
            Z = np.concatenate([Z, Z[:1]])
        factors = kernel.exponent_factors(Z, Z) if isinstance(kernel, Gaussian) else None
        self.factored = factors is not None
        self.left, self.right = factors or (Z, Z)

    def __len__(self) -> int:
        return len(self.left)

    def square(self, rows: Array) -> Array:
        """K[rows][:, rows], for increasing rows."""
        out = np.empty((len(rows), len(rows)))
        columns, step = self.right[rows].T.copy(), _BLOCK_CELLS // len(rows) + 1
        for start in range(0, len(rows), step):
            self._fill(rows[start : start + step], columns, rows[-1], out[start : start + step])
        return out

    def times(self, v: Array) -> Array:
        """Kv, from the rows where v is not zero."""
        rows, product = np.flatnonzero(v), np.zeros(len(v))
        columns, step = self.right.T.copy(), _BLOCK_CELLS // len(v) + 1
        block = np.empty((step, len(v)))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            self._fill(some, columns, len(v) - 1, block[: len(some)])
            product += v[some] @ block[: len(some)]
        return product

    def _fill(self, rows: Array, columns: Array, last_column: int, out: Array) -> None:
        stop_if_abandoned()
        if self.factored:
            exponentiate(np.matmul(self.left[rows], columns, out=out).ravel())
        elif isinstance(self.kernel, Gaussian):
            fill_exponents(self.left[rows], columns, float(self.kernel.tau), out)
            exponentiate(out.ravel())
        else:
            out[:] = self.kernel(self.left[rows], columns.T)
        if last_column == self.n:
            out[:, -1] = 0.0
        if rows[-1] == self.n:
            out[-1] = 0.0
            out[-1, -1] = self.intercept == "penalized"
