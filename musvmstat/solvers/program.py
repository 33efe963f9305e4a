"""A linear rule's problem in the one form that the interior point method and quadprog take:

    minimise  sum_i max(lo_i e_i, hi_i e_i) + k' diag(ridge) k / 2,   e = r - X k.

k holds the features' coefficients, then kappa_c, then the intercept. Whatever is not quadratic
becomes an extra row of X with r = 0 that pins one coefficient: an L1 penalty is a row with bounds
-+ mu / 2, and kappa_c >= 0 is a row whose loss on the wrong side exceeds any possible gain.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.problem import Problem

Penalty = Literal["l2", "l1"]


@dataclass(frozen=True, eq=False)
class Program:
    """A batch of problems on the same rows. `lo`, `hi` and `ridge` have one line for each."""

    Xt: Array  # X transposed, so that each column of X is contiguous
    r: Array
    box: Array  # hi, then lo
    ridge: Array
    n: int  # the data's rows; the pinning rows follow them

    @property
    def hi(self) -> Array:
        return self.box[0]

    @property
    def lo(self) -> Array:
        return self.box[1]


class DesignMatrix:
    """The columns of a problem: centred if its intercept is free, with the pinning rows last."""

    def __init__(self, F: Array, problem: Problem, penalty: Penalty) -> None:
        self.problem, self.penalty = problem, penalty
        self.n, self.d = n, d = F.shape
        self.free = problem.intercept == "free"
        self.slopes = d + (problem.z is not None)
        self.p = self.slopes + (problem.intercept != "none")
        self.penalized = self.p - self.free
        self.pinned = np.arange(self.penalized) if penalty == "l1" else np.arange(d, self.slopes)
        self.width = problem.hi - problem.lo
        self.weight = float(self.width.sum())

        self.Xt = np.zeros((self.p, n + len(self.pinned)))
        self.columns = columns = self.Xt[:, :n]
        for start in range(0, n, 4096):  # a transposed copy is far faster in blocks
            columns[:d, start : start + 4096] = F[start : start + 4096].T
        columns[self.slopes :] = 1.0
        if problem.z is not None:
            columns[d] = problem.z
        share = self.width / self.weight
        self.centre = np.zeros(self.slopes)
        if self.free:
            # Taking off one row first makes a constant column exactly zero.
            self.centre += columns[:-1, share.argmax()]
            columns[:-1] -= self.centre[:, None]
            mean = columns[:-1] @ share
            columns[:-1] -= mean[:, None]
            self.centre += mean
        self.scale = np.sqrt(np.einsum("ji,ji,i->j", columns, columns, share))
        self.scale[self.scale == 0] = 1.0
        self.Xt[self.pinned, n + np.arange(len(self.pinned))] = self.scale[self.pinned]

    @cached_property
    def constant_rule(self) -> Array:
        """The best k whose penalty is zero."""
        k = np.zeros(self.p)
        if self.free:
            k[-1] = self.problem.best_intercept(self.problem.r)
        return k

    @cached_property
    def residual_unit(self) -> float:
        """The mean absolute residual of the best constant rule."""
        return float(np.abs(self.residuals(self.constant_rule)) @ self.width / self.weight)

    def is_trivial(self) -> bool:
        """Whether there is nothing to fit, or a constant rule has no loss, as with one class."""
        return self.p == 0 or bool(self.problem.loss(self.residuals(self.constant_rule)) == 0)

    def penalty_size(self, k: Array) -> Array:
        """The squared L2 norm or the L1 norm of the penalized coefficients."""
        k = k[..., : self.penalized]
        if self.penalty == "l2":
            return np.vecdot(k, k)
        return np.abs(k[..., : self.d]).sum(axis=-1) + np.abs(k[..., self.slopes :]).sum(axis=-1)

    def residuals(self, k: Array) -> Array:
        return self.problem.r - k @ self.columns

    def program(self, mus: Array) -> Program:
        """The batch of programs for these values of mu."""
        problem, n = self.problem, self.n
        hi, lo = box = np.zeros((2, len(mus), self.Xt.shape[1]))
        lo[:, :n], hi[:, :n] = problem.lo, problem.hi
        ridge = np.zeros((len(mus), self.p))
        # No column can pull harder than this on its pinning row (Cauchy-Schwarz).
        prohibitive = 1.01 * self.weight
        if self.penalty == "l1":
            hi[:, n:] = np.minimum(mus[:, None] / (2 * self.scale[self.pinned]), prohibitive)
            lo[:, n:] = -hi[:, n:]
        else:
            ridge[:, : self.penalized] = mus[:, None]
        if problem.z is not None:
            sign_row = n + np.searchsorted(self.pinned, self.d)
            lo[:, sign_row], hi[:, sign_row] = 0.0, prohibitive
        r = np.concatenate([problem.r, np.zeros(len(self.pinned))])
        return Program(self.Xt, r, box, ridge, n)
