"""Making a certified kernel rule exact."""

from dataclasses import replace

import numpy as np
import quadprog

from musvmstat.solvers.kernel.dual import Dual, Point
from musvmstat.solvers.problem import Problem, Solution

_WORKING_ROWS = 100  # quadprog's time grows with the cube of this
_PROXIMAL = 1e-9  # of the diagonal


def by_quadprog(dual: Dual, point: Point, gap: float, worst: float) -> Point | None:
    """Solve by quadprog for the most interior multipliers; None unless the result certifies."""
    room = np.minimum(point.a - dual.lo, dual.hi - point.a)
    rows = np.sort(np.argsort(-room, kind="stable")[: min(_WORKING_ROWS, np.count_nonzero(room))])
    m = len(rows)
    if m < 2:
        return None
    G = dual.gram.square(rows) + np.outer(dual.z[rows], dual.z[rows])
    scale = G.diagonal().max() or 1.0
    h = (point.mu * dual.r - point.Qa)[rows]
    h = (h - h.mean()) / scale
    unit = np.abs(h).max() or 1.0  # quadprog's tolerances are absolute
    a, lo, hi = point.a.copy(), dual.lo[rows], dual.hi[rows]
    C = np.column_stack([np.ones(m), np.eye(m), -np.eye(m)])
    floor = np.concatenate([[0.0], lo - a[rows], a[rows] - hi]) / unit
    try:
        change = quadprog.solve_qp(G / scale + _PROXIMAL * np.eye(m), h / unit, C, floor, 1)[0]
    except ValueError:
        return None
    a[rows] = np.clip(a[rows] + unit * change, lo, hi)
    finished = dual.point(point.mu, a)
    certifies = finished.gap <= max(point.gap, gap) and finished.worst <= max(point.worst, worst)
    return finished if certifies else None


def constant_rule(problem: Problem, fit: Solution, gap: float) -> Solution | None:
    """The best constant rule, if the same multipliers certify it."""
    kappa_0 = problem.best_intercept(problem.r) if problem.intercept == "free" else 0.0
    objective = float(problem.loss(problem.r - kappa_0))
    excess = max(objective - fit.objective * (1 - fit.gap), 0.0)
    if excess > gap * objective:
        return None
    return replace(
        fit,
        coef=np.zeros(len(fit.coef)),
        kappa_c=0.0,
        kappa_0=kappa_0,
        norm=0.0,
        objective=objective,
        gap=excess / objective if objective else 0.0,
        finish="active set and SMO, a constant rule",
    )
