"""Linear and series rules under the L2 penalty: the problem of `problem.py`, with g = F coef."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.linear_path import solve_path
from musvmstat.solvers.problem import Problem, Solution
from musvmstat.solvers.program import DesignMatrix


def solve_linear(
    F: Array, problem: Problem, mus: Sequence[float] | Array, *, final: bool
) -> list[Solution]:
    """Fit a linear rule under the L2 penalty, for each mu.

    Parameters
    ----------
    F : ndarray of shape (n, d)
        The features.
    problem : Problem
        The rows' targets and losses, the cutoff covariate and the kind of intercept.
    mus : sequence of float
        The penalties, in any order.
    final : bool
        Whether to aim at FINAL_GAP and finish exactly, or to stop at TUNING_GAP.

    Returns
    -------
    list of Solution
        One for each mu, with its true duality gap whether or not that is small enough.

    Examples
    --------
    >>> y = np.array([-1.0, 1.0])
    >>> hinge = Problem(y, np.minimum(y, 0), np.maximum(y, 0), None, "free")
    >>> solve_linear(2 * y[:, None], hinge, [0.1], final=True)[0].coef.round(6)
    array([0.5])
    """
    n, d = F.shape
    if d <= max(n, 100):
        return solve_path(DesignMatrix(F, problem, "l2"), mus, final)
    # The coefficients lie in the span of the rows. With the largest columns first, QR keeps the
    # small ones accurate.
    order = np.argsort(-np.abs(F).max(axis=0))
    Q, R = np.linalg.qr(F[:, order].T)
    Q = Q[np.argsort(order)]
    path = solve_path(DesignMatrix(R.T, problem, "l2"), mus, final)
    return [replace(solution, coef=Q @ solution.coef) for solution in path]
