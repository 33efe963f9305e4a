"""The logistic loss on a kernel's matrix: Newton's steps by preconditioned conjugate gradients."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from musvmstat.core.arrays import Array
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers.penalized_logit import Slope
from musvmstat.solvers.problem import Intercept

_STEP_TOLERANCE = 1e-4
_MAX_PRODUCTS = 1_000
_NEGLIGIBLE = 1e-10  # of the largest K(x, x)


class GramSpace:
    """g = K @ coef, plus a penalized intercept."""

    def __init__(self, K: Array) -> None:
        self.K, self.width = K, len(K) + 1
        self.factor = _pivoted_cholesky(K, int(4 * np.sqrt(len(K))))

    def values(self, coef: Array) -> Array:
        return self.K @ coef[:-1] + coef[-1]

    def squared_norm(self, coef: Array, values: Array) -> float:
        return float(coef[:-1] @ (values - coef[-1]) + coef[-1] ** 2)

    def slope(self, coef: Array, a: Array, h: Array, mu: float, intercept: Intercept) -> Slope:
        r, constant = a - mu * coef[:-1], float(intercept == "penalized")
        gradient = r @ (self.K @ r) + constant * (a.sum() - mu * coef[-1]) ** 2
        return Slope(float(gradient), lambda: self._step(r, np.sqrt(h), mu, intercept))

    def _step(self, r: Array, s: Array, mu: float, intercept: Intercept) -> Array:
        """s u, where (mu + s K s) u = r / s. A free intercept keeps u at right angles to s."""
        stop_if_abandoned()
        constant, n = float(intercept == "penalized"), len(s)
        barred = s / np.linalg.norm(s) if intercept == "free" else np.zeros(n)

        def product(u: Array) -> Array:
            v = s * (self.K @ (s * u) + constant * (s @ u))
            return mu * u + v - barred * (barred @ v)

        L = np.vstack([self.factor, np.full(n, constant)]) * s
        L -= np.outer(L @ barred, barred)
        values, vectors = linalg.eigh(L @ L.T)
        middle = vectors / (np.maximum(values, 0) + mu) @ vectors.T
        inverse = LinearOperator((n, n), lambda v: v - (middle @ (L @ v)) @ L, dtype=float)
        system, right = LinearOperator((n, n), product, dtype=float), r / s
        right -= barred * (barred @ right)
        u = cg(system, right, rtol=_STEP_TOLERANCE, maxiter=_MAX_PRODUCTS, M=inverse)[0]
        return np.append(s * u, constant * (s @ u))


def _pivoted_cholesky(K: Array, rank: int) -> Array:
    """L with up to `rank` rows, such that L'L holds the largest part of K."""
    L, left = np.zeros((rank, len(K))), np.diag(K).copy()
    least = _NEGLIGIBLE * left.max()
    for k in range(rank):
        j = left.argmax()
        if left[j] <= least:
            return L[:k]
        L[k] = (K[j] - L[:k, j] @ L[:k]) / np.sqrt(left[j])
        left -= L[k] ** 2
    return L
