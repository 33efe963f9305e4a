"""The one quadratic program behind the MU-SVM, the L2 and class-cost SVMs and the pinball loss.

With f = kappa_0 + g + kappa_c z and residuals e = r - f, the primal is

    minimise  sum_i max(lo_i e_i, hi_i e_i) + (mu / 2) (|g|^2 + kappa_c^2),   kappa_c >= 0,

where g is linear in given features or lies in a kernel's space, and z is the cutoff covariate
-c(x). A penalized intercept adds kappa_0^2 to the penalty. The dual is

    maximise  r'a - (a'Ka + [z'a]_+^2) / (2 mu),   lo <= a <= hi,

with sum(a) = 0 for a free intercept, and K + 1 in place of K for a penalized one. They are linked
by g = Ka / mu and kappa_c = [z'a]_+ / mu. For the hinge, a_i is y_i times Sun's lambda_i.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from musvmstat.core.arrays import Array

Intercept = Literal["free", "penalized", "none"]

FINAL_GAP = 1e-8  # promised for a returned fit
TUNING_GAP = 1e-6  # enough for a fit that only scores a held-out fold


@dataclass(frozen=True, eq=False)
class Problem:
    """The data of the program, but for the features and mu. Rows have lo <= 0 <= hi and lo < hi."""

    r: Array
    lo: Array
    hi: Array
    z: Array | None
    intercept: Intercept

    def loss(self, e: Array) -> Array:
        """The loss of residuals e, summed over the last axis."""
        return np.maximum(self.lo * e, self.hi * e).sum(axis=-1)

    def best_intercept(self, e: Array) -> float:
        """The shift of f that minimises the loss of residuals e; among ties, the one nearest 0.

        This is a weighted quantile, so it needs no free support vector, unlike Sun's (16).
        """
        order = np.argsort(e)
        knots = np.concatenate([[-np.inf], e[order], [np.inf]])
        # slopes[j] is the loss's derivative between knots[j] and knots[j + 1].
        slopes = np.concatenate([[0.0], np.cumsum((self.hi - self.lo)[order])]) - self.hi.sum()
        flat = 1e-13 * (slopes[-1] - slopes[0])
        lowest = knots[np.searchsorted(slopes, -flat, side="left")]
        highest = knots[np.searchsorted(slopes, flat, side="right")]
        return float(np.clip(0.0, lowest, highest))


@dataclass(frozen=True, eq=False)
class Solution:
    """The rule that a solver found for one mu, with its multipliers and duality gap."""

    coef: Array  # of each feature, or of each row's kernel function (a / mu)
    kappa_c: float
    kappa_0: float
    multipliers: Array  # a, one for each row
    norm: float  # sqrt(|g|^2 + kappa_c^2)
    objective: float
    gap: float  # primal minus dual, over the primal
    finish: str  # the method that produced it, as the summary names it
