"""The sparse MU-SVM and Sun's L1-SVM (S.4.4): the loss of `problem.py` plus (mu / 2) |coef|_1.

kappa_c >= 0 is not penalized. The dual is to maximise r'a over lo <= a <= hi with |F'a| <= mu / 2
and z'a <= 0. A free intercept adds sum(a) = 0; a penalized one adds |kappa_0| to the penalty.
"""

from collections.abc import Sequence

from musvmstat.core.arrays import Array
from musvmstat.solvers.linear_path import solve_path
from musvmstat.solvers.problem import Problem, Solution
from musvmstat.solvers.program import DesignMatrix


def solve_l1(
    F: Array, problem: Problem, mus: Sequence[float] | Array, *, final: bool
) -> list[Solution]:
    """Fit a linear rule under the L1 penalty, for each mu.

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
        `norm` is the L1 norm, and a final solution has exact zeros.

    Examples
    --------
    >>> y = np.array([-1.0, 1.0])
    >>> hinge = Problem(y, np.minimum(y, 0), np.maximum(y, 0), None, "free")
    >>> solve_l1(np.outer(y, [2, 1]), hinge, [0.1], final=True)[0].coef.round(6)
    array([0.5, 0. ])
    """
    return solve_path(DesignMatrix(F, problem, "l1"), mus, final)
