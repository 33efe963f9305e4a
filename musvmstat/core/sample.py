"""The arrays that estimators see."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from musvmstat.core.arrays import Array

# Columns of a payoff table: U(1,1,x), U(1,-1,x), U(-1,1,x), U(-1,-1,x).
TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE, TRUE_NEGATIVE = range(4)


def losses(payoffs: Array) -> tuple[Array, Array]:
    """psi(1, x) and psi(-1, x): what the wrong action loses under each outcome."""
    return (
        payoffs[:, TRUE_POSITIVE] - payoffs[:, FALSE_NEGATIVE],
        payoffs[:, TRUE_NEGATIVE] - payoffs[:, FALSE_POSITIVE],
    )


def dominant_action(payoffs: Array) -> Array:
    """The action that is at least as good under both outcomes (-1 on a tie), else 0."""
    psi_positive, psi_negative = losses(payoffs)
    return np.select([(psi_positive <= 0) & (psi_negative >= 0), psi_negative <= 0], [-1, 1], 0)


def cutoff(payoffs: Array) -> Array:
    """c(x), above which P(y = 1) makes +1 the better action: 0 or 1 if an action dominates."""
    psi_positive, psi_negative = losses(payoffs)
    dominant = dominant_action(payoffs)
    limit = (dominant < 0).astype(float)
    return np.divide(psi_negative, psi_positive + psi_negative, out=limit, where=dominant == 0)


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows in the data's own units. Every array but `groups` has one entry a row."""

    X: Array  # features, without the intercept
    y: Array  # +1 or -1, or a quantile fit's outcome; NaN where it was not asked for
    weights: Array
    payoffs: Array | None = None  # n x 4; None for a quantile fit
    offset: Array | None = None
    clusters: Array | None = None  # integer codes
    periods: Array | None = None  # integer rank of each row's time; rows may share one
    cells: Array | None = None  # integer code of the column that `Regions(by=)` names
    folds: Array | None = None  # the user's own splits: each row's role in each
    second_clusters: Array | None = None  # integer codes of a clustering that crosses the first
    groups: Array | None = None  # for each column of X, the number of the term that it belongs to
    has_units: bool = False  # a declared panel, whose clusters count although it has periods
    # Only where forward validation scored rows under several orderings, and lists them for each:
    orderings: Array | None = None  # the number of the ordering
    cases: Array | None = None  # a code that the listings of one row share

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Sample":
        taken: dict[str, Any] = {
            field.name: column[rows]
            for field in fields(self)
            if field.name not in ("groups", "has_units")
            and (column := getattr(self, field.name)) is not None
        }
        return replace(self, **taken)

    @property
    def payoff_table(self) -> Array:
        assert self.payoffs is not None, "only a decision has payoffs"
        return self.payoffs

    @cached_property
    def cutoff(self) -> Array:
        return cutoff(self.payoff_table)

    @cached_property
    def dominant(self) -> Array:
        return dominant_action(self.payoff_table)

    @cached_property
    def psi(self) -> Array:
        """psi(y_i, x_i), the loss if row i is decided wrongly; 0 where an action dominates."""
        psi_positive, psi_negative = losses(self.payoff_table)
        return np.where(self.y > 0, psi_positive, psi_negative) * (self.dominant == 0)

    def utility(self, actions: Array | float) -> Array:
        """U(a_i, y_i, x_i). `actions` may have leading axes, one entry for each rule."""
        table, positive = self.payoff_table, self.y > 0
        if_positive = np.where(positive, table[:, TRUE_POSITIVE], table[:, FALSE_POSITIVE])
        if_negative = np.where(positive, table[:, FALSE_NEGATIVE], table[:, TRUE_NEGATIVE])
        return np.where(np.asarray(actions) > 0, if_positive, if_negative)
