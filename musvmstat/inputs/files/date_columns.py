"""Columns of dates. Left as text, 10/1/2020 and 2020m10 would sort before February."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.errors import InputError, warn
from musvmstat.inputs.files.file_column import Column

_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"]
_DAYS = ["%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y"]
_DAYS += ["%b %d, %Y", "%B %d, %Y"]
_MONTHS = ["%Ym%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y", "%b-%Y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_DATE_LIKE = r".*\d{4}.*|\d\d?[/-]\w+[/-]\d\d( .*)?|\d\d\.\d\d\.\d\d( .*)?"
_QUARTER = r"^(?:(\d{4})[ :-]?[Qq]([1-4])|[Qq]([1-4])[ /-](\d{4}))$"
_PROBE_SIZE = 7
# strptime puts the years 00 to 68 in this century, which is doubtful for the later ones.
_FIRST_DOUBTFUL_YEAR = 2050


def is_dotted_month(column: Column) -> bool:
    """01.2020 would pass for a number, but for its leading zero."""
    month = r"(0[1-9]|1[0-2])\.(19|20)\d\d"
    first = column.cells[0].as_py()
    if first and not re.fullmatch(month, first):  # spares most columns a full pass
        return False
    return column.count_of(month) == column.count and column.count_of("0.*") > 0


def as_dates(column: Column, dayfirst: bool | None) -> pd.Series | None:
    """The column as dates, or None if it is to stay text. A month or quarter is its first day."""
    if 2 * column.count_of(_DATE_LIKE) <= column.count:
        return None
    codes, distinct = pd.factorize(column.cells.to_pandas())
    texts = pd.Series(distinct)
    readings = {form: _parsed(texts, form) for form in _likely_forms(texts, dayfirst)}
    if not readings:
        return None
    most = max(reading.count() for reading in readings.values())
    (form, dates), *rivals = (item for item in readings.items() if item[1].count() == most)

    def cells_among(chosen: pd.Series) -> pa.ChunkedArray:
        return pc.is_in(column.cells, pa.array(list(texts[chosen])))

    if most < len(texts):
        column.warn_of_strays(cells_among(dates.isna()), "date")
        return None
    for _, rival in rivals:
        if (rival != dates).any():
            raise InputError(
                f"column {column.name!r} has {column.first(cells_among(rival != dates))}, and no "
                "date shows whether the day or the month comes first. Set dayfirst=True or "
                "dayfirst=False."
            )
    if "%y" in form and (late := dates.dt.year >= _FIRST_DOUBTFUL_YEAR).any():
        warn(
            f"Column {column.name!r} is read as text, because the century of "
            f"{column.first(cells_among(late))} is in doubt. Write years with four digits."
        )
        return None
    return dates.reindex(codes).reset_index(drop=True)


def _likely_forms(texts: pd.Series, dayfirst: bool | None) -> list[str]:
    """The forms that fit much of a small sample; the wrong order of day and month fits a part."""
    probe = texts.iloc[:: max(1, len(texts) // _PROBE_SIZE)]
    orders = {True: _DAY_FIRST, False: _MONTH_FIRST, None: _DAY_FIRST + _MONTH_FIRST}[dayfirst]
    times = _TIMES if probe.str.contains(":").any() else _TIMES[:1]
    forms = ["ISO8601", "quarter", *_MONTHS, *(day + t for day in orders + _DAYS for t in times)]
    return [form for form in forms if 2 * _parsed(probe, form).count() > len(probe)]


def _parsed(texts: pd.Series, form: str) -> pd.Series:
    if form == "quarter":
        parts = texts.str.extract(_QUARTER).astype(float)
        year, quarter = parts[0].fillna(parts[3]), parts[1].fillna(parts[2])
        return pd.to_datetime({"year": year, "month": 3 * quarter - 2, "day": 1}, errors="coerce")
    zoned = form == "ISO8601" and texts.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|[+-][\d:]+)$").any()
    return pd.to_datetime(texts, format=form, errors="coerce", utc=bool(zoned))
