"""The few figures about the training rows that a fit needs in order to be scored on others."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.records import record
from musvmstat.inputs.rows import Rows
from musvmstat.training.model import Spec


@record(
    "data.digest", "nobs", "baselines", "weighted", "clustered", "positive_shares", "last_period"
)
@dataclass(frozen=True)
class Digest:
    """All that a fit saved with data=False knows of its rows."""

    nobs: int  # as in R, a row of zero weight does not count
    baselines: tuple[float, ...]  # what the constant rules predict
    weighted: bool
    clustered: bool
    positive_shares: tuple[float, float] | None  # see `positive_shares`; None without actions
    last_period: Any  # the value of `time`, if there is one

    @classmethod
    def of(cls, spec: Spec, rows: Rows) -> "Digest":
        last_period = None
        if rows.periods is not None:
            last = np.where(rows.weights > 0, rows.periods, -1).argmax()
            last_period = rows.frame[spec.schema.time].iloc[last]
        return cls(
            int(np.count_nonzero(rows.weights)),
            tuple(map(float, spec.target.baselines(rows.y, rows.weights))),
            bool(np.ptp(rows.weights)),
            rows.clusters is not None,
            positive_shares(rows.y, rows.weights) if spec.target.actions else None,
            last_period,
        )


def positive_shares(y: Array, weights: Array) -> tuple[float, float]:
    """The share of positive outcomes among the rows that count, without and with their weights."""
    positive = y > 0
    return float(positive[weights > 0].mean()), float(np.average(positive, weights=weights))
