"""The functions of x that a rule combines: monomials, or kernel functions at training rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.errors import InputError
from musvmstat.core.kernels import Kernel
from musvmstat.core.limits import check_design_size
from musvmstat.core.scaling import Scaling


def count_monomials(n_inputs: int, degree: int) -> int:
    return comb(n_inputs + degree, degree) - 1


def _factors(n_inputs: int, degree: int) -> Iterator[tuple[int, ...]]:
    """Each monomial's columns, lowest degree first, so that lower degrees are a prefix."""
    for order in range(1, degree + 1):
        yield from combinations_with_replacement(range(n_inputs), order)


def monomials(X: Array, degree: int) -> Array:
    """Sun's phi(x) of section 4.1: every product of 1 to `degree` columns."""
    if degree == 1:
        return X
    n, d = X.shape
    check_design_size(n, count_monomials(d, degree), f"degree={degree}")
    position = {factors: j for j, factors in enumerate(_factors(d, degree))}
    phi = np.empty((len(position), n))
    phi[:d] = X.T
    with np.errstate(over="ignore", invalid="ignore"):
        for factors, j in list(position.items())[d:]:
            np.multiply(phi[position[factors[:-1]]], phi[factors[-1]], out=phi[j])
    if not np.abs(phi).max(initial=0) < 1e150:
        raise InputError(f"degree={degree} overflows: rescale the covariates, or lower the degree.")
    return phi.T


def monomial_names(names: Sequence[str], degree: int) -> list[str]:
    return [
        ":".join(
            names[column] if power == 1 else f"{names[column]}^{power}"
            for column, power in Counter(factors).items()
        )
        for factors in _factors(len(names), degree)
    ]


@dataclass(frozen=True, eq=False)
class SeriesBasis:
    """Scaled monomials. Degree 1 is the linear rule."""

    degree: int
    scaling: Scaling

    def features(self, X: Array) -> Array:
        return self.scaling.apply(monomials(X, self.degree))

    def combine(self, X: Array, coefs: Array) -> Array:
        """g(x) for each row of `coefs`: one row a rule, one column a row of X."""
        g = np.empty((len(coefs), len(X)))
        for rows in row_blocks(len(X), coefs.shape[1]):
            g[:, rows] = coefs @ self.features(X[rows]).T
        return g

    def diagonal(self, X: Array) -> Array:
        """K(x, x)."""
        F = self.features(X)
        return np.einsum("ij,ij->i", F, F)

    def gram(self, X: Array, other: Array) -> Array:
        return self.features(X) @ self.features(other).T


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """K(x, X_i) on scaled covariates."""

    kernel: Kernel
    scaling: Scaling
    centres: Array  # already scaled

    def combine(self, X: Array, coefs: Array) -> Array:
        g = np.zeros((len(coefs), len(X)))
        used = coefs.any(axis=0)
        if used.any():
            centres, coefs = self.centres[used], coefs[:, used]
            for rows in row_blocks(len(X), max(len(centres), X.shape[1])):
                g[:, rows] = coefs @ self.kernel(self.scaling.apply(X[rows]), centres).T
        return g

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(self.scaling.apply(X))

    def gram(self, X: Array, other: Array) -> Array:
        return self.kernel(self.scaling.apply(X), self.scaling.apply(other))


Basis = SeriesBasis | KernelBasis
