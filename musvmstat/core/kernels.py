"""Kernels. Each maps two sets of rows to the matrix of their inner products."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction

_DIAGONAL_BLOCK = 128


@dataclass(frozen=True)
class Gaussian:
    """K(x, x') = exp(-tau |x - x'|^2)."""

    tau: float

    def __call__(self, A: Array, B: Array) -> Array:
        K = cdist(A, B, "sqeuclidean")
        K *= -self.tau
        return np.exp(K, out=K)

    def diagonal(self, A: Array) -> Array:
        return np.ones(len(A))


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


Kernel = Gaussian | UserKernel
