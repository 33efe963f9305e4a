"""The complete rows of a frame: all that is needed to fit, or refit, any subset of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.records import record


@record(
    "data.rows",
    "frame",
    "complete",
    "missing",
    "dropped",
    "weights",
    "payoffs",
    "clusters",
    "second_clusters",
    "periods",
    labels="index",
    outcomes="y",
    regions="cells",
)
@dataclass(frozen=True, eq=False)
class Rows:
    frame: pd.DataFrame  # the columns used, and lags, on the complete rows' labels
    index: pd.Index  # the labels of all input rows
    complete: Array  # which of those are here
    missing: dict[str, int]  # how many input rows lack each column, where any do
    y: Array  # +1 or -1, or a quantile fit's outcome; NaN where it was not asked for
    weights: Array
    payoffs: Array | None = None
    clusters: Array | None = None
    periods: Array | None = None
    cells: Array | None = None
    second_clusters: Array | None = None
    # Of the training rows left out only for a missing covariate: their number and their mean y.
    dropped: tuple[int, float] | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: Array | slice) -> "Rows":
        """Some of the complete rows, as if they had been the whole input."""
        frame = self.frame.iloc[positions]

        def part(values: Array | None) -> Array | None:
            return None if values is None else values[positions]

        return Rows(
            frame,
            frame.index,
            np.ones(len(frame), bool),
            {},
            self.y[positions],
            self.weights[positions],
            part(self.payoffs),
            part(self.clusters),
            part(self.periods),
            part(self.cells),
            part(self.second_clusters),
        )
