"""Periods, and the lags, differences and leads that are taken along them.

They are computed on all input rows, before any is dropped, and by period rather than by position:
in a panel a unit that skips a period has no lag there, and never gets its neighbour's.
"""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.binding import columns_read
from musvmstat.expressions.columns import clean, first_rows, listing
from musvmstat.expressions.evaluate import Evaluator
from musvmstat.expressions.syntax import Node
from musvmstat.expressions.table import Table
from musvmstat.inputs.transforms import FORMULA_FUNCTIONS

# Text that sorts as time does, if all of it is written alike: 1959Q1, 2020-03, 2020-03-31.
_YEAR_FIRST = re.compile(r"\d{4}(?:[-/:. ]?[QqMmWwHh]?\d{1,2})+")


def period_ranks(column: pd.Series) -> Array:
    """Each row's place among the distinct times; -1 where it has none."""
    values, _, kind = clean(column)
    if kind == "text" or (kind == "category" and not values.ordered):
        values = values.remove_unused_categories()
        times = values.categories
        if times.inferred_type not in ("integer", "floating", "mixed-integer-float", "empty"):
            _check_sortable(str(column.name), times.astype(str).tolist())
        values = values.reorder_categories(times.sort_values())
    return pd.factorize(values, sort=True)[0]


def _check_sortable(name: str, times: list[str]) -> None:
    shapes = {re.sub(r"\d", "0", time) for time in times}
    if len(shapes) > 1 or not _YEAR_FIRST.fullmatch(times[0].partition(" ")[0].partition("T")[0]):
        raise InputError(
            f"time='{name}' holds text whose order in time is unclear: {listing(times)}. Convert "
            "it with pandas.to_datetime, or to numbers or an ordered Categorical."
        )


def warn_of_gaps(column: pd.Series) -> None:
    """Evenly spaced times with some left out: a lag would reach across the hole."""
    values, missing, kind = clean(column)
    if kind not in ("number", "date") or len(times := np.unique(values[~missing])) < 3:
        return
    steps = np.diff(times)
    if kind == "date":
        days = steps / np.timedelta64(1, "D")
        if days.min() < 7:  # weekends, holidays and nights are not holes
            return
        steps = days if days.min() < 28 else np.diff(times.astype("datetime64[M]")).astype(float)
    elif times[0] > 1e4 and (
        np.isin(times % 100, range(1, 32)).all() or np.isin(times % 10, range(1, 5)).all()
    ):
        return  # 202012 is followed by 202101, and 20204 by 20211
    multiples = steps / max(steps.min(), np.finfo(float).eps)
    holes = multiples > 1.5
    if holes.any() and multiples.max() < 1e6 and np.abs(multiples - multiples.round()).max() < 0.05:
        first = holes.argmax()
        before, after = (listing([time]) for time in pd.Index(times[first : first + 2]))
        warn(
            f"'{column.name}' jumps from {before} to {after}, and a lag takes the previous period "
            "that the data has. If periods are left out, add a row of missing values for each."
        )


class Timeline:
    """Where each unit's row for each period is. A single series is one unit."""

    def __init__(self, periods: Array, units: Array | None) -> None:
        self.periods, self.count = periods, int(periods.max(initial=0)) + 1
        units = np.zeros(len(periods), int) if units is None else units
        self.placed = (periods >= 0) & (units >= 0)
        self.keys = units.astype(np.int64) * self.count + periods

    @cached_property
    def is_shared(self) -> bool:
        return not pd.Index(self.keys[self.placed]).is_unique

    def find(self, steps: int, among: Array) -> Array:
        """For each row, the position in `among` of its unit's row `steps` earlier, or -1."""
        keys, first = np.unique(self.keys[among], return_index=True)
        found = np.append(first, -1)[pd.Index(keys).get_indexer(self.keys - steps)]
        target = self.periods - steps
        return np.where(self.placed & (target >= 0) & (target < self.count), found, -1)


def add_shifts(table: Table, shifts: Iterable[Node], timeline: Timeline, audit: bool) -> None:
    """Give `table` a column for each of them, under its canonical name."""
    for shift in shifts:
        if shift.value not in table.values:
            table.add(shift.value, _shifted(table, shift, timeline, audit))


def _shifted(table: Table, shift: Node, timeline: Timeline, audit: bool) -> pd.Series:
    series, function, steps = shift.args[0], shift.args[1].value, shift.args[2].value
    reads = columns_read(series)
    known = table.complete(reads) & timeline.placed
    if not known.any():
        return pd.Series(np.full(len(known), np.nan))
    frame = table.frame(reads, known)
    evaluator = Evaluator(frame, learning=False, audit=audit, functions=FORMULA_FUNCTIONS)
    values = pd.Series(evaluator.numbers(series)) if function == "diff" else evaluator.value(series)
    if not isinstance(values, pd.Series):
        raise InputError(f"{shift.text}: {function}() takes one column, so apply it innermost.")
    if values.dtype.kind == "f":
        evaluator.check_finite(series.text, values.to_numpy())
    own = timeline.find(0, known)
    if timeline.is_shared and (differs := values.array != values.array[own[known]]).any():
        raise InputError(
            f"{shift.text} is ambiguous: rows share a period but differ in {series.label}, as in "
            f"{first_rows(frame.index, np.asarray(differs))}. For a panel, name the unit's column "
            "in cluster=, and keep one row for each unit and period."
        )
    array = values.astype("boolean").array if values.dtype.kind == "b" else values.array
    source = timeline.find(-steps if function == "lead" else steps, known)
    shifted = pd.Series(array.take(source, allow_fill=True))
    if function != "diff":
        return shifted
    return pd.Series(array.take(np.where(known, own, -1), allow_fill=True)) - shifted
