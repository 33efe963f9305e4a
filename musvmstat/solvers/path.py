"""Linear rules for a list of mu, under either penalty.

All mu are first solved together, as fast as possible. Any that the certificate then rejects is
solved again alone, with a stabler factorisation and the certificate checked at each step.
"""

from collections.abc import Sequence

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers import finish
from musvmstat.solvers.certificate import Certified, certify, certify_one
from musvmstat.solvers.interior import Iterate
from musvmstat.solvers.normal import by_cholesky, by_qr
from musvmstat.solvers.problem import FINAL_GAP, TUNING_GAP, Solution
from musvmstat.solvers.program import Design, Program

_BATCH_CELLS = 40_000  # larger batches fall out of the cache
_MAX_STEPS = 200
_PATIENCE = 8
# A gap of 1e-8 still leaves residuals on the margin too coarse to tell the support vectors by.
_FINAL_AIM = 1e-13


def solve_path(design: Design, mus: Sequence[float] | Array, final: bool) -> list[Solution]:
    mus = np.asarray(mus, dtype=float)
    if is_trivial(design):
        return trivial_path(design, mus)
    size = max(1, _BATCH_CELLS // max(design.n, design.p**2))
    with np.errstate(all="ignore"):  # a member that breaks down fails its certificate
        return [
            solution
            for start in range(0, len(mus), size)
            for solution in _solve_batch(design, mus[start : start + size], final)
        ]


def is_trivial(design: Design) -> bool:
    """Whether there is nothing to penalise, or a constant rule has no loss, as with one class."""
    loss = design.problem.loss(design.problem.r - design.constant_rule[design.slopes :].sum())
    return bool(design.p == 0 or loss == 0)


def trivial_path(design: Design, mus: Array) -> list[Solution]:
    problem, k = design.problem, design.constant_rule
    e = design.residuals(k)
    a = problem.hi * (e > 0) + problem.lo * (e < 0)
    fits = [certify_one(design, mu, k, a) for mu in mus]
    return finish.solutions(design, fits, "a constant rule, in closed form")


def _solve_batch(design: Design, mus: Array, final: bool) -> list[Solution]:
    aim, enough = (_FINAL_AIM, FINAL_GAP / 100) if final else (0.9 * TUNING_GAP, TUNING_GAP)
    fits = certify(design, mus, *_quickly(design.program(mus), design.constant_rule, aim))
    fits = [
        fit if fit.gap <= enough else _carefully(design, mu, fit, aim)
        for mu, fit in zip(mus, fits, strict=True)
    ]
    if not final:
        return finish.solutions(design, fits, "interior point")
    return [_finished(design, mu, fit) for mu, fit in zip(mus, fits, strict=True)]


def _quickly(program: Program, start: Array, aim: float) -> tuple[Array, Array]:
    """Coefficients and multipliers whose estimated gap is `aim`, or as near as they came."""
    iterate = Iterate(program, start)
    factor = by_cholesky(program.Xt, len(program.ridge))
    k, a = iterate.k.copy(), iterate.a.copy()
    for _ in range(_MAX_STEPS):
        iterate.step(factor)
        going = iterate.gap > aim * iterate.primal
        if not going.all():
            done = ~going & np.isfinite(iterate.gap)
            k[iterate.members[done]], a[iterate.members[done]] = iterate.k[done], iterate.a[done]
            if not going.any():
                break
            iterate.keep(going)
    return k, a


def _carefully(design: Design, mu: float, best: Certified, aim: float) -> Certified:
    iterate = Iterate(design.program(np.array([mu])), design.constant_rule)
    factor, stalled = by_qr(design.Xt), 0
    for _ in range(_MAX_STEPS):
        iterate.step(factor, refinements=2)
        fit = certify_one(design, mu, iterate.k[0], iterate.a[0])
        if fit.gap < best.gap:
            best = fit
        stalled += iterate.gap[0] < 1e-2 * best.gap * best.objective and best.gap < 1e-3
        if best.gap <= aim or stalled > _PATIENCE or not iterate.gap[0] > 0:
            break
    return best


def _finished(design: Design, mu: float, fit: Certified) -> Solution:
    if constant := finish.as_constant(design, mu, fit):
        return finish.solutions(design, [constant], "interior point, a constant rule")[0]
    exact = finish.by_quadprog(design, mu, fit)
    method = "interior point, finished by quadprog" if exact else "interior point"
    return finish.solutions(design, [finish.with_exact_zeros(design, mu, exact or fit)], method)[0]
