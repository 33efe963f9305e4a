"""Picking the complete rows: one mask, from every raw column used, after lags are taken."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.limits import MAX_MAGNITUDE
from musvmstat.expressions.binding import Expression, no_such_column
from musvmstat.expressions.columns import ColumnType, clean, first_rows, not_numbers, raw_column
from musvmstat.expressions.evaluate import Evaluator
from musvmstat.expressions.syntax import Node
from musvmstat.expressions.table import Table
from musvmstat.inputs.frames import per_row
from musvmstat.inputs.lags import Timeline, add_shifts, period_ranks, warn_of_gaps


@dataclass(frozen=True)
class Request:
    columns: tuple[str, ...]
    shifts: tuple[Node, ...] = ()
    weights: Any = None  # an Expression or an array
    cluster: Any = None  # a column's name or an array
    second_cluster: Any = None
    time: str | None = None
    order: str | None = None  # the column along which lags are taken
    unit: str | None = None  # and the one within which they stay
    training: bool = False


@dataclass(frozen=True)
class Selection:
    frame: pd.DataFrame
    index: pd.Index
    complete: Array
    missing: dict[str, int]
    weighting: Expression | Array
    clusters: Array | None
    periods: Array | None
    second_clusters: Array | None

    def weights(self, evaluator: Evaluator) -> Array:
        if not len(self.frame):
            return np.empty(0)
        if isinstance(self.weighting, Expression):
            weights = np.array(evaluator.numbers(self.weighting.tree))
        else:
            evaluator.check_finite("weights", weights := self.weighting)
        for fault, rows in (("negative", weights < 0), ("too large", weights >= MAX_MAGNITUDE)):
            if rows.any():
                raise InputError(
                    f"The weights are {fault} in {first_rows(self.frame.index, rows)}. "
                    f"A sampling weight must be zero or more, and below {MAX_MAGNITUDE:g}."
                )
        if not weights.any():
            raise InputError("The weights are zero in every complete row; some must be positive.")
        return weights


def select(table: Table, request: Request) -> Selection:
    data, weighting = table.data, request.weights
    clusterings = (request.cluster, request.second_cluster)
    names, shifts = list(request.columns), list(request.shifts)
    if isinstance(weighting, Expression):
        names, shifts = [*names, *weighting.reads], [*shifts, *weighting.shifts]
    # New data may bring its lags as columns, which is how one row can be decided.
    if any(s.value in names and (request.training or s.value not in data.columns) for s in shifts):
        add_shifts(table, shifts, _timeline(data, request, shifts[0]), request.training)
    names += [name for name in (*clusterings, request.time) if isinstance(name, str)]
    names = list(dict.fromkeys(names))
    table.complete(names)
    missing = {name: table.missing[name] for name in names}
    clusters, second_clusters = (_cluster_codes(given, data, missing) for given in clusterings)
    periods = None
    if request.time is not None:
        periods = period_ranks(raw_column(data, request.time))
    if weighting is None:
        weighting = np.ones(len(data))
    elif not isinstance(weighting, Expression):
        weighting, missing["(weights)"] = _numbers(per_row(weighting, data, "weights"))
    complete = np.ones(len(data), bool)
    for absent in missing.values():
        complete &= ~absent
    counts = {name: int(absent.sum()) for name, absent in missing.items() if absent.any()}
    if request.training and not complete.any():
        raise _no_rows(len(data), counts)
    return Selection(
        table.frame(names, complete),
        data.index,
        complete,
        counts,
        weighting if isinstance(weighting, Expression) else weighting[complete],
        None if clusters is None else _codes(clusters[complete]),
        None if periods is None else periods[complete],
        None if second_clusters is None else _codes(second_clusters[complete]),
    )


def _cluster_codes(cluster: Any, data: pd.DataFrame, missing: dict[str, Array]) -> Array | None:
    """Each row's cluster. An array's missing labels are added to `missing`."""
    if cluster is None:
        return None
    if isinstance(cluster, str):
        return _codes(raw_column(data, cluster))
    codes = _codes(per_row(cluster, data, "cluster"))
    missing["(cluster)"] = missing.get("(cluster)", False) | (codes < 0)
    return codes


def is_panel(data: pd.DataFrame, time: str, cluster: Any) -> bool:
    """Whether clusters are units, within which lags stay, rather than stretches of one series."""
    if cluster is None:
        return False
    is_named, periods = isinstance(cluster, str), period_ranks(raw_column(data, time))
    units = _codes(raw_column(data, cluster) if is_named else per_row(cluster, data, "cluster"))
    placed = (periods >= 0) & (units >= 0)
    if Timeline(periods, None).is_shared:
        if is_named:
            return True
        raise InputError(
            "To take lags within a panel's units, cluster must be the name of a column, which "
            "new data can have too."
        )
    in_order = units[placed][np.argsort(periods[placed])]
    if np.count_nonzero(np.diff(in_order)) >= max(1, len(np.unique(in_order))):
        raise InputError(
            f"The clusters overlap in time but share no value of '{time}', so it is unclear what "
            "a lag's previous period is. Give time= a coarser column that the units share, such "
            "as the month, or compute the lag as a column."
        )
    return False


def _timeline(data: pd.DataFrame, request: Request, first: Node) -> Timeline:
    if request.order is None:
        raise InputError(f"{first.text} needs the rows' order: name its column in time=.")
    for name in filter(None, (request.order, request.unit)):
        if name not in data.columns:
            raise no_such_column(name, data.columns.tolist(), f", which {first.text} needs")
    time = raw_column(data, request.order)
    warn_of_gaps(time)
    units = None if request.unit is None else _codes(raw_column(data, request.unit))
    return Timeline(period_ranks(time), units)


def _codes(labels: Any) -> Array:
    """From the labels as given: as floats, long identifiers would run together."""
    try:
        return pd.factorize(labels)[0]
    except TypeError as error:
        raise InputError(f"cluster must hold one label for each row: {error}.") from error


def _numbers(weights: pd.Series) -> tuple[Array, Array]:
    weights = weights.rename("weights")
    try:
        return clean(weights, ColumnType("number"))[:2]
    except InputError:
        raise InputError(f"Cannot use the weights: {not_numbers(weights.rename(None))}") from None


def _no_rows(count: int, missing: dict[str, int]) -> InputError:
    if not count:
        return InputError("The data has no rows.")
    worst = sorted(missing.items(), key=lambda item: -item[1])[:5]
    return InputError(
        f"None of the {count:,} rows is complete. Values are missing in "
        f"{', '.join(f'{name} ({absent:,})' for name, absent in worst)}. "
        "Leave those columns out, or fill them in."
    )
