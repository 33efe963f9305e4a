"""The duality gap of a linear rule, from any coefficients and any multipliers.

Primal minus dual would cancel to noise, so the gap is summed from terms that are each at least 0:
sum[max(lo e, hi e) - a e] for the loss, and |mu k - X'a|^2 / (2 mu) for the L2 penalty.
"""

from dataclasses import dataclass

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.program import DesignMatrix

ROUNDING = 4 * np.finfo(float).eps
# An objective below this share of sum (hi - lo) |r| is lost in the rounding of the residuals.
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True, eq=False)
class Certified:
    """Feasible coefficients and multipliers of the data's rows, for one mu."""

    k: Array
    a: Array
    objective: float
    gap: float


def certify(design: DesignMatrix, mus: Array, k: Array, a: Array) -> list[Certified]:
    """Make each line of k and of a feasible, and measure the relative gap between them."""
    problem, d, m = design.problem, design.d, design.penalized
    k = k.copy()
    a = np.minimum(np.maximum(a[:, : design.n], problem.lo), problem.hi)
    if design.free:
        a = balanced(a)
    frees_cutoff = problem.z is not None and design.penalty == "l1"
    if frees_cutoff:
        a = _without_cutoff_pull(design, a)
    pull = a @ design.columns[:m].T
    if problem.z is not None:
        k[:, d] = np.maximum(k[:, d], 0.0)
        pull[:, d] = np.maximum(pull[:, d], 0.0)
        a_z = a @ design.columns[d]
    slopes, mu = k[:, :m], mus[:, None]
    # X'a is known only to rounding, which 1 / mu would magnify. That part of it is the same as a
    # change in X's last bits, and is charged as one: at its product with k.
    blur = ROUNDING * np.outer(np.sqrt(a**2 @ (1 / design.width)), design.scale[:m])
    blur *= np.sqrt(design.weight)
    if design.penalty == "l2":
        miss = np.abs(mu * slopes - pull)
        blurred = np.maximum(miss - blur, 0.0) ** 2 / (2 * mu) + blur * np.abs(slopes)
        gap = np.minimum(miss**2 / (2 * mu), blurred).sum(axis=1)
        shrink = np.ones(len(mus))
    else:
        # The dual of the L1 problem needs |X'a| <= mu / 2.
        if frees_cutoff:
            slopes, pull, blur = (np.delete(each, d, axis=1) for each in (slopes, pull, blur))
        shrink = 1 / ((np.abs(pull) - blur) * 2 / mu).max(axis=1, initial=1.0)
        a = a * shrink[:, None]
        gap = np.abs(mu / 2 * np.abs(slopes) - shrink[:, None] * pull * slopes).sum(axis=1)
    if problem.z is not None:
        gap += shrink * k[:, d] * np.maximum(-a_z, 0.0)
    e = design.residuals(k)
    loss = np.maximum(problem.lo * e, problem.hi * e)
    objective = loss.sum(axis=1) + mus / 2 * design.penalty_size(k)
    loss -= a * e
    gap += loss.sum(axis=1)
    floor = _NEGLIGIBLE * (design.width @ np.abs(problem.r)) + np.finfo(float).tiny
    gap = np.nan_to_num(gap / np.maximum(objective, floor), nan=np.inf, posinf=np.inf)
    return [Certified(k[j], a[j], float(objective[j]), float(gap[j])) for j in range(len(mus))]


def certify_one(design: DesignMatrix, mu: float, k: Array, a: Array) -> Certified:
    """`certify` for a single mu."""
    return certify(design, np.array([mu]), k[None], a[None])[0]


def _without_cutoff_pull(design: DesignMatrix, a: Array) -> Array:
    """Restore z'a <= 0, which an unpenalized kappa_c needs, by a short step within the box."""
    problem, z = design.problem, design.columns[design.d]
    if design.free:  # sum(a) = 0, so z may be measured from where the two signs' rows overlap
        low, high = z[problem.hi > 0].min(initial=z.max()), z[problem.lo < 0].max(initial=z.min())
        z = z if low < 0 < high else z - (low + high) / 2
    corner = problem.hi * (z < 0) + problem.lo * (z > 0)
    corner = balanced(corner) if design.free else corner
    if (room := -(corner @ z)) > 0:
        excess = np.maximum(a @ z, 0.0)[:, None]
        return a + excess / (excess + room) * (corner - a)
    a = a * (z == 0)  # z alone separates the other rows
    return balanced(a) if design.free else a


def balanced(a: Array) -> Array:
    """Restore sum(a) = 0 along the last axis by shrinking the heavier sign, so within the box."""
    positive = np.maximum(a, 0.0)
    negative = a - positive
    up, down = positive.sum(axis=-1, keepdims=True), -negative.sum(axis=-1, keepdims=True)
    common, tiny = np.minimum(up, down), np.finfo(float).tiny
    positive *= common / np.maximum(up, tiny)
    negative *= common / np.maximum(down, tiny)
    return positive + negative
