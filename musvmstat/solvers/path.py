"""Linear rules for a list of mu, under either penalty: solved, certified and finished."""

from collections.abc import Sequence

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers import finish
from musvmstat.solvers.certificate import Certified, certify_one
from musvmstat.solvers.problem import Solution
from musvmstat.solvers.program import Design
from musvmstat.solvers.screening import solve_screened


def solve_path(design: Design, mus: Sequence[float] | Array, final: bool) -> list[Solution]:
    if design.is_trivial() or len(mus) == 0:
        return [trivial_solution(design, mu) for mu in mus]
    with np.errstate(all="ignore"):  # a fit that breaks down fails its certificate
        fits = solve_screened(design, np.asarray(mus, dtype=float), final)
        if not final:
            return finish.solutions(design, fits, "interior point")
        return [_finished(design, mu, fit) for mu, fit in zip(mus, fits, strict=True)]


def trivial_solution(design: Design, mu: float) -> Solution:
    e = design.residuals(design.constant_rule)
    a = design.problem.hi * (e > 0) + design.problem.lo * (e < 0)
    fit = certify_one(design, mu, design.constant_rule, a)
    return finish.solutions(design, [fit], "a constant rule, in closed form")[0]


def _finished(design: Design, mu: float, fit: Certified) -> Solution:
    if constant := finish.as_constant(design, mu, fit):
        return finish.solutions(design, [constant], "interior point, a constant rule")[0]
    exact = finish.by_quadprog(design, mu, fit)
    method = "interior point, finished by quadprog" if exact else "interior point"
    return finish.solutions(design, [finish.with_exact_zeros(design, mu, exact or fit)], method)[0]
