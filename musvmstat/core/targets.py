"""What a fit aims at. A target owns the loss, the step from score to prediction, and the payoff."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from musvmstat.core.arrays import Array, weighted_quantile
from musvmstat.core.sample import Sample, losses
from musvmstat.core.scaling import Scaling


class Loss(NamedTuple):
    """Row i loses max(lo_i e, hi_i e), where e = r_i - f(x_i)."""

    r: Array
    lo: Array
    hi: Array


def class_margins(rho: float) -> tuple[float, float]:
    """Sun's q+ and q- (section 3.1)."""
    smaller = min(rho, 1 - rho)
    return (1 - rho) / smaller, rho / smaller


@dataclass(frozen=True)
class Decision:
    """Choose +1 or -1. `costs` says what a wrong choice is taken to cost.

    "utility" is each row's own psi, "class" its average for the row's outcome (Sun's S.4.5), and
    "equal" ignores the utility altogether (S.4.4), so that the payoff is accuracy.
    """

    costs: Literal["utility", "class", "equal"] = "utility"

    def learnable(self, sample: Sample) -> Array:
        """Which rows enter the problem: none whose action is the same under both outcomes."""
        counted = sample.weights > 0
        return counted if self.costs == "equal" else counted & (sample.dominant == 0)

    def wrong_costs(self, sample: Sample) -> Array:
        if self.costs == "utility":
            return sample.psi
        if self.costs == "equal":
            return np.ones(len(sample))
        means = (np.average(psi, weights=sample.weights) for psi in losses(sample.payoff_table))
        return np.where(sample.y > 0, *means)

    def loss(self, sample: Sample, rho: float) -> Loss:
        """The weighted hinge of Sun's (11), for learnable rows."""
        w = sample.weights * self.wrong_costs(sample)
        w = w / w.sum()
        q_positive, q_negative = class_margins(rho)
        positive = sample.y > 0
        return Loss(np.where(positive, q_positive, -q_negative), -w * ~positive, w * positive)

    def outcome_scaling(self, sample: Sample, *, centred: bool) -> Scaling:
        return Scaling.identity(1)

    def predict(self, scores: Array, sample: Sample) -> Array:
        actions = np.where(scores > 0, 1.0, -1.0)
        if self.costs == "equal":
            return actions
        return np.where(sample.dominant == 0, actions, sample.dominant)

    def payoff(self, scores: Array, sample: Sample) -> Array:
        actions = self.predict(scores, sample)
        return 1.0 * (actions == sample.y) if self.costs == "equal" else sample.utility(actions)


@dataclass(frozen=True)
class Quantile:
    """Predict a quantile of y. The payoff is minus the pinball loss."""

    level: float

    def learnable(self, sample: Sample) -> Array:
        return sample.weights > 0

    def loss(self, sample: Sample, rho: float) -> Loss:
        w = sample.weights / sample.weights.sum()
        return Loss(sample.y, (self.level - 1) * w, self.level * w)

    def outcome_scaling(self, sample: Sample, *, centred: bool) -> Scaling:
        """The quantile and the median distance from it, which exist under Cauchy noise too."""
        center = weighted_quantile(sample.y, sample.weights, self.level) if centred else 0.0
        distance = np.abs(sample.y - center)
        apart = distance > 0  # y may be mostly one value, as spending is mostly zero
        scale = weighted_quantile(distance[apart], sample.weights[apart], 0.5) if apart.any() else 1
        return Scaling(np.array([center]), np.array([scale], dtype=float))

    def predict(self, scores: Array, sample: Sample) -> Array:
        return scores

    def payoff(self, scores: Array, sample: Sample) -> Array:
        e = sample.y - scores
        return -np.maximum(self.level * e, (self.level - 1) * e)


Target = Decision | Quantile
