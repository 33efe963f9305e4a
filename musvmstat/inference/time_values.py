"""Comparing and naming values of a time column, which may be numbers, dates or text."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.inference.arguments import is_number
from musvmstat.inputs.clock import Clock


def compare_times(times: pd.Series, time: Any) -> Array | None:
    """For each of `times`, -1, 0 or 1 as it is before, at or after `time`; None if unclear."""
    codes, distinct = pd.factorize(times)
    try:
        places, place = _on_one_scale(times, list(distinct), time)
        return np.array([int(each > place) - int(each < place) for each in places])[codes]
    except (TypeError, ValueError, OverflowError):
        return None


def _on_one_scale(times: pd.Series, distinct: list[Any], time: Any) -> tuple[list[Any], Any]:
    if isinstance(times.dtype, pd.CategoricalDtype):
        levels = times.cat.categories
        if times.cat.ordered and time in levels:
            return list(levels.get_indexer(distinct)), levels.get_loc(time)
    if is_number(distinct[0]):
        are_years = all(each % 1 == 0 and 1000 <= each <= 9999 for each in distinct)
        if not are_years or is_number(time) or str(time).replace(".", "").isdigit():
            return distinct, float(time)
    if isinstance(distinct[0], str) and _shape(distinct[0]) == _shape(str(time)):
        return distinct, str(time)  # such text starts with the year, and sorts as time does
    return [_timestamp(each) for each in distinct], _timestamp(time)


def _shape(text: str) -> list[str]:
    return ["0" if character.isdigit() else character for character in text]


def _timestamp(time: Any) -> pd.Timestamp:
    if is_number(time):
        time = f"{time:.0f}"  # a year
    if isinstance(time, str | pd.Period):
        return pd.Period(time).start_time
    return pd.Timestamp(time).tz_localize(None)


def time_label(time: Any) -> str:
    """A value of the time column as its user would write it: 1990, 2001Q1 or 2001-03-31."""
    if isinstance(time, pd.Timestamp):
        return str(time.date() if time == time.normalize() else time)
    return f"{time:.15g}" if is_number(time) else str(time)


def period_label(time: Any, clock: Clock | None) -> str:
    """The same, with a date named by its month, quarter or year if the fit's periods are those."""
    months = clock.step if clock is not None and clock.scale == "month" else 0.0
    frequency = {1.0: "M", 3.0: "Q", 12.0: "Y"}.get(months)
    if frequency and isinstance(time, pd.Timestamp):
        return str(time.tz_localize(None).to_period(frequency))
    return time_label(time)
