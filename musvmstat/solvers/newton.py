"""Logit and probit by Newton's method, and the derivatives that their standard errors need."""

from typing import NamedTuple

import numpy as np
from scipy import special

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.rules import Link

_MAX_STEPS = 100
_MAX_HALVINGS = 40
_DECREMENT = 1e-13
_RANK_TOLERANCE = 1e-13
# Newton's method stops only once a separated row is predicted far more surely than this.
_CERTAIN = 1e-6


class Maximum(NamedTuple):
    coef: Array
    loss: float  # minus the mean log-likelihood
    converged: bool
    separated: bool  # the classes can be told apart without error, so no maximum exists


def maximize_likelihood(F: Array, y: Array, weights: Array, link: Link) -> Maximum:
    """Fit P(y = 1) = G(F coef). Collinear columns share their coefficient (least norm)."""
    w = weights / weights.sum()
    coef, margin = np.zeros(F.shape[1]), np.zeros(len(y))
    loss, converged = -w @ _log_cdf(margin, link), False
    for _ in range(_MAX_STEPS):
        slope, curvature = _derivatives(margin, link)
        gradient, hessian = (w * y * slope) @ F, _gram(F, w * curvature)
        step = np.linalg.pinv(hessian, _RANK_TOLERANCE, hermitian=True) @ gradient
        converged = bool(step @ gradient < _DECREMENT)
        for _ in range(_MAX_HALVINGS):
            margin = y * (F @ (coef + step))
            trial = -w @ _log_cdf(margin, link)
            if trial <= loss + _DECREMENT:
                break
            step /= 2
        coef, loss = coef + step, trial
        if converged:
            break
    return Maximum(coef, float(loss), converged, bool((margin > 0).all()))


class Curvature(NamedTuple):
    """The log-likelihood near its maximum, and the directions in which it has none."""

    log_likelihood: float
    residuals: Array  # row i's score is residuals[i] F[i]
    inverse_information: Array  # of the observed Hessian, within the identified directions
    collinear: Array  # orthonormal columns: changes of the coefficients that move no row's index
    unidentified: Array  # those, and the changes that move only rows predicted with certainty
    separated_rows: int


def curvature_at(F: Array, y: Array, weights: Array, link: Link, coef: Array) -> Curvature:
    """What standard errors need at the maximum `coef`. Every weight must be positive."""
    margin = y * (F @ coef)
    log_p = _log_cdf(margin, link)
    slope, curvature = _derivatives(margin, link)
    identified, collinear = _spanned(_gram(F, weights))
    unidentified, certain = collinear, (log_p > -_CERTAIN) | (margin > 0).all()
    if certain.any():
        identified, unidentified = _spanned(_gram(F, weights * ~certain))
    moved = np.abs(F[certain] @ unidentified).max(axis=1, initial=0) > _CERTAIN
    is_separated = unidentified.shape[1] > collinear.shape[1]
    information = identified.T @ _gram(F, weights * curvature) @ identified
    return Curvature(
        log_likelihood=float(weights @ log_p),
        residuals=weights * y * slope,
        inverse_information=identified @ np.linalg.solve(information, identified.T),
        collinear=collinear,
        unidentified=unidentified,
        separated_rows=int(moved.sum()) if is_separated else 0,
    )


def link_functions(index: Array, link: Link) -> tuple[Array, Array, Array]:
    """G(index), and its first and second derivatives."""
    if link == "logit":
        p = special.expit(index)
        density = p * special.expit(-index)
        return p, density, density * (1 - 2 * p)
    density = np.exp(-(index**2) / 2) / np.sqrt(2 * np.pi)
    return special.ndtr(index), density, -index * density


def _gram(F: Array, weights: Array) -> Array:
    blocks = ((F[rows].T * weights[rows]) @ F[rows] for rows in row_blocks(*F.shape))
    return sum(blocks, np.zeros((F.shape[1], F.shape[1])))


def _spanned(gram: Array) -> tuple[Array, Array]:
    """Orthonormal bases of a Gram matrix's range and of its null space."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _RANK_TOLERANCE * values[-1]
    return vectors[:, kept], vectors[:, ~kept]


def _log_cdf(margin: Array, link: Link) -> Array:
    return special.log_expit(margin) if link == "logit" else special.log_ndtr(margin)


def _derivatives(margin: Array, link: Link) -> tuple[Array, Array]:
    """The first derivative of log G, and minus the second."""
    if link == "logit":
        slope = special.expit(-margin)
        return slope, slope * (1 - slope)
    mills = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
    return mills, np.clip(mills * (mills + margin), 0, 1)
