"""Dates and years in expressions: a year is a number to its users, and compares with a date."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.expressions.faults import OUT_OF_RANGE, PositionsError, listing

FIRST_YEAR, LAST_YEAR = 1000, 2999


def are_years(numbers: Any) -> Array:
    return np.asarray((numbers >= FIRST_YEAR) & (numbers < LAST_YEAR + 1))


def year_starts(years: Array) -> Array:
    """The first of January of each year. What is not a whole year gives NaT."""
    valid = are_years(years) & (years % 1 == 0)
    starts = (np.where(valid, years, 1970).astype(np.int64) - 1970).astype("datetime64[Y]")
    return np.where(valid, starts.astype("datetime64[us]"), np.datetime64("NaT", "us"))


def decimal_years(dates: Any) -> Array:
    """Dates as numbers: 1990.0 is the first of January 1990, and 1990.5 the middle of that year."""
    dates = np.asarray(dates, "datetime64[us]")
    years = dates.astype("datetime64[Y]")
    start, end = years.astype(dates.dtype), (years + np.timedelta64(1, "Y")).astype(dates.dtype)
    return 1970 + years.astype(float) + (dates - start) / (end - start)


def holds_dates(value: Any) -> bool:
    return isinstance(value, pd.Series) and value.dtype.kind == "M"


def as_date(value: Any, format: str | None = None) -> Any:
    """R's as.Date, of a text or a column. Without `format`, the year must come first."""
    if holds_dates(value) or isinstance(value, datetime.date):
        return value
    texts = value.astype(str) if isinstance(value, pd.Series) else str(value)
    dates = pd.to_datetime(texts, format=format or "ISO8601", errors="coerce")
    example = format or '"1990-01-31"'
    if isinstance(value, pd.Series) and (odd := dates.isna()).any():
        message = f"{listing(value[odd].unique())} cannot be read as dates like {example}."
        raise PositionsError(message, OUT_OF_RANGE, odd)
    if dates is pd.NaT:
        raise InputError(f"{value!r} cannot be read as a date like {example}.")
    return dates


def date_part(x: pd.Series, name: str) -> pd.Series:
    """A column's `.dt` member. A column of years counts as their first days."""
    if x.dtype.kind == "f" and not np.isnat(starts := year_starts(x.to_numpy())).any():
        x = pd.Series(starts)
    if x.dtype.kind not in "mM":
        raise InputError(f"it needs dates, but has {listing(x.unique(), 3)}. Use as.Date() first.")
    return getattr(x.dt, name.replace("dayof", "day_of_")).astype(float)


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Both sides in years, where one is a date and the other a number; else as they are."""
    if _is_number(right) and _is_date(left, right):
        return _in_years(left, right), right
    if _is_number(left) and _is_date(right, left):
        return left, _in_years(right, left)
    return left, right


def is_date_text(value: Any) -> bool:
    if not isinstance(value, str) or not value[:4].isdigit() or value[4:5] not in ("-", "/"):
        return False
    return pd.to_datetime(value, format="ISO8601", errors="coerce") is not pd.NaT


def _is_number(value: Any) -> bool:
    return value.dtype.kind == "f" if isinstance(value, pd.Series) else type(value) in (int, float)


def _is_date(value: Any, other: Any) -> bool:
    if holds_dates(value):
        return True
    return isinstance(other, pd.Series) and (
        isinstance(value, datetime.date) or is_date_text(value)
    )


def _in_years(dates: Any, numbers: Any) -> Any:
    """Against whole years a column's date is its year, so that `date == 1990` holds all year."""
    if not (valid := are_years(numbers)).all():
        odd = np.atleast_1d(numbers)[~np.atleast_1d(valid)]
        message = (
            f"a date is compared with {listing(np.unique(odd), 3)}, which is not a year. Compare "
            'dates with a year, as in 1990, or with a date, as in "1990-01-31".'
        )
        if isinstance(numbers, pd.Series):
            raise PositionsError(message, OUT_OF_RANGE, ~valid)
        raise InputError(message)
    if not isinstance(dates, pd.Series):
        return float(decimal_years(pd.Timestamp(dates).tz_localize(None).to_datetime64()))
    years = decimal_years(dates.to_numpy())
    return pd.Series(np.where(numbers % 1 == 0, np.floor(years), years))
