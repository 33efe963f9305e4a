"""Linear rules for a list of mu, under either penalty: solved, certified and finished."""

from collections.abc import Sequence

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers import linear_finish
from musvmstat.solvers.linear_certificate import Certified, certify_one
from musvmstat.solvers.problem import Solution
from musvmstat.solvers.program import DesignMatrix
from musvmstat.solvers.screening import solve_screened


def solve_path(design: DesignMatrix, mus: Sequence[float] | Array, final: bool) -> list[Solution]:
    """Solve for each mu by the interior point method, and make final fits exact."""
    if design.is_trivial() or len(mus) == 0:
        return [trivial_solution(design, mu) for mu in mus]
    with np.errstate(all="ignore"):  # a fit that breaks down fails its certificate
        fits = solve_screened(design, np.asarray(mus, dtype=float), final)
        if not final:
            return linear_finish.solutions(design, fits, "interior point")
        return [_finished(design, mu, fit) for mu, fit in zip(mus, fits, strict=True)]


def trivial_solution(design: DesignMatrix, mu: float) -> Solution:
    """The constant rule, for a problem in which no other rule can do better."""
    e = design.residuals(design.constant_rule)
    a = design.problem.hi * (e > 0) + design.problem.lo * (e < 0)
    fit = certify_one(design, mu, design.constant_rule, a)
    return linear_finish.solutions(design, [fit], "a constant rule, in closed form")[0]


def _finished(design: DesignMatrix, mu: float, fit: Certified) -> Solution:
    if constant := linear_finish.as_constant(design, mu, fit):
        return linear_finish.solutions(design, [constant], "interior point, a constant rule")[0]
    exact = linear_finish.by_quadprog(design, mu, fit)
    method = "interior point, finished by quadprog" if exact else "interior point"
    return linear_finish.solutions(
        design, [linear_finish.with_exact_zeros(design, mu, exact or fit)], method
    )[0]
