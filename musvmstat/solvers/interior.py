"""Mehrotra's interior point method for a batch of programs, with only a p-square system a step.

Write a = hi s + lo t with s + t = 1, and e = u - v. The optimum has s, t, u, v >= 0, ridge k = X'a
and s v = t u = 0. On the path s v = t u = sigma tilt, where a row's tilt is the mean width hi - lo
over its own, every row has the same share of the gap. Without it, heavy rows force short steps.

The time goes into passes over (batch, rows) arrays, so the step is written to make few of them.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers.normal import Factor
from musvmstat.solvers.program import Program

_FIRST_SLACK = 7.0  # in mean residuals; a start too near the boundary costs many short steps
_TO_BOUNDARY = 0.998
# A quick step takes e from u - v, which a large tilt would leave to rounding. An L1 row also gets
# a lower cap, so that a small penalty is not felt early, and its mu can share the first iterates.
_MAX_TILT = 1e4
_MAX_PINNING_TILT = 2.0


class Iterate:
    """The state of the members of a batch that are being solved. It starts with the first alone.

    `gap` and `primal` are the duality gap and the objective once `miss` = X'a - ridge k is zero.
    Unless `cautious`, k and a take steps of their own length, as in a linear program: that is
    faster, but need not converge when there is a ridge.
    """

    def __init__(self, program: Program, k: Array, *, cautious: bool) -> None:
        self.program, self.cautious = program, cautious
        self.k = k[None]
        e = program.r - self.k @ program.Xt
        self.st = np.full((2, *e.shape), 0.5)
        self.vu = np.maximum([-e, e], 0)
        widths, n = program.hi - program.lo, program.n
        w = widths[0, :n]
        self.tilts = w.mean() / widths
        if not cautious:
            self.tilts[:, :n] = np.minimum(self.tilts[0, :n], _MAX_TILT)
            self.tilts[:, n:] = np.minimum(self.tilts[:, n:], _MAX_PINNING_TILT)
        self.vu += _FIRST_SLACK * (np.abs(e[0, :n]) @ w) / w.sum() * self.tilts[0]
        self.regroup([0], [0])

    def regroup(self, members: list[int], sources: list[int]) -> None:
        """Continue with these members of the batch, each from the state in its source line."""
        self.members = members
        self.k = self.k.take(sources, axis=0)
        self.st, self.vu = self.st.take(sources, axis=1), self.vu.take(sources, axis=1)
        self.box = self.program.box.take(members, axis=1)
        self.ridge = self.program.ridge.take(members, axis=0)
        self.w = self.box[0] - self.box[1]
        self.tilt = self.tilts.take(members, axis=0)
        self.total = 2 * np.vecdot(self.w, self.tilt)
        self._measure()

    def step(self, factor: Factor, *, refine: bool) -> None:
        """Take one predictor step and one corrector step."""
        stop_if_abandoned()
        Xt, st, vu, cautious = self.program.Xt, self.st, self.vu, self.cautious
        inverse = np.reciprocal(st)
        ratio = vu * inverse
        theta = ratio[0] + ratio[1]
        np.reciprocal(theta, out=theta)
        W = self.w * theta
        solve = factor(W, self.ridge)
        e = self.program.r - self.k @ Xt if cautious else vu[1] - vu[0]

        # Predictor. With x = (ds / s, dt / t), the relative change in (v, u) is -1 - x.
        ds = W * e
        pull, energy = ds @ Xt.T, np.vecdot(ds, e)
        dk = solve(self.miss + pull)
        np.subtract(e, np.matmul(dk, Xt, out=ds), out=ds)
        ds *= theta
        x = inverse * ds
        np.negative(x[1], out=x[1])
        dual, primal = _lengths(-x.min(axis=(0, 2)), 1 + x.max(axis=(0, 2)), 1.0, cautious)
        linear = (dual - primal) * (np.vecdot(dk, pull) - energy)
        quadratic = dual * primal * np.vecdot(dk, self.ridge * dk - self.miss)
        left = np.minimum(np.abs(1 - primal + (linear + quadratic) / self.gap), 1)
        sigma = left**3 * self.gap / self.total

        # Corrector: the new (v, u) is target - ratio (ds, dt).
        target = x + 1
        target *= x
        target *= vu
        target += np.multiply(inverse, sigma[:, None] * self.tilt, out=x)
        e += target[0]
        e -= target[1]
        dk = solve(self.miss + np.multiply(W, e, out=ds) @ Xt.T)
        np.subtract(e, np.matmul(dk, Xt, out=ds), out=ds)
        if refine:
            more = solve(self.miss + (W * ds) @ Xt.T - self.ridge * dk)
            dk += more
            ds -= more @ Xt
        ds *= theta
        x[0] = ds
        np.negative(ds, out=x[1])
        ratio *= x
        target -= ratio
        target -= vu
        inverse *= x
        fall = np.divide(target, vu, out=ratio).min(axis=(0, 2))
        dual, primal = _lengths(-inverse.min(axis=(0, 2)), -fall, _TO_BOUNDARY, cautious)

        self.k += primal[:, None] * dk
        target *= primal[:, None]
        vu += target
        x *= dual[:, None]
        st += x
        self._measure()

    def _measure(self) -> None:
        products = self.st * self.box
        self.a = products[0] + products[1]
        self.gap = np.add(*np.vecdot(np.multiply(self.st, self.vu, out=products), self.w))
        shrinkage = self.ridge * self.k
        self.miss = self.a @ self.program.Xt.T - shrinkage
        dual = self.a @ self.program.r - np.vecdot(self.k, self.miss + shrinkage / 2)
        self.primal = dual + self.gap


def _lengths(dual: Array, primal: Array, reach: float, equal: bool) -> tuple[Array, Array]:
    """Step lengths of at most 1, from the steepest relative fall among each side's variables."""
    if equal:
        dual = primal = np.maximum(dual, primal)
    return reach / np.maximum(dual, reach), reach / np.maximum(primal, reach)
