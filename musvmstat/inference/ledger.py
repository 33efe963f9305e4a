"""The record of an evaluation: what the rule and the constant rules did on each scored row."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.sample import Sample
from musvmstat.inference.sampling import departures
from musvmstat.inference.scored import Scored


@dataclass(frozen=True, eq=False)
class Ledger:
    """Its arrays have an entry for each scored row, once for each ordering that scored it."""

    rule: Scored
    constants: dict[str, Scored]  # by the names that tables give them
    scores: Array
    labels: pd.Index  # the rows' own, in the user's frame
    times: pd.Series | None  # the values of the time column
    earlier: tuple[Sample, ...]  # for each ordering, the rows known before any was scored
    covers: str  # which rule the figures are about, as a noun phrase
    own_payoffs: bool = True  # False: other payoffs than the fit's scored the decisions
    own_folds: bool = False  # whether the user's folds set the order

    @property
    def sample(self) -> Sample:
        return self.rule.sample

    @property
    def orderings(self) -> Array:
        found = self.sample.orderings
        return np.zeros(len(self.sample), int) if found is None else found

    @property
    def best_constant(self) -> str:
        """The name of the constant rule that earned most on these rows."""
        return max(self.constants, key=lambda name: self.constants[name].mean)

    @property
    def gains(self) -> Array:
        """What each row earned above the best constant rule."""
        return self.rule.payoffs - self.constants[self.best_constant].payoffs

    @property
    def uncovered(self) -> list[str]:
        """What keeps a finite-sample bound from applying."""
        found = departures(self.sample)
        return [*found, "your own folds"] if self.own_folds else found

    def rows(self) -> pd.DataFrame:
        """A row for each entry, on the user's labels. It has a column `time` if the fit has one."""
        rule, target = self.rule, self.rule.target
        columns = {} if self.times is None else {"time": self.times.array}
        # Where the prediction is the score itself, the two share a name and a column.
        columns[target.words.score] = self.scores
        columns[target.words.prediction] = target.reported(rule.predictions)
        columns["outcome"] = self.sample.y.astype(np.int64) if target.actions else self.sample.y
        columns |= {"utility": rule.payoffs, "weight": self.sample.weights, "gain": self.gains}
        return pd.DataFrame(columns, index=self.labels)

    def by_date(self) -> pd.DataFrame | None:
        """A row for each scored period, in time's order; None without `time`.

        It has `nobs`, the rule's rates, the means `utility` and `gain`, and `cumulative_gain`, the
        running total of the rows' gains under weights that average 1.
        """
        if self.times is None or self.sample.periods is None:
            return None
        _, first, period = np.unique(self.sample.periods, return_index=True, return_inverse=True)
        weights = self.sample.weights / self.sample.weights.mean()
        totals = np.bincount(period, weights)
        values = self.rule.target.rates(self.rule.predictions)
        values |= {"utility": self.rule.payoffs, "gain": self.gains}
        means = {name: np.bincount(period, weights * values[name]) / totals for name in values}
        return pd.DataFrame(
            {
                "nobs": np.bincount(period),
                **means,
                "cumulative_gain": np.cumsum(means["gain"] * totals),
            },
            index=pd.Index(self.times.iloc[first]),
        )

    def take(self, entries: Array) -> "Ledger":
        times = None if self.times is None else self.times.iloc[entries]
        sample = self.sample.take(entries)

        def part(scored: Scored) -> Scored:
            return Scored(scored.target, sample, scored.predictions[entries])

        return replace(
            self,
            rule=part(self.rule),
            constants={name: part(constant) for name, constant in self.constants.items()},
            scores=self.scores[entries],
            labels=self.labels[entries],
            times=times,
        )

    def given_period(self) -> "Ledger":
        """The same rows, all of one period, taken as independent once that period is given."""
        sample = replace(self.sample, periods=None)
        constants = {name: replace(each, sample=sample) for name, each in self.constants.items()}
        return replace(self, rule=replace(self.rule, sample=sample), constants=constants)
