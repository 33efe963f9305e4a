"""Linear and series rules under the L2 penalty: the problem of `problem.py`, with g = F coef."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.path import solve_path
from musvmstat.solvers.problem import Problem, Solution
from musvmstat.solvers.program import Design


def solve_linear(
    F: Array, problem: Problem, mus: Sequence[float] | Array, *, final: bool
) -> list[Solution]:
    """One solution for each mu, with its true gap whether or not that is small enough.

    A final one aims at FINAL_GAP and is finished exactly; any other stops at TUNING_GAP.
    """
    n, d = F.shape
    if d <= max(n, 100):
        return solve_path(Design(F, problem, "l2"), mus, final)
    # The coefficients lie in the span of the rows. With the largest columns first, QR keeps the
    # small ones accurate.
    order = np.argsort(-np.abs(F).max(axis=0))
    Q, R = np.linalg.qr(F[:, order].T)
    Q = Q[np.argsort(order)]
    path = solve_path(Design(R.T, problem, "l2"), mus, final)
    return [replace(solution, coef=Q @ solution.coef) for solution in path]
