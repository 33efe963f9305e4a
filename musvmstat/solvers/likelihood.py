"""Logit and probit by Newton's method."""

from typing import NamedTuple

import numpy as np
from scipy import special

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.rules import Link

_MAX_STEPS = 100
_MAX_HALVINGS = 40
_DECREMENT = 1e-13
_RANK_TOLERANCE = 1e-13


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
        gradient, curvature = (w * y * slope) @ F, w * curvature
        hessian = sum((F[rows].T * curvature[rows]) @ F[rows] for rows in row_blocks(*F.shape))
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


def _log_cdf(margin: Array, link: Link) -> Array:
    return special.log_expit(margin) if link == "logit" else special.log_ndtr(margin)


def _derivatives(margin: Array, link: Link) -> tuple[Array, Array]:
    """The first derivative of log G, and minus the second."""
    if link == "logit":
        slope = special.expit(-margin)
        return slope, slope * (1 - slope)
    mills = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
    return mills, np.clip(mills * (mills + margin), 0, 1)
