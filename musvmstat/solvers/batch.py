"""Certified fits for a list of mu, by the interior point method.

All mu are first solved together, as fast as possible. Any that the certificate then rejects is
solved again alone, with a stabler factorisation and the certificate checked at each step.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.interior import Iterate
from musvmstat.solvers.linear_certificate import ROUNDING, Certified, certify, certify_one
from musvmstat.solvers.normal import by_cholesky, by_qr
from musvmstat.solvers.problem import FINAL_GAP, TUNING_GAP
from musvmstat.solvers.program import DesignMatrix

_BATCH_CELLS = 150_000
_MAX_STEPS = 200
_PATIENCE = 8
_FELT = 0.03  # the share of the gap at which a penalty starts to steer the iterates
# A gap of 1e-8 still leaves residuals on the margin too coarse to tell the support vectors by.
_FINAL_AIM = 1e-13


def sufficient_gap(final: bool) -> float:
    """The relative duality gap at which a fit needs no more work."""
    return FINAL_GAP / 100 if final else TUNING_GAP


def solve_batches(design: DesignMatrix, mus: Array, final: bool) -> list[Certified]:
    """A certified fit for each mu, solving as many together as memory allows."""
    aim = _FINAL_AIM if final else 0.7 * TUNING_GAP
    size = max(1, _BATCH_CELLS // max(design.n, design.p**2))
    rising, order = np.unique(mus, return_inverse=True)
    fits = []
    for start in range(0, len(rising), size):
        batch = rising[start : start + size]
        quick = certify(design, batch, *_quickly(design, batch, aim))
        for mu, fit in zip(batch, quick, strict=True):
            fits.append(
                fit if fit.gap <= sufficient_gap(final) else _carefully(design, mu, fit, aim)
            )
    return [fits[j] for j in order]


def _quickly(design: DesignMatrix, mus: Array, aim: float) -> tuple[Array, Array]:
    """Coefficients k and multipliers a for rising mus, iterated until the gap seems to be `aim`.

    While a penalty is small beside the gap, its iterates are those of the smallest mu. So only
    that one starts, and each other branches off from it when its own penalty comes to be felt.
    A mu whose iteration broke down gets zeros.
    """
    program = design.program(mus)
    iterate = Iterate(program, design.constant_rule, cautious=False)
    factor = by_cholesky(program.Xt, len(mus))
    k, a = np.zeros((len(mus), design.p)), np.zeros(program.lo.shape)
    waiting, refine = list(range(1, len(mus))), False
    for _ in range(_MAX_STEPS // 2):
        iterate.step(factor, refine=refine)
        members, lines = [], []
        relative = (iterate.gap / np.abs(iterate.primal)).tolist()
        for line, (member, gap) in enumerate(zip(iterate.members, relative, strict=True)):
            if gap > aim or (gap > aim / 1e4 and not _stationary(design, iterate, line, mus, aim)):
                members.append(member)
                lines.append(line)
                refine |= design.penalty == "l1" and gap < 1e-5
            elif gap >= 0:
                served = [0, *waiting] if member == 0 else member
                k[served], a[served] = iterate.k[line], iterate.a[line]
        if not members:
            break
        if waiting and members[0] == 0:
            size = design.penalty_size(iterate.k[0]) / 2
            while waiting and mus[waiting[-1]] * size > _FELT * iterate.gap[0]:
                members.append(waiting.pop())
                lines.append(0)
        if members != iterate.members:
            iterate.regroup(members, lines)
    return k, a


def _stationary(design: DesignMatrix, iterate: Iterate, line: int, mus: Array, aim: float) -> bool:
    """Whether X'a is near enough to the penalty's gradient for the gap to certify near `aim`."""
    mu = mus[iterate.members[line]]
    if design.penalty == "l1":
        allowed = 0.2 * aim * mu
    else:
        allowed = (0.3 * aim * abs(iterate.primal[line]) * mu / design.p) ** 0.5
    miss = np.abs(iterate.miss[line] / design.scale).max()
    return bool(miss <= allowed / design.scale.max() + ROUNDING * design.weight / 4)


def _carefully(design: DesignMatrix, mu: float, best: Certified, aim: float) -> Certified:
    """Solve one mu again by QR, certifying each step; return `best` if no step beats it."""
    iterate = Iterate(design.program(np.array([mu])), design.constant_rule, cautious=True)
    factor, stalled = by_qr(design.Xt), 0
    for _ in range(_MAX_STEPS):
        iterate.step(factor, refine=True)
        fit = certify_one(design, mu, iterate.k[0], iterate.a[0])
        if fit.gap < best.gap:
            best = fit
        stalled += iterate.gap[0] < max(min(1e-2 * best.gap, 1e-8), aim) * best.objective
        if best.gap <= aim or stalled > _PATIENCE or not iterate.gap[0] > 0:
            break
    return best
