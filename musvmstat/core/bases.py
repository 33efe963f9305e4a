"""The functions of x that a rule combines: monomials, or kernel functions at training rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb, prod

import numpy as np

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.errors import InputError
from musvmstat.core.kernels import Kernel
from musvmstat.core.limits import check_design_size
from musvmstat.core.quantities import Quantity, UnwritableError, linear, quantity
from musvmstat.core.records import record
from musvmstat.core.scaling import Scaling

_SUPPORT_VECTORS = (
    "its support vectors, each of which is one person's covariates, with a coefficient whose sign "
    "tells of that person's outcome"
)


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


@record("rule.basis.reading", "column", "relevance", "shape", "partners", "in_index")
@dataclass(frozen=True)
class Reading:
    """What a rule makes of one term of the formula, on its training rows."""

    column: int  # the term's first
    relevance: float  # the standard deviation of the part of the score that involves the term
    shape: str  # of its own part, in words
    partners: tuple[int, ...]  # the first columns of the terms that it interacts with
    in_index: bool


class Basis:
    """The base of all bases. g(x) is a linear combination of a basis's functions."""

    # What the coefficients of `slopes` leave out of g, in words; "" if nothing.
    remainder = "a sum of kernel functions"
    readings: tuple[Reading, ...] = ()  # only a learnt kernel has any

    def combine(self, X: Array, coefs: Array) -> Array:
        """g(x) for each row of `coefs`: one row a rule, one column a row of X."""
        raise NotImplementedError

    def slopes(self, coef: Array, names: Sequence[str]) -> tuple[float, dict[str, float]]:
        """The constant and the coefficients of g's explicit terms, in the data's own units."""
        return 0.0, {}

    def written(self, coef: Array, x: Sequence[Quantity]) -> Quantity:
        """g(x) for one row, for `export`."""
        raise UnwritableError(f"its basis, {type(self).__name__}, does not state its functions")

    def pruned(self, coef: Array) -> tuple["Basis", Array]:
        """The same g(x), without the training rows that play no part in it."""
        return self, coef

    def diagonal(self, X: Array) -> Array:
        """K(x, x)."""
        raise NotImplementedError

    def gram(self, X: Array, other: Array) -> Array:
        """K(x, x'), with a row for each row of X."""
        raise NotImplementedError


@record("rule.basis.monomials", "degree", "scaling")
@dataclass(frozen=True, eq=False)
class SeriesBasis(Basis):
    """Scaled monomials. Degree 1 is the linear rule."""

    degree: int
    scaling: Scaling

    remainder = ""

    def features(self, X: Array) -> Array:
        return self.scaling.apply(monomials(X, self.degree))

    def combine(self, X: Array, coefs: Array) -> Array:
        g = np.empty((len(coefs), len(X)))
        for rows in row_blocks(len(X), coefs.shape[1]):
            g[:, rows] = coefs @ self.features(X[rows]).T
        return g

    def slopes(self, coef: Array, names: Sequence[str]) -> tuple[float, dict[str, float]]:
        slope, named = coef / self.scaling.scale, dict[str, float]()
        for name, value in zip(monomial_names(names, self.degree), slope, strict=True):
            # The formula's x:z and the expansion's x:z are one column under one name.
            named[name] = named.get(name, 0.0) + float(value)
        return -float(slope @ self.scaling.center), named

    def written(self, coef: Array, x: Sequence[Quantity]) -> Quantity:
        phi = [quantity(prod(x[j] for j in factors)) for factors in _factors(len(x), self.degree)]
        return linear(coef / self.scaling.scale, phi, self.scaling.center)

    def diagonal(self, X: Array) -> Array:
        blocks = (self.features(X[rows]) for rows in row_blocks(len(X), len(self.scaling.scale)))
        return np.concatenate([np.zeros(0), *(np.einsum("ij,ij->i", F, F) for F in blocks)])

    def gram(self, X: Array, other: Array) -> Array:
        return self.features(X) @ self.features(other).T


@record("rule.basis.kernel", "kernel", "scaling", "centres")
@dataclass(frozen=True, eq=False)
class KernelBasis(Basis):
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

    def written(self, coef: Array, x: Sequence[Quantity]) -> Quantity:
        if not (used := coef != 0).any():
            return quantity(0)
        return self.kernel.written(self.scaling.written(x), self.centres[used], coef[used])

    def pruned(self, coef: Array) -> tuple[Basis, Array]:
        return replace(self, centres=self.centres[coef != 0]), coef[coef != 0]

    def disclosed(self, X: Array) -> tuple[str, int]:
        return _SUPPORT_VECTORS, len(self.centres)

    def diagonal(self, X: Array) -> Array:
        return self.kernel.diagonal(self.scaling.apply(X))

    def gram(self, X: Array, other: Array) -> Array:
        return self.kernel(self.scaling.apply(X), self.scaling.apply(other))
