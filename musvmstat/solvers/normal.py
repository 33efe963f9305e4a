"""The normal equations (diag(ridge) + X'WX) dk = b of an interior point step, for a batch of W."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from scipy.linalg import get_lapack_funcs, lapack

from musvmstat.core.arrays import Array

Solve = Callable[[Array], Array]
Factor = Callable[[Array, Array], Solve]

_BLOCK_ROWS = 2048
_MAX_PRODUCTS = 3_000_000


def by_cholesky(Xt: Array, batch: int) -> Factor:
    """Factor by Cholesky, which is fast. A matrix that is not definite gets a step of NaN."""
    p, n = Xt.shape
    first, second, slots = _lower_triangle(p)
    pbtrf, pbtrs = get_lapack_funcs(("pbtrf", "pbtrs"), (Xt,))
    jitter = 1 + 8 * np.finfo(Xt.dtype).eps
    # With the columns' products at hand, the whole batch's X'WX is one matrix product.
    products = _products(Xt) if batch > 2 and n * len(slots) <= _MAX_PRODUCTS else None

    def factor(W: Array, ridge: Array) -> Solve:
        band = np.zeros((len(W), p, p), Xt.dtype)
        if products is None:
            triangles = np.array([sum(A @ A.T for A in _roots(Xt, w)) for w in W])[:, first, second]
        else:
            triangles = W @ products.T
        band.reshape(len(W), -1)[:, slots] = triangles
        band[:, :, 0] += ridge
        band[:, :, 0] *= jitter
        failed = []
        while True:
            lower, info = pbtrf(band.reshape(-1, p).T, lower=1)
            if info == 0:
                break
            failed.append((info - 1) // p)
            band[failed[-1]] = np.arange(p) == 0

        def solve(b: Array) -> Array:
            dk = pbtrs(lower, b.ravel(), lower=1)[0].reshape(b.shape)
            if failed:
                dk[failed] = np.nan
            return dk

        return solve

    return factor


def by_qr(Xt: Array) -> Factor:
    """Factor one W by QR of the stacked square roots, which does not square the condition."""
    p = len(Xt)

    def factor(W: Array, ridge: Array) -> Solve:
        R = np.diag(np.sqrt(ridge[0]))
        for A in _roots(Xt, W[0]):
            R = np.asarray(np.linalg.qr(np.hstack([R.T, A]).T, mode="r"))
        # Rounding would swamp a smaller pivot, so its direction is damped.
        least = 1e-14 * np.linalg.norm(R, axis=0)
        R[range(p), range(p)] = np.copysign(np.maximum(np.abs(R.diagonal()), least), R.diagonal())
        return lambda b: lapack.dpotrs(R, b[0])[0][None]

    return factor


def _roots(Xt: Array, w: Array) -> Iterator[Array]:
    """The transpose of sqrt(W) X, in blocks that stay in the cache."""
    for start in range(0, len(w), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        yield Xt[:, rows] * np.sqrt(w[rows])


def _products(Xt: Array) -> Array:
    p, n = Xt.shape
    products, start = np.empty((p * (p + 1) // 2, n), Xt.dtype), 0
    for j in range(p):
        np.multiply(Xt[j], Xt[j:], out=products[start : start + p - j])
        start += p - j
    return products


@lru_cache(maxsize=8)
def _lower_triangle(p: int) -> tuple[Array, Array, Array]:
    """Each entry's column and row, and its place in LAPACK's band storage."""
    column, row = np.triu_indices(p)
    return column, row, column * p + row - column
