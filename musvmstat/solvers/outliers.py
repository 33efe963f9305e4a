"""Solving with huge outcomes pulled in.

One outcome of 1e12 makes up nearly all of the objective, so that any rule would pass a test of the
relative gap. But a row whose multiplier is at its bound can move outward without changing the
solution. So the far rows are pulled in, and their multipliers tell whether that was harmless.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from musvmstat.solvers.problem import Problem, Solution

_FAR = 1e3  # times the median size of r
_AT_BOUND = 1e-4  # of the multiplier's range


def solve_with_outliers(
    solve: Callable[[Problem], list[Solution]], problem: Problem
) -> list[Solution]:
    """Call `solve` with far outcomes pulled in, widening the limit until that changes no fit."""
    sizes = np.abs(problem.r[problem.r != 0])
    limit = _FAR * np.median(sizes) if len(sizes) else np.inf
    while limit < sizes.max(initial=0.0):
        near = np.clip(problem.r, -limit, limit)
        excess = problem.r - near
        far = excess != 0
        bound = np.where(excess > 0, problem.hi, problem.lo)[far]
        tolerance = _AT_BOUND * (problem.hi - problem.lo)[far]
        path = solve(replace(problem, r=near))
        if all((np.abs(found.multipliers[far] - bound) <= tolerance).all() for found in path):
            loss = float(problem.loss(excess))
            return [replace(found, objective=found.objective + loss) for found in path]
        limit *= _FAR
    return solve(problem)
