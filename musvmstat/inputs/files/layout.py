"""From rows of cells to a frame: the header, the columns and their types."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, tee
from statistics import median_low

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.errors import InputError, warn
from musvmstat.inputs.files.date_columns import as_dates, is_dotted_month
from musvmstat.inputs.files.file_column import Column, StoredNumber
from musvmstat.inputs.files.number_columns import as_numbers
from musvmstat.inputs.files.read_options import ReadOptions
from musvmstat.inputs.files.table_body import Row, TableBody, extent
from musvmstat.inputs.files.totals import rows_above_totals

HEAD_ROWS = 100
_BLOCK_ROWS = 2_000
_NUMBER_BUT_NO_YEAR = re.compile(r"\s*(?!(19|20)\d\d\s*$)-?\d[\d.,]*\s*")
_DOTS = ["..", "...", "....", "\u2026", ":"]  # how statistical offices write a missing number


@dataclass(frozen=True)
class Grid:
    rows: Iterator[Row]
    sep: str | None = None  # None for a sheet, whose rows may leave out their last, empty cells
    is_quoted: bool = False  # whether the first two lines start with a quotation mark


def read_table(grid: Grid, options: ReadOptions) -> pd.DataFrame:
    dropped = set(options.drop or ())
    rows, ahead = tee(row for row in grid.rows if row[0] not in dropped)
    head = list(islice((row for row in ahead if extent(row[1])), HEAD_ROWS))
    del ahead  # or tee would keep every row for it
    if not head:
        raise InputError("it is empty.")
    if grid.sep and _lacks_name_of_row_labels(head, grid.is_quoted, options):
        head[0][1].insert(0, "")
    start = _header_position(head) if options.skip is None else 0
    body = TableBody(head[start], head[start + 1 :], options, padded=grid.sep is None)
    columns = _columns(body, rows, options)
    n, first = len(columns[0].rows), columns[0]
    end = rows_above_totals(columns) if options.drop is None and n != options.nrows else n
    if end < n and first.cells[end].as_py() not in options.levels.get(first.name, ()):
        body.rest.insert(0, (first.rows[end], [c.cells[end].as_py() or "" for c in columns]))
        columns = [column.head(end) for column in columns]
    if body.rest:
        (number, cells), last = body.rest[0], max(body.rest[-1][0], first.rows[-1])
        warn(
            f"Row {number}{f' to row {last} are' if last > number else ' is'} left out as totals, "
            f"notes or another table, from {' '.join(cells).strip()[:40]!r} on. Set nrows="
            f"{len(columns[0].rows)} to confirm the end, or list the rows to leave out in drop=."
        )
    return _typed(columns, grid.sep, options)


def _numbers(cells: list[str]) -> list[str]:
    return [cell for cell in cells if _NUMBER_BUT_NO_YEAR.fullmatch(cell)]


def _lacks_name_of_row_labels(head: list[Row], is_quoted: bool, options: ReadOptions) -> bool:
    """R's write.table labels the rows, and leaves its header one field short."""
    names, *body = (cells for _, cells in head)
    labels = [cells[0] for cells in body if len(cells) == len(names) + 1]
    if len(set(labels)) < max(1, len(body)) or all(extent(row) <= len(names) for row in body):
        return False
    if len(body) > 2 and labels == [str(i + 1) for i in range(len(body))]:
        return True
    if head[1][0] > head[0][0] + 1 or (_numbers(labels) and not is_quoted):
        return False
    # The second row is no header if it holds a number, or a cell that recurs in its column.
    recurs = any(x and x == y for row in body[1:] for x, y in zip(body[0], row, strict=True))
    if recurs or _numbers(body[0]) or options.skip is not None:
        return True
    is_title = len(names) == 1 and (" " in names[0] or not is_quoted)
    doubtful = not is_title and not any(map(_numbers, body))
    if doubtful and not is_quoted:
        warn(f"Row {head[0][0]} is left out as a title. If it names the columns, set skip=0.")
    return doubtful and is_quoted


def _header_position(head: list[Row]) -> int:
    """The first row that is not a title: one that fills few cells and stops short of the table."""
    widths = sorted(extent(cells) for _, cells in head)
    numeric = [extent(cells) for _, cells in head if _numbers(cells)]  # notes may outnumber these
    width = max(widths[3 * len(head) // 4], median_low(numeric or [0]))
    position, (number, cells) = next(
        (i, row)
        for i, row in enumerate(head)
        if extent(row[1]) >= width or sum(bool(x.strip()) for x in row[1]) > max(2, width // 2)
    )
    if odd := _numbers(cells):
        raise InputError(
            f"row {number} should name the columns, but holds the number {odd[0]}. Add a row of "
            f"names, or check sep=. If these are the names, set skip={number - 1}."
        )
    if any(_numbers(cells) for _, cells in head[:position]):
        warn(f"The rows above row {number} hold numbers, but are left out as a title. Set skip=.")
    return position


def _columns(body: TableBody, rows: Iterator[Row], options: ReadOptions) -> list[Column]:
    width, kept = len(body.names), body.rows(rows)
    numbers, blocks, stored = [], [], []
    while block := list(islice(kept, _BLOCK_ROWS)):
        numbers += [row[0] for row in block]
        cells = list(chain.from_iterable(map(body.fitted, block)))
        if body.padded:
            stored += [type(cell) is StoredNumber for cell in cells]
        flat = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
        blocks.append([flat.take(np.arange(j, len(flat), width)) for j in range(width)])
    if not blocks:
        raise InputError(f"it has no rows below the header in row {body.header_row}.")
    lines, named = np.array(numbers), dict[str, Column]()
    for j, (name, *parts) in enumerate(zip(body.names, *blocks, strict=True)):
        is_stored = np.array(stored[j::width]) if stored else np.zeros(len(lines), bool)
        # R and pandas write row labels under an empty name.
        column = Column(name or "rowname", pa.chunked_array(parts), lines, is_stored)
        column = column.without(options.markers(column.name))
        if not name and not column.count:
            continue
        if (named and not name) or column.name in named:
            fault = f"row {body.header_row} names two columns {name!r}"
            fault = fault if name else f"column {j + 1} has values but no name"
            raise InputError(f"{fault}. Name it, or count the lines above the header in skip=.")
        named[column.name] = column
    return list(named.values())


def _typed(columns: list[Column], sep: str | None, options: ReadOptions) -> pd.DataFrame:
    """Numbers, truth values and dates where a whole column is such; else text."""
    text = {*options.text_columns([column.name for column in columns]), *options.levels}
    rest = [column for column in columns if column.name not in text]
    for i, column in enumerate(rest if options.missing is None else ()):
        bare = column.without(_DOTS)
        if bare.count < column.count and 2 * bare.count_of(r".*\d.*") >= bare.count:
            rest[i] = bare
    typed = as_numbers([c for c in rest if not is_dotted_month(c)], options.decimal, sep)
    for column in (column for column in rest if column.name not in typed):
        if pc.all(column.matches("(?i)true|false")).as_py():
            truth = column.matches("(?i)true").to_pandas()
            typed[column.name] = truth.astype("boolean" if column.cells.null_count else bool)
        elif (dates := as_dates(column, options.dayfirst)) is not None:
            typed[column.name] = dates
    values = {c.name: typed[c.name] if c.name in typed else c.cells.to_pandas() for c in columns}
    return pd.DataFrame({k: options.without_codes(v) for k, v in values.items()}, copy=False)
