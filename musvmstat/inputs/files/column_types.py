"""A column's type: numbers, truth values or dates where all its cells are such; else text.

Cells come as trimmed text, indexed by their rows in the file. 1.234 is about one in London and
about a thousand in Berlin. Its column usually tells which, else the file; or the user must say.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError, warn
from musvmstat.inputs.files.read_options import ReadOptions

STORED_POINT = "\u2396"  # the decimal mark of a number that Excel stores: it is never in doubt
_STORED = f".*{STORED_POINT}.*"
_DOTS = ["..", "...", "....", "\u2026", ":"]  # how statistical offices write a missing number
_GROUPING = {".": "[, '\u2019\u202f]", ",": "[. '\u2019\u202f]"}  # for each decimal mark
_UNSIGNED = r"(\d+|[1-9]\d?\d?({group}\d\d\d)+)({point}\d*)?|{point}\d+"
_CURRENCY = "$€£¥"
_FLAGGED = r"[^\pL\d]+\pL{0,2}\)?|\pL[./]\pL\.?|[-\d.,]+ \pL"  # as in (D), n.a. and 1.5 p
_DECORATED = rf"[(+-]?[{_CURRENCY}]? ?-?\d[\d,]*([.{STORED_POINT}][\d,]+)?\pZ?[%){_CURRENCY}-]?"

_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"]
_DAYS = ["%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y"]
_DAYS += ["%b %d, %Y", "%B %d, %Y"]
_MONTHS = ["%Ym%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y", "%b-%Y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_DATE_LIKE = r".*\d{4}.*|\d\d?[/-]\w+[/-]\d\d( .*)?|\d\d\.\d\d\.\d\d( .*)?"
_QUARTER = r"^(?:(\d{4})[ :-]?[Qq]([1-4])|[Qq]([1-4])[ /-](\d{4}))$"


def matches(cells: pd.Series | pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(pa.array(cells), f"(?s)^(?:{pattern})$")
    return np.asarray(found.fill_null(False))


def typed_frame(table: pd.DataFrame, sep: str | None, options: ReadOptions) -> pd.DataFrame:
    text = {*options.text_columns(list(table)), *options.levels}
    columns = {name: _without(cells, options.markers(name)) for name, cells in table.items()}

    @cache
    def file_marks() -> str:
        marks = "".join({_proven_mark(columns[name]) for name in columns if name not in text})
        if not marks and any(matches(x, _STORED).any() for x in columns.values()):
            return STORED_POINT
        return ".," if sep == ";" and marks != "," else marks  # there, 47.11 may be a code

    frame = {}
    for name, cells in columns.items():
        values = _text(cells) if name in text else _typed(cells, options, file_marks)
        frame[name] = options.without_codes(values)
    return pd.DataFrame(frame, copy=False)


def _without(cells: pd.Series, markers: list[str]) -> pd.Series:
    is_marker = pc.is_in(pa.array(cells), pa.array(markers))
    return cells.mask(np.asarray(is_marker)) if is_marker.true_count else cells


def _typed(cells: pd.Series, options: ReadOptions, file_marks: Callable[[], str]) -> pd.Series:
    if options.missing is None and (bare := _without(cells, _DOTS)) is not cells:
        cells = bare if 2 * matches(bare, r".*\d.*").sum() >= bare.count() else cells
    count = len(filled := pa.array(cells).drop_null())
    if matches(filled, r"[+-]?\d+").all():
        # Identifiers stay text: those with a leading zero, and those too long to be kept exactly.
        if matches(filled, rf"0\d+|[+-]?\d{{{16 if count < len(cells) else 19},}}").any():
            return _text(cells)
        return pc.utf8_ltrim(pa.array(cells), "+").cast("int64").to_pandas()
    if matches(filled, r"(0[1-9]|1[0-2])\.(19|20)\d\d").all() and matches(filled, "0.*").any():
        return _dates(cells, options)  # but for its zero, 01.2020 would be a number
    with suppress(pa.ArrowInvalid):  # the usual case, many times faster
        if options.decimal != "," and not _is_number(filled[:100], ",").all():
            return pa.array(cells).cast("double").to_pandas()
    if matches(filled, "(?i)true|false").all():
        truth = pd.Series(matches(cells, "(?i)true"))
        return truth.astype("boolean").mask(cells.isna().to_numpy()) if cells.hasnans else truth
    is_number = _is_number(bare := _undecorated(cells), ".,")
    if 2 * (is_number | matches(bare, _DECORATED)).sum() > count:
        plain = plain_numbers(bare, options.decimal or _decimal_mark(bare, file_marks))
        if plain.count() == count:
            return pa.array(plain).cast("double").to_pandas()
        _warn_of_strays(cells[plain.isna()].dropna(), "numbers")
        return _text(plain.fillna(cells))  # so that a formula sees faulty numbers, not a factor
    # Flags, or a few words however often they occur, may mean missing numbers.
    words = cells[~is_number & ~matches(cells, _FLAGGED)]
    if is_number.any() and 2 * words.nunique() <= cells.nunique():
        _warn_of_strays(cells[~is_number].dropna(), "numbers")
    return _dates(cells, options)


def _text(cells: pd.Series) -> pd.Series:
    return pa.array(cells.str.replace(STORED_POINT, ".")).to_pandas()


def quoted(cells: pd.Series) -> str:
    return repr(" ".join(_text(cells.dropna())).strip()[:40])


def _first(cells: pd.Series) -> str:
    return f"{quoted(cells.iloc[:1])} in row {cells.index[0]}"


def _warn_of_strays(strays: pd.Series, kind: str) -> None:
    others = f" and {len(strays) - 1:,} more" if len(strays) > 1 else ""
    warn(
        f"Column {strays.name!r} looks like {kind} but is read as text, because of "
        f"{_first(strays)}{others}. List what means a missing value in missing=, rows that are "
        "not data in drop=, or the column in text=."
    )


def _is_number(cells: pd.Series | pa.Array, marks: str) -> Array:
    """Which cells are numbers, with one of these as the decimal mark."""
    forms = [_UNSIGNED.format(group=_GROUPING[x], point=f"[{x}{STORED_POINT}]") for x in marks]
    return matches(cells, rf"[+-]?(({'|'.join(forms)})([eE][+-]?\d+)?|(?i:inf|infinity))")


def _undecorated(cells: pd.Series) -> pd.Series:
    """With plain minus signs, and without the currency sign if the cells have only one."""
    cells = cells.str.replace("\u2212", "-")
    signs = [sign for sign in _CURRENCY if cells.str.contains(sign, regex=False).any()]
    if len(signs) != 1:
        return cells
    sign = f"[ \u2009\u202f]?[{signs[0]}][ \u2009\u202f]?"
    return cells.str.replace(rf"{sign}(-?\d)|(\d){sign}", r"\1\2", regex=True)


def plain_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """The numbers in Python's spelling, if this is the decimal mark; other cells are missing."""
    numbers = (bare := _undecorated(cells)).where(_is_number(bare, mark))
    numbers = numbers.str.replace(_GROUPING[mark], "", regex=True)
    return numbers.str.replace(mark, ".").str.replace(STORED_POINT, ".")


def _proven_mark(cells: pd.Series) -> str:
    """The decimal mark that makes numbers of most cells, and of more than the other does."""
    bare = _undecorated(cells)
    points, commas = _is_number(bare, ".").sum(), _is_number(bare, ",").sum()
    if points == commas or 2 * max(points, commas) <= cells.count():
        return ""
    return "." if points > commas else ","


def _decimal_mark(cells: pd.Series, file_marks: Callable[[], str]) -> str:
    if (marks := _proven_mark(cells) or file_marks()) in (".", ","):
        return marks
    # Where nothing speaks for commas, a point is a decimal point.
    is_marked = matches(cells, ".*[.,].*" if "," in marks else ".*,.*")
    if len(doubtful := cells[is_marked & _is_number(cells, ".,")]):
        doubt = (
            f"column {cells.name!r} has {_first(doubtful)}, and the file does not show which mark "
            'is the decimal one. Set decimal="." or decimal=",".'
        )
        if marks != STORED_POINT or matches(cells, _STORED).any():
            raise InputError(doubt)
        warn(f"Commas are taken to group thousands, but {doubt}")
    return "."


def _dates(cells: pd.Series, options: ReadOptions) -> pd.Series:
    """Dates, or else text. A month or a quarter is its first day."""
    if 2 * matches(cells, _DATE_LIKE).sum() <= cells.count():
        return _text(cells)
    texts = (distinct := cells.dropna().drop_duplicates()).astype(object)
    readings = {form: _parsed(texts, form) for form in _likely_forms(texts, options.dayfirst)}
    if not readings:
        return _text(cells)
    form = max(readings, key=lambda form: readings[form].count())
    if (dates := readings[form]).hasnans:
        _warn_of_strays(cells[cells.isin(texts[dates.isna()])], "dates")
        if cells.name not in options.dates or form == "ISO8601":
            return _text(cells)
    for rival in readings.values():
        if rival.count() == dates.count() and (differs := (rival != dates) & dates.notna()).any():
            raise InputError(
                f"column {cells.name!r} has {_first(distinct[differs])}, and no date shows "
                "whether the day or the month comes first. Set dayfirst=True or dayfirst=False."
            )
    if len(dates) > 1 and (texts.str[5:] == (dates.dt.year + 1).astype(str).str[2:]).all():
        return _text(cells)  # fiscal years, such as 2009-10
    if "%y" in form and (late := dates.dt.year >= 2050).any():  # strptime reads 68 as 2068
        warn(
            f"Column {cells.name!r} is read as text, because the century of "
            f"{_first(distinct[late])} is in doubt. Write years with four digits."
        )
        return _text(cells)
    if dates.hasnans:  # in a spelling that the fit reads, so that a stray costs only its own row
        dates = dates.astype(str).where(dates.notna(), texts.str.replace(STORED_POINT, "."))
    return dates.reset_index(drop=True).reindex(cells.factorize()[0]).reset_index(drop=True)


def _likely_forms(texts: pd.Series, dayfirst: bool | None) -> list[str]:
    """The forms that fit much of a small sample; the wrong order of day and month fits a part."""
    probe = texts.iloc[:: max(1, len(texts) // 7)]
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
