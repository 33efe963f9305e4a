"""The whole problem handed to quadprog: a reference that shares no step with the fast solver."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.limits import MAX_QUADPROG_ROWS
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers import linear_finish
from musvmstat.solvers.linear_certificate import certify_one
from musvmstat.solvers.linear_path import trivial_solution
from musvmstat.solvers.problem import FINAL_GAP, Problem, Solution
from musvmstat.solvers.program import DesignMatrix, Program
from musvmstat.solvers.working_set import proximal_step

# Each step's stiffness, and the share of its box within which a multiplier may move. Slack steps
# travel far but round badly; stiff ones then recover the last digits of the rule. Short reaches
# recover those of the multipliers, which on separable data are tiny beside their boxes.
_POLISH = [(1e-2, 1e-3), (1e-5, 1e-3), (1e-5, 1e-6), (1e-2, 1e-6), (1e-2, 1e-9)]
_STEPS = [
    *[(stiffness, 1.0) for stiffness in (1e-5, 1e-3, 1e-8)],
    *_POLISH,
    *[(stiffness, 1.0) for stiffness in (1e-3, 1e-10, 1e-6, 1e-2, 1e-8, 1e-4, 1.0)],
    *_POLISH,
]


def check_quadprog_rows(n_rows: int) -> None:
    if n_rows > MAX_QUADPROG_ROWS:
        raise InputError(
            f'solver="quadprog" takes at most {MAX_QUADPROG_ROWS:,} rows, because its time grows '
            f'with their cube; got {n_rows:,}. Use solver="auto", which solves the same problem.'
        )


def solve_by_quadprog(F: Array, problem: Problem, mus: Sequence[float] | Array) -> list[Solution]:
    """Fit a linear rule under the L2 penalty by quadprog alone: a solution for each mu."""
    check_quadprog_rows(len(F))
    design = DesignMatrix(F, problem, "l2")
    solve = trivial_solution if design.is_trivial() else _solve
    return [solve(design, mu) for mu in mus]


def _solve(design: DesignMatrix, mu: float) -> Solution:
    program, unit = design.program(np.array([mu])), design.residual_unit
    rows = np.arange(len(program.r))
    latest = at_best = design.constant_rule, np.zeros(len(rows))
    best = certify_one(design, mu, *latest)
    for stiffness, reach in _STEPS:
        stop_if_abandoned()
        k, a = latest if reach == 1 else at_best
        step = proximal_step(_around(program, a, reach), rows, k, a, stiffness / unit) or (k, a)
        if reach == 1:
            latest = step
        fit = certify_one(design, mu, *step)
        if fit.gap < best.gap:
            best, at_best = fit, step
        if best.gap <= FINAL_GAP / 100:
            break
    best = linear_finish.as_constant(design, mu, best) or linear_finish.with_exact_zeros(
        design, mu, best
    )
    return linear_finish.solutions(design, [best], "quadprog")[0]


def _around(program: Program, a: Array, reach: float) -> Program:
    a, room = np.clip(a, program.lo, program.hi), reach * (program.hi - program.lo)
    return replace(program, box=np.clip([a + room, a - room], program.lo, program.hi))
