"""The right-hand sides of Sun's Theorem 4, Proposition 5 and Corollary 6 (section 5.2).

All four are one expression. A searched gamma doubles the complexity term and multiplies delta by
gamma+ gamma- / (4 q+ q-); a tuned mu multiplies delta by the candidate's prior weight p.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.inference.arguments import Pair

# Shares of q at which gamma is tried. Any gamma gives a valid bound, so a grid loses only slack.
_GAMMA_SHARES = 2.0 ** (-np.arange(161) / 16)


class Terms(NamedTuple):
    ramp_loss: Array
    complexity: Array
    confidence: Array

    @property
    def total(self) -> Array:
        return self.ramp_loss + self.complexity + self.confidence


@dataclass(frozen=True, eq=False)
class Ramp:
    """One class's part of the empirical ramp loss Q_{n,h}, for many gammas at once."""

    margins: Array  # [y f(x)]_+, sorted
    mass: Array  # cumulative sums of psi / n in that order, from 0
    moment: Array  # the same, of margin times psi / n

    @classmethod
    def of(cls, margins: Array, mass: Array) -> "Ramp":
        order = np.argsort(margins)
        margins, mass = np.maximum(margins[order], 0), mass[order]
        return cls(margins, np.r_[0, np.cumsum(mass)], np.r_[0, np.cumsum(mass * margins)])

    def __call__(self, gamma: Array | float) -> Array:
        inside = np.searchsorted(self.margins, gamma)
        return self.mass[inside] - self.moment[inside] / gamma


@dataclass(frozen=True, eq=False)
class Theorem:
    """What the bounds need to know of a fit and its population."""

    n: float
    q: Pair
    radius: float  # of F_n: sqrt((q+ + q-) / mu)
    ramps: tuple[Ramp, Ramp]
    kernel_mean: float  # of K_c(X_i, X_i)
    kernel_max: float
    intercept_max: float
    psi_max: Pair

    def terms(self, gamma: tuple[Array, Array] | Pair, delta: float, *, uniform: bool) -> Terms:
        """Theorem 4(ii), or Proposition 5 if the bound is to be `uniform` in gamma."""
        positive, negative = gamma
        cost = positive * negative / (4 * self.q.positive * self.q.negative) if uniform else 1.0
        deviation = np.sqrt((np.log(2) - np.log(delta) - np.log(cost)) / 2)
        spread = np.sqrt(self.kernel_mean) + np.sqrt(self.kernel_max) * deviation
        V = self.radius * spread + self.intercept_max
        lipschitz = np.maximum(self.psi_max.positive / positive, self.psi_max.negative / negative)
        return Terms(
            self.ramps[0](positive) + self.ramps[1](negative),
            (4 if uniform else 2) * lipschitz * V / np.sqrt(self.n),
            max(self.psi_max) * deviation / np.sqrt(self.n),
        )

    def best_gamma(self, delta: float) -> Pair:
        """The gamma that minimises the bound that holds, not the criterion of Corollary 6(ii)."""
        positive, negative = (q * _GAMMA_SHARES for q in self.q)
        if min(self.psi_max) > 0:
            # The bound has a kink where psi_max / gamma is the same for both classes.
            ratio = self.psi_max.positive / self.psi_max.negative
            positive, negative = (
                np.minimum(np.r_[positive, negative * ratio], self.q.positive),
                np.minimum(np.r_[negative, positive / ratio], self.q.negative),
            )
        total = self.terms((positive[None, :], negative[:, None]), delta, uniform=True).total
        row, column = np.unravel_index(total.argmin(), total.shape)
        return Pair(float(positive[column]), float(negative[row]))
