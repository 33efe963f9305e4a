"""Rows that a rule has not seen, with what it did on them: the only input to an interval."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from musvmstat.core.arrays import Array, weighted_quantile
from musvmstat.core.sample import Sample
from musvmstat.core.targets import Quantile, Target


@dataclass(frozen=True, eq=False)
class Scored:
    target: Target
    sample: Sample  # no row has zero weight
    predictions: Array  # actions, or quantiles

    @property
    def is_decision(self) -> bool:
        return not isinstance(self.target, Quantile)

    @cached_property
    def payoffs(self) -> Array:
        """Each row's utility; for a quantile, minus its pinball loss."""
        if self.is_decision:
            return self.sample.utility(self.predictions)
        return self.target.payoff(self.predictions, self.sample)

    @cached_property
    def share(self) -> Array:
        return self.sample.weights / self.sample.weights.sum()

    @property
    def mean(self) -> float:
        return float(self.share @ self.payoffs)


def constant_predictions(target: Target, y: Array, weights: Array) -> list[float]:
    """The rules that use no covariate: both actions, or the training outcomes' own quantile."""
    if isinstance(target, Quantile):
        return [weighted_quantile(y, weights, target.level)]
    return [-1.0, 1.0]


def constant_rules(target: Target, sample: Sample, predictions: Array) -> tuple[Scored, ...]:
    """`predictions` has a column a rule, and one row or one for each of the sample's."""
    columns = np.broadcast_to(predictions, (len(sample), predictions.shape[-1])).T
    return tuple(Scored(target, sample, column) for column in columns)
