"""Columns of numbers.

1.234 is about one in London and about a thousand in Berlin. Other cells of its column usually
tell which, else the file's other columns; failing both, the user must say.
"""

from contextlib import suppress
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.errors import InputError
from musvmstat.inputs.files.file_column import Column

_GROUPING = " '\u2019\u202f"
_CURRENCY = "$€£¥"
_OTHER_MARK = {".": ",", ",": "."}
_INTEGER = r"[+-]?\d+"
_FLAGGED = r"[^\pL\d]+\pL{0,2}\)?|\pL[./]\pL\.?|[-\d.,]+ \pL"  # as in (D), n.a. and 1.5 p
_DECORATED = rf"[(+-]?[{_CURRENCY}]? ?-?\d[\d,]*(\.[\d,]+)?\pZ?[%){_CURRENCY}-]?"


def _valid(column: Column, mark: str) -> pa.ChunkedArray:
    """Which cells are numbers, if this is the decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_GROUPING}]\d{{3}})+"
    number = rf"[+-]?(((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))"
    return pc.or_(column.matches(number), column.stored)


def as_numbers(columns: list[Column], decimal: str | None, sep: str | None) -> dict[str, pd.Series]:
    """Those columns that are mostly numbers. Between semicolons, a point may group digits."""
    typed, marked, proven = {}, [], set()
    for column in columns:
        if decimal != "," and (plain := _plain_decimals(column)) is not None:
            typed[column.name] = plain
            proven.add(".")
            continue
        if column.count_of(_INTEGER) == column.count:
            typed[column.name] = _integers(column)
            continue
        column = undecorated(column)
        counts = {mark: pc.sum(_valid(column, mark)).as_py() for mark in _OTHER_MARK}
        most = max(counts.values())
        marks = [mark for mark in counts if counts[mark] == most]
        if 2 * most > column.count or 2 * column.count_of(_DECORATED) > column.count:
            marked.append((column, marks))
        elif most:  # flags, or a few words however often they occur, may mean missing numbers
            strays = pc.invert(_valid(column, marks[0]))
            words = len(column.cells.filter(pc.and_not(strays, column.matches(_FLAGGED))).unique())
            if words <= pc.count_distinct(column.cells).as_py() // 2:
                column.warn_of_strays(strays, "number")
    proven |= {marks[0] for _, marks in marked if len(marks) == 1}
    if sep == ";" and proven == {"."}:  # a code such as 47.11 has a point there too
        proven = set()
    for column, marks in marked:
        if decimal is None and len(marks) > 1:
            marks = (
                [*proven] if len(proven) == 1 else [_presumed(column, sep == ";" or any(proven))]
            )
        typed[column.name] = _decimals(column, decimal or marks[0])
    return typed


def _plain_decimals(column: Column) -> pd.Series | None:
    """The usual case, many times faster: the first cells prove the point, and all cells convert."""
    with suppress(pa.ArrowInvalid):
        if not pc.all(_valid(column.head(100), ","), min_count=0).as_py():
            return pc.cast(column.cells, pa.float64()).to_pandas()
    return None


def _integers(column: Column) -> pd.Series:
    """Identifiers stay text: those with a leading zero, and those too long to be kept exactly."""
    exact_digits = 15 if column.cells.null_count else 18
    if column.count_of(rf"0\d+|[+-]?\d{{{exact_digits + 1},}}"):
        return column.cells.to_pandas()
    return pc.cast(pc.utf8_ltrim(column.cells, "+"), pa.int64()).to_pandas()


def undecorated(column: Column) -> Column:
    """With plain minus signs, and without the currency sign if the column has only one."""
    if not column.count_of(f".*[\u2212{_CURRENCY}].*"):
        return column
    cells = pc.replace_substring(column.cells, "\u2212", "-")
    signs = [sign for sign in _CURRENCY if column.count_of(f".*[{sign}].*")]
    if len(signs) == 1:
        sign = rf"\pZ?[{signs[0]}]\pZ?"
        cells = pc.replace_substring_regex(cells, rf"{sign}(-?\d)|(\d){sign}", r"\1\2")
    return replace(column, cells=cells)


def _presumed(column: Column, doubt_points: bool) -> str:
    marked = pc.and_not(column.matches(".*[.,].*" if doubt_points else ".*,.*"), column.stored)
    doubtful = pc.and_(marked, pc.or_(_valid(column, "."), _valid(column, ",")))
    if pc.any(doubtful).as_py():
        raise InputError(
            f"column {column.name!r} has {column.first(doubtful)}, and the file does not show "
            'which mark is the decimal one. Set decimal="." or decimal=",".'
        )
    return "."


def plain_numbers(column: Column, mark: str) -> pa.ChunkedArray:
    """The column's numbers in Python's spelling, and null for its other cells."""
    plain = pc.replace_substring_regex(column.cells, f"[{_OTHER_MARK[mark]}{_GROUPING}]", "")
    plain = pc.if_else(column.stored, column.cells, pc.replace_substring(plain, mark, "."))
    return pc.if_else(_valid(column, mark), plain, None)


def _decimals(column: Column, mark: str) -> pd.Series:
    plain = plain_numbers(column, mark)
    if plain.null_count == column.cells.null_count:
        return pc.cast(plain, pa.float64()).to_pandas()
    column.warn_of_strays(pc.invert(_valid(column, mark)), "number")
    # In plain form, so that a formula sees a faulty column of numbers and not a factor.
    return pc.coalesce(plain, column.cells).to_pandas()
