"""The L1-SVM of Sun's S.4.4: the loss of `problem.py` plus (mu / 2) (|coef|_1 + kappa_c).

The dual is to maximise r'a over lo <= a <= hi with |F'a| <= mu / 2 and z'a <= mu / 2. A free
intercept adds sum(a) = 0; a penalized one adds |kappa_0| to the penalty.
"""

from collections.abc import Sequence

from musvmstat.core.arrays import Array
from musvmstat.solvers.path import solve_path
from musvmstat.solvers.problem import Problem, Solution
from musvmstat.solvers.program import Design


def solve_l1(
    F: Array, problem: Problem, mus: Sequence[float] | Array, *, final: bool
) -> list[Solution]:
    """As `solve_linear`, but `norm` is the L1 norm, and a final solution has exact zeros."""
    return solve_path(Design(F, problem, "l1"), mus, final)
