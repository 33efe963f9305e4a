"""A time column as dates or numbers, however its periods are written."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.expressions.columns import clean
from musvmstat.expressions.faults import listing

# Text that sorts as time does, if all of it is written alike: 1959Q1, 2020-03, 2020-03-31.
_YEAR_FIRST = re.compile(r"\d{4}(?:[-/:. ]?[QqMmWwHhSs]?\d{1,2})+")
_YEAR_AND_PART = re.compile(r"(\d{4})[-/:. ]?([QqMmWwHhSs]?)(\d{1,2})")
_PER_YEAR = {"Q": 4, "M": 12, "W": 52, "H": 2, "S": 2}
_DATE = "datetime64[us]"
# How a number may spell a period: the factor that makes it whole, and its part's share of that.
_SPELLINGS = {"yyyyp": (1, 10), "yyyypp": (1, 100), "yyyy.p": (10, 10), "yyyy.pp": (100, 100)}


def period_ranks(column: pd.Series) -> Array:
    """Each row's place among the distinct times; -1 where it has none."""
    return pd.factorize(read_times(column), sort=True)[0]


def read_times(column: pd.Series) -> Array | pd.Categorical:
    """Dates or numbers, or an ordered Categorical where the times are only labels in an order."""
    values, _, kind = clean(column)
    if kind in ("number", "date", "bool"):
        return values
    if values.ordered:
        return values
    values = values.remove_unused_categories()
    labels = values.categories
    if labels.inferred_type in ("integer", "floating", "mixed-integer-float", "empty"):
        return np.append(labels.to_numpy(float), np.nan)[values.codes]
    texts = labels.astype(str).tolist()
    dates = _text_periods(texts)
    if dates is None:
        _check_sortable(str(column.name), texts)
        with suppress(ValueError):
            parsed = pd.to_datetime(texts, format="ISO8601", utc=True)
            dates = parsed.tz_localize(None).to_numpy(_DATE)
    if dates is None:
        return values.reorder_categories(labels.sort_values(), ordered=True)
    return np.append(dates, np.datetime64("NaT", "us"))[values.codes]


def number_spelling(times: Array) -> tuple[str, int]:
    """How these distinct numbers spell periods, if they do, and how many periods a year has.

    >>> number_spelling(np.array([200111, 200112, 200201.0]))
    ('yyyypp', 12)
    """
    if not np.isnat(spelt_dates(times, "yyyymmdd", 0)).any():
        return "yyyymmdd", 0
    for spelling, (_, base) in _SPELLINGS.items():
        years, parts, valid = _split(times, spelling)
        most = 4 if base == 10 else 12 if "." in spelling else 53
        # 2001.25 and 2001.5 are fractions of a year, and 10001, 10002, ... may only count.
        if valid.all() and parts.max() <= most and (np.ptp(years) or parts.max() <= 12):
            return spelling, _periods_in_year(years, parts, 4 if base == 10 else 12)
    return "", 0


def spelt_dates(times: Array, spelling: str, per_year: int) -> Array:
    """The first day of each period. A number that spells none gives NaT."""
    if spelling != "yyyymmdd":
        years, parts, valid = _split(times, spelling)
        return _first_days(years, np.where(valid, parts, 0), per_year)
    valid = (times >= 15e6) & (times < 25e6) & (times % 1 == 0)
    texts = np.where(valid, times, 0).astype(np.int64).astype(str)
    return pd.to_datetime(texts, format="%Y%m%d", errors="coerce").to_numpy(_DATE)


def _split(times: Array, spelling: str) -> tuple[Array, Array, Array]:
    scale, base = _SPELLINGS[spelling]
    scaled = np.clip(times, 0, 1e9) * scale
    years, parts = np.divmod(scaled.round().astype(np.int64), base)
    is_whole = np.abs(scaled - scaled.round()) < 0.02  # a float32 holds 2001.01 only so well
    return years, parts, is_whole & (years >= 1500) & (years < 2500) & (parts >= 1)


def _periods_in_year(years: Array, parts: Array, usual: int) -> int:
    """Within one year the parts cannot show how many a year has, so it has the `usual` number."""
    fewest = 2 if np.ptp(years) and parts.max() > 1 else usual
    return next(count for count in (2, 4, 12, 52) if count >= max(fewest, min(parts.max(), 52)))


def _first_days(years: Array, parts: Array, per_year: int) -> Array:
    if per_year == 52:
        return np.array(list(map(_monday, years.tolist(), parts.tolist())), _DATE)
    months = ((years - 1970) * 12 + (parts - 1) * (12 // per_year)).astype("datetime64[M]")
    valid = (parts >= 1) & (parts <= per_year)
    return np.where(valid, months.astype(_DATE), np.datetime64("NaT", "us"))


def _monday(year: int, week: int) -> datetime.date | None:
    try:
        return datetime.date.fromisocalendar(year, week, 1)
    except ValueError:
        return None


def _text_periods(texts: list[str]) -> Array | None:
    """The first days of 2001Q1, 2001m10, 2001-03 and the like; None for other text."""
    found = [match for text in texts if (match := _YEAR_AND_PART.fullmatch(text.strip()))]
    if len(found) < len(texts) or len(letters := {match[2].upper() for match in found}) != 1:
        return None
    years, parts = (np.array([int(match[group]) for match in found]) for group in (1, 3))
    per_year = _PER_YEAR.get(letters.pop())
    if per_year is None:
        has_two_digits = any(len(match[3]) == 2 for match in found)
        per_year = max(12, _periods_in_year(years, parts, 12)) if has_two_digits else 4
    dates = _first_days(years, parts, per_year)
    return None if np.isnat(dates).any() else dates


def _check_sortable(name: str, times: list[str]) -> None:
    shapes = {re.sub(r"\d", "0", time) for time in times}
    if len(shapes) > 1 or not _YEAR_FIRST.fullmatch(times[0].partition(" ")[0].partition("T")[0]):
        raise InputError(
            f"time='{name}' holds text whose order in time is unclear: {listing(times)}. Convert "
            "it with pandas.to_datetime, or to numbers or an ordered Categorical."
        )
