"""Screening a large sample: solving only on the rows that a pilot fit puts near the margin.

The idea is Portnoy and Koenker's, from quantile regression. A row whose residual keeps its sign
adds a linear term to the loss, so all such rows can be summed into one row for each sign. The
certificate on every row then shows whether the signs were right.
"""

from dataclasses import replace

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.batch import solve_batches, sufficient_gap
from musvmstat.solvers.linear_certificate import Certified, certify_one
from musvmstat.solvers.program import DesignMatrix

_MIN_ROWS = 10_000
_ROUNDS = 4


def solve_screened(design: DesignMatrix, mus: Array, final: bool) -> list[Certified]:
    """Solve each mu on the rows near its margin, or by `solve_batches` where that cannot help."""
    # Any smaller, and the first round often runs off and must be repeated on twice the rows.
    size = int(0.75 * (design.n * design.p) ** (2 / 3))
    if design.n < max(_MIN_ROWS, 3 * size):
        return solve_batches(design, mus, final)
    pilot = _subsample(design, size)
    if pilot.is_trivial():
        return solve_batches(design, mus, final)
    fits = []
    for mu, rough in zip(mus, solve_batches(pilot, mus, final=False), strict=True):
        fit = _near_margin(design, mu, _uncentred(pilot, rough.k), size, final)
        fits.append(fit or solve_batches(design, np.array([mu]), final)[0])
    return fits


def _subsample(design: DesignMatrix, size: int) -> DesignMatrix:
    """Rows drawn in proportion to their weight, one from each of `size` equal slices of it."""
    draws = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    cumulative = np.cumsum(design.width)
    rows, counts = np.unique(
        np.searchsorted(cumulative, draws * cumulative[-1]), return_counts=True
    )
    problem, factor = design.problem, counts * design.weight / (size * design.width[rows])
    lo, hi = factor * problem.lo[rows], factor * problem.hi[rows]
    return _on_rows(design, design.columns[:, rows], problem.r[rows], lo, hi)


def _near_margin(
    design: DesignMatrix, mu: float, k: Array, size: int, final: bool
) -> Certified | None:
    problem, e = design.problem, design.residuals(k)
    band = np.partition(np.abs(e), size)[size]
    if band < 1e-4 * design.residual_unit:  # most rows are on the margin
        return None
    kept = np.abs(e) <= band
    for _ in range(_ROUNDS):
        # The multipliers of the summed rows, a line for each sign that has any.
        fixed = np.array([problem.hi * ((e > 0) & ~kept), problem.lo * ((e < 0) & ~kept)])
        fixed = fixed[fixed.any(axis=1)]
        totals = fixed.sum(axis=1)
        fixed /= totals[:, None]
        reduced = _on_rows(
            design,
            np.hstack([design.columns[:, kept], design.columns @ fixed.T]),
            np.append(problem.r[kept], fixed @ problem.r),
            np.append(problem.lo[kept], np.minimum(totals, 0)),
            np.append(problem.hi[kept], np.maximum(totals, 0)),
        )
        if reduced.is_trivial():
            return None
        fit = solve_batches(reduced, np.array([mu]), final)[0]
        count = reduced.n - len(totals)
        a = fit.a[count:] @ fixed
        a[kept] = fit.a[:count]
        fit = certify_one(design, mu, _uncentred(reduced, fit.k), a)
        if fit.gap <= sufficient_gap(final):
            return fit
        crossed = (design.residuals(fit.k) * e <= 0) & ~kept
        if not crossed.any():
            return None
        if np.count_nonzero(crossed) < size / 4:
            kept |= crossed
        else:  # the fit ran off, and says little about which rows matter
            count = min(2 * count, design.n - 1)
            kept |= np.abs(e) <= np.partition(np.abs(e), count)[count]
    return None


def _on_rows(design: DesignMatrix, columns: Array, r: Array, lo: Array, hi: Array) -> DesignMatrix:
    z = None if design.problem.z is None else columns[design.d]
    problem = replace(design.problem, r=r, lo=lo, hi=hi, z=z)
    return DesignMatrix(columns[: design.d].T, problem, design.penalty)


def _uncentred(part: DesignMatrix, k: Array) -> Array:
    """Convert `part`'s coefficients k to those of the columns that it was made from."""
    return np.append(k[: part.slopes], k[part.slopes :] - k[: part.slopes] @ part.centre)
