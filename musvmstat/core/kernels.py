"""Kernels. Each maps two sets of rows to the matrix of their inner products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.core.quantities import Quantity, UnwritableError, operation
from musvmstat.core.records import record

_DIAGONAL_BLOCK = 128
_FEW_FEATURES = 4
_LARGEST_CANCELLED = 64.0
_SMALLEST_EXPONENT = -500.0


@record("rule.kernel.gaussian", "tau")
@dataclass(frozen=True)
class Gaussian:
    """K(x, x') = exp(-tau |x - x'|^2)."""

    tau: float

    def __call__(self, A: Array, B: Array) -> Array:
        if (factors := self.exponent_factors(A, B)) is not None:
            K = factors[0] @ factors[1].T
        else:
            K = cdist(A, B, "sqeuclidean")
            K *= -self.tau
        # exp is many times slower where it underflows.
        return np.exp(np.clip(K, _SMALLEST_EXPONENT, 0.0, out=K), out=K)

    def exponent_factors(self, A: Array, B: Array) -> tuple[Array, Array] | None:
        """L and R with LR' = -tau |a - b|^2, or None unless that is both faster and accurate."""
        if A.shape[1] <= _FEW_FEATURES or not len(A) or not len(B):
            return None
        centre, root = B.mean(axis=0), np.sqrt(2 * self.tau)
        A, B = root * (A - centre), root * (B - centre)
        a, b = np.einsum("ij,ij->i", A, A) / 2, np.einsum("ij,ij->i", B, B) / 2
        # The terms cancel only where a row of A is near one of B, so B's size bounds the error.
        if not (b.max() <= _LARGEST_CANCELLED and np.isfinite(a).all()):
            return None
        return np.column_stack([A, -a, np.ones(len(A))]), np.column_stack([B, np.ones(len(B)), -b])

    def diagonal(self, A: Array) -> Array:
        return np.ones(len(A))

    def written(self, x: Sequence[Quantity], centres: Array, coef: Array) -> Quantity:
        """The sum of coef_i K(x, centre_i), for `export`."""
        return operation("gaussian sum", *x, value=(self.tau, coef, centres))


@record("rule.kernel.own", function="source")
@dataclass(frozen=True)
class UserKernel:
    """A function k(A, B) of the user's."""

    source: UserFunction

    def __call__(self, A: Array, B: Array) -> Array:
        K = np.array(self.source.function(A, B), dtype=float, order="C")
        if K.shape != (len(A), len(B)):
            raise InputError(
                f"The kernel returned shape {K.shape} for {len(A)} and {len(B)} rows; k(A, B) "
                "must return a matrix with a row for each row of A and a column for each of B."
            )
        if not np.isfinite(K).all():
            raise InputError("The kernel returned missing or infinite values.")
        return K

    def diagonal(self, A: Array) -> Array:
        blocks = np.array_split(A, len(A) // _DIAGONAL_BLOCK + 1)
        return np.concatenate([np.diag(self(block, block)) for block in blocks])

    def written(self, x: Sequence[Quantity], centres: Array, coef: Array) -> Quantity:
        raise UnwritableError(f"its kernel, {self.source.name}(), is a Python function of yours")


Kernel = Gaussian | UserKernel
