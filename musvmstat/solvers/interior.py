"""Mehrotra's interior point method for a batch of programs, with only a p-square system a step.

Write a = lo t + hi s with s + t = 1, and e = u - v. The optimum has s, t, u, v >= 0, ridge k = X'a
and s v = t u = 0. The path s v = t u = sigma weighs each row by its width hi - lo, so tiny weights
do no harm, and repeated rows behave exactly as one merged row.

The time goes into passes over (batch, rows) arrays, so the step is written to make few of them.
"""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.parallel import stop_if_abandoned
from musvmstat.solvers.normal import Factor
from musvmstat.solvers.program import Program


class Iterate:
    """The state of every member of a batch that is still being solved."""

    def __init__(self, program: Program, k: Array) -> None:
        self.Xt, self.r, self.ridge = program.Xt, program.r, program.ridge
        self.w = program.hi - program.lo
        self.total = 2 * self.w.sum(axis=1)
        self.members = np.arange(len(self.w))
        self.k = np.tile(k, (len(self.w), 1))
        self.a = program.lo + self.w / 2
        e = self.r - self.k @ self.Xt
        spread = (2 * np.vecdot(self.w, np.abs(e)) / self.total)[:, None]
        self.st = np.full((2, *e.shape), 0.5, e.dtype)
        self.vu = np.maximum([-e, e], 0) + spread
        self._measure()

    def keep(self, which: Array) -> None:
        for name in ("ridge", "w", "total", "members", "k", "a", "gap", "primal", "miss"):
            setattr(self, name, getattr(self, name)[which])
        self.st, self.vu = self.st.compress(which, axis=1), self.vu.compress(which, axis=1)

    def step(self, factor: Factor, refinements: int = 0) -> None:
        stop_if_abandoned()
        Xt, st, vu, w = self.Xt, self.st, self.vu, self.w
        inverse = 1 / st
        ratio = vu * inverse
        theta = ratio[0] + ratio[1]
        np.reciprocal(theta, out=theta)
        W = w * theta
        solve = factor(W, self.ridge)
        e = self.r - self.k @ Xt if refinements else vu[1] - vu[0]

        # Predictor. With x = (ds / s, dt / t), the relative change in (v, u) is -1 - x.
        dk = solve(self.miss + (W * e) @ Xt.T)
        ds = e - dk @ Xt
        ds *= theta
        x = inverse * ds
        np.negative(x[1], out=x[1])
        alpha = 1 / np.maximum(np.maximum(-x.min(axis=(0, 2)), 1 + x.max(axis=(0, 2))), 1)
        curvature = np.vecdot(dk, self.ridge * dk - self.miss)
        left = np.minimum(np.maximum(1 - alpha + alpha**2 * curvature / self.gap, 0), 1)
        sigma = left**3 * self.gap / self.total

        # Corrector: the new (v, u) is target - ratio (ds, dt).
        target = x + 1
        target *= x
        target *= vu
        target += np.multiply(inverse, sigma[:, None], out=x)
        e += target[0]
        e -= target[1]
        dk = solve(self.miss + (W * e) @ Xt.T)
        ds = e - dk @ Xt
        for _ in range(refinements):
            more = solve(self.miss + (W * ds) @ Xt.T - self.ridge * dk)
            dk += more
            ds -= more @ Xt
        ds *= theta
        ratio *= ds
        target[0] -= ratio[0]
        target[1] += ratio[1]
        inverse *= ds
        fall = np.maximum(-inverse[0].min(axis=1), inverse[1].max(axis=1))
        fall = np.maximum(fall, 1 - np.divide(target, vu, out=x).min(axis=(0, 2)))
        alpha = (1 / np.maximum(fall / 0.99, 1))[:, None]

        self.k += alpha * dk
        target -= vu
        target *= alpha
        vu += target
        ds *= alpha
        st[0] += ds
        st[1] -= ds
        ds *= w
        self.a += ds
        self._measure()

    def _measure(self) -> None:
        """Estimate the gap and the objective. Both are exact once `miss` is 0."""
        products = self.st * self.vu
        self.gap = np.vecdot(products, self.w).sum(axis=0)
        shrinkage = self.ridge * self.k
        self.miss = self.a @ self.Xt.T - shrinkage
        self.primal = self.a @ self.r + self.gap - np.vecdot(self.k, self.miss + shrinkage / 2)
