"""Standard errors of a logit or probit: classical, or robust to weights, clusters and time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from musvmstat.core.arrays import Array
from musvmstat.core.averages import clusterings, covariance_of_sums
from musvmstat.core.rules import Link
from musvmstat.core.sample import Sample
from musvmstat.solvers.newton import Curvature, curvature_at, link_functions

# The share of a combination of coefficients that may lie in an unidentified direction by rounding.
_ROUNDING = 1e-6


class Estimates(NamedTuple):
    """Functions of the coefficients. One that the data does not identify has no covariance."""

    values: Array
    covariance: Array
    dof: float  # of their t distribution; infinite for the normal

    @property
    def se(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def statistics(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.values / self.se

    @property
    def p_values(self) -> Array:
        return 2 * special.stdtr(self.dof, -np.abs(self.statistics))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        half = -special.stdtrit(self.dof, alpha / 2) * self.se
        return self.values - half, self.values + half


@dataclass(frozen=True, eq=False)
class MaximumLikelihood:
    """A fitted P(y = 1) = G(F coef), whose coefficients in the data's units are `to_terms` coef."""

    F: Array  # the scaled features, with the intercept
    coef: Array
    to_terms: Array
    dummies: Mapping[int, Array]  # for each term of zeros and ones, by its position: where it is 1
    link: Link
    sample: Sample  # no row has zero weight

    @cached_property
    def weights(self) -> Array:
        weights = self.sample.weights
        return weights if np.ptp(weights) else np.ones(len(weights))

    @cached_property
    def curvature(self) -> Curvature:
        return curvature_at(self.F, self.sample.y, self.weights, self.link, self.coef)

    @property
    def rank(self) -> int:
        """The number of free coefficients."""
        return len(self.coef) - self.curvature.collinear.shape[1]

    @property
    def null_log_likelihood(self) -> float:
        """That of the intercept alone."""
        totals = np.bincount(self.sample.y > 0, self.weights, minlength=2)
        return float(special.xlogy(totals, totals / totals.sum()).sum())

    @property
    def is_classical(self) -> bool:
        """Whether rows are independent and of equal weight, as the likelihood assumes."""
        is_dependent = self.sample.periods is not None or clusterings(self.sample)
        return not (is_dependent or np.ptp(self.weights))

    @cached_property
    def collinear(self) -> Array:
        """Which terms are combinations of others, or constant."""
        return self._reaches(self.curvature.collinear) | ~self.to_terms.any(axis=1)

    @cached_property
    def separating(self) -> Array:
        """Which of the other terms have no finite coefficient."""
        return self._reaches(self.curvature.unidentified) & ~self.collinear

    @cached_property
    def coefficients(self) -> Estimates:
        return self._delta_method(self.to_terms @ self.coef, self.to_terms)

    def marginal_effects(self, *, dummy: bool) -> Estimates:
        """Each term's mean effect on the probability, with the other terms held as they are.

        It is the derivative; or with `dummy`, for a term of zeros and ones, the change from 0 to 1.
        """
        share, index = self.weights / self.weights.sum(), self.F @ self.coef
        beta = self.coefficients.values
        _, density, bend = link_functions(index, self.link)
        values = (share @ density) * beta
        gradients = (share @ density) * self.to_terms + np.outer(beta, (share * bend) @ self.F)
        for j, x in self.dummies.items() if dummy else ():
            p_1, density_1, _ = link_functions(index + (1 - x) * beta[j], self.link)
            p_0, density_0, _ = link_functions(index - x * beta[j], self.link)
            values[j] = share @ (p_1 - p_0)
            own = share @ (density_1 * (1 - x) + density_0 * x)
            gradients[j] = (share * (density_1 - density_0)) @ self.F + own * self.to_terms[j]
        values[self.collinear | self.separating] = np.nan
        return self._delta_method(values, gradients)

    def _reaches(self, directions: Array) -> Array:
        along = np.linalg.norm(self.to_terms @ directions, axis=1)
        return along > _ROUNDING * np.linalg.norm(self.to_terms, axis=1)

    def _delta_method(self, values: Array, gradients: Array) -> Estimates:
        known = ~(self.collinear | self.separating)
        covariance, dof = np.full((len(values), len(values)), np.nan), np.inf
        if known.any():
            covariance[np.ix_(known, known)], dof = self._covariance(gradients[known])
        return Estimates(values, covariance, dof)

    def _covariance(self, gradients: Array) -> tuple[Array, float]:
        """With the small-sample factors and the reference distribution of statsmodels."""
        bread, n = gradients @ self.curvature.inverse_information, len(self.sample)
        if self.is_classical:
            return bread @ gradients.T, np.inf
        influence = (bread @ self.F.T) * self.curvature.residuals
        covariance, dof = covariance_of_sums(influence, self.sample)
        if clusterings(self.sample):
            return covariance * (n - 1) / max(1, n - self.rank), np.inf
        if self.sample.periods is not None:
            return covariance, dof
        return covariance * (n - 1) / n, np.inf
