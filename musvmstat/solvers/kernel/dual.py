"""The kernel problem's dual, with the cutoff covariate or without, from one mu to the next.

Multiplied by mu it reads  min a'Qa / 2 - mu r'a,  so only the linear term moves with mu, and any
solution is a feasible start for the next.
"""

import math
from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.certificate import measure, remove_rounding
from musvmstat.solvers.kernel.chunked import Chunked
from musvmstat.solvers.kernel.dense import Dense
from musvmstat.solvers.kernel.gram import Gram
from musvmstat.solvers.problem import Problem

_DENSE_ROWS = 2500
_FIRST_TOLERANCE = 4.0  # times one that surely certifies: few rows violate as much as the worst
_MAX_ROUNDS = 40
_PATIENCE = 3
_EPS = float(np.finfo(float).eps)
_TINY = float(np.finfo(float).tiny)
_NEGLIGIBLE = 1e-8  # an objective below this share of sum (hi - lo) |r| is lost in rounding


class Point(NamedTuple):
    """Feasible multipliers, with the objective and gap from freshly computed residuals."""

    mu: float
    a: Array
    Ka: Array
    Qa: Array
    kappa_0: float
    square: float  # a'Qa
    objective: float
    unit: float  # the objective, unless that is negligible
    gap: float
    worst: float  # the largest residual whose sign its multiplier contradicts


class Dual:
    """The dual problem of one kernel matrix, which can be solved at any mu."""

    def __init__(self, gram: Gram, problem: Problem, z: Array) -> None:
        self.gram, self.free = gram, problem.intercept == "free"
        width = problem.hi - problem.lo
        self.weight = float(width.sum())
        self.size = float(width @ np.abs(problem.r)) / self.weight
        extra = [] if self.free else [2 * self.weight]
        self.r = np.concatenate([problem.r, np.zeros(len(extra))], dtype=float)
        self.lo = np.concatenate([problem.lo, np.negative(extra)], dtype=float)
        self.hi = np.concatenate([problem.hi, extra], dtype=float)
        self.z = z
        self.method = (
            Dense(gram, np.arange(len(gram)), self.lo, self.hi)
            if len(gram) <= _DENSE_ROWS
            else Chunked(gram, self.lo, self.hi)
        )

    def point(self, mu: float, a: Array, Ka: Array | None = None) -> Point:
        """Measure the multipliers a at this mu. Ka is computed unless it is given."""
        if Ka is None:
            remove_rounding(a, self.lo, self.hi)
            Ka = self.method.times(a)
        Qa = np.empty(len(a))
        kappa_0, loss, square, gap, worst = measure(
            self.r, self.lo, self.hi, self.z, a, Ka, mu, self.free, Qa
        )
        objective = loss + max(square, 0.0) / (2 * mu)
        unit = max(objective, _NEGLIGIBLE * self.size * self.weight, _TINY)
        return Point(mu, a, Ka, Qa, kappa_0, square, objective, unit, gap / unit, worst)

    def start(self, mu: float, previous: Point) -> Point:
        """A start for mu: the last multipliers, or a multiple that keeps the fitted function."""
        a, t = previous.a, mu / previous.mu
        loss = previous.objective - previous.square / (2 * previous.mu)
        interpolates = previous.gap * previous.unit >= loss / 2
        # Scaling frees every row that was at a bound, which only SMO does not mind.
        may_scale = t < 1 and (interpolates or self.method.prefers_smo(a))
        if may_scale and (1 + t) * previous.square / 2 > mu * (self.r @ a):
            return self.point(mu, t * a, t * previous.Ka)
        return self.point(mu, a, previous.Ka)

    def solve(self, start: Point, gap: float, worst: float) -> Point:
        """Improve `start` until its gap and worst residual are within these, or progress stops."""
        best = point = start
        mu, tolerance, stalled = start.mu, np.inf, 0
        for _ in range(_MAX_ROUNDS):
            if point.gap <= gap and point.worst <= worst:
                return point
            enough = _FIRST_TOLERANCE * gap * self._guess_optimum(point) / self.weight
            wanted = min(enough, worst / 2, tolerance / 4, point.worst / 4)
            noise = 4 * _EPS * (self.size + self.gram.scale * math.sqrt(point.a @ point.a) / mu)
            tolerance = max(wanted, noise)
            a = point.a.copy()
            self.method.improve(self.z, a, mu * self.r - point.Qa, mu * tolerance)
            point = self.point(mu, a)
            stalled += not point.gap < best.gap / 2
            if point.gap < best.gap:
                best = point
            if stalled > _PATIENCE and (wanted <= noise or stalled > 3 * _PATIENCE):
                break
        return best

    def _guess_optimum(self, point: Point) -> float:
        """Guess the optimum: the dual's value, but not far below the primal's or that of f = 0."""
        return max(point.unit * (1 - point.gap), min(point.unit, self.size * self.weight) / 4)
