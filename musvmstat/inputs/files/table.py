"""From rows of text to a frame.

People put titles above a table and totals below it. Taking either for data gives a wrong fit and
no error, so whatever is not plainly a title, a header or a full row is reported.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.binding import no_such_column
from musvmstat.inputs.files.column import Column
from musvmstat.inputs.files.dates import as_dates, is_dotted_month
from musvmstat.inputs.files.footers import ends_in_sums, without_footer
from musvmstat.inputs.files.numbers import as_numbers

Row = tuple[int, list[str]]  # the row's number in the file, and its cells

HEAD_ROWS = 100
_BLOCK_ROWS = 2_000
_NUMBER_BUT_NO_YEAR = re.compile(r"(?!(19|20)\d\d$)-?\d[\d.,]*")


@dataclass(frozen=True)
class _Header:
    row: int
    names: list[str]

    def fitted(self, row: Row, padded: bool) -> list[str]:
        """The row's cells, one for each name."""
        number, cells = row
        width = len(self.names)
        if _extent(cells) > width or (len(cells) < width and not padded):
            raise InputError(
                f"row {number} has {len(cells)} fields, but the header in row {self.row} has "
                f"{width}. Mend the row, or name the separator with sep= or the number of lines "
                "above the header with skip=."
            )
        return cells[:width] + [""] * (width - len(cells))


def find_cells(
    rows: Iterator[Row], missing: list[str], *, find_header: bool, padded: bool
) -> list[Column]:
    """The table's columns. In a `padded` source, a row may leave out its last, empty cells."""
    head = list(islice((row for row in rows if _extent(row[1])), HEAD_ROWS))
    if not head:
        raise InputError("it is empty.")
    if not padded and _lacks_name_of_row_numbers(head):
        head[0][1].insert(0, "")
    start = _header_position(head) if find_header else 0
    number, cells = head[start]
    header = _Header(number, [" ".join(cell.split()) for cell in cells[: _extent(cells)]])
    width = len(header.names)
    body = (row for row in chain(head[start + 1 :], rows) if any(map(str.strip, row[1])))
    numbers, blocks = [], []
    while block := list(islice(body, _BLOCK_ROWS)):
        numbers += [row[0] for row in block]
        full = (row[1] if len(row[1]) == width else header.fitted(row, padded) for row in block)
        flat = pc.utf8_trim_whitespace(pa.array(list(chain.from_iterable(full)), pa.string()))
        flat = pc.if_else(pc.is_in(flat, pa.array(missing)), None, flat)
        blocks.append([flat.take(np.arange(j, len(flat), width)) for j in range(width)])
    if not blocks:
        raise InputError(f"it has no rows below the header in row {header.row}.")
    row_numbers = np.array(numbers)
    columns = [
        Column(name, pa.chunked_array(parts), row_numbers)
        for name, *parts in zip(header.names, *blocks, strict=True)
    ]
    return without_footer(_named(columns, header.row))


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _lacks_name_of_row_numbers(head: list[Row]) -> bool:
    """R's write.table numbers the rows, and leaves its header one field short."""
    (_, names), *body = head
    return len(body) > 2 and all(
        len(cells) == len(names) + 1 and cells[0] == str(i) for i, (_, cells) in enumerate(body, 1)
    )


def _header_position(head: list[Row]) -> int:
    """The first row that is not a title: one that fills few cells and stops short of the table."""
    extent = sorted(_extent(cells) for _, cells in head)[3 * len(head) // 4]

    def is_title(cells: list[str]) -> bool:
        filled = sum(bool(cell.strip()) for cell in cells)
        return _extent(cells) < extent and filled <= max(2, extent // 2)

    position = next(i for i, (_, cells) in enumerate(head) if not is_title(cells))
    number, cells = head[position]
    if odd := next((cell for cell in cells if _NUMBER_BUT_NO_YEAR.fullmatch(cell.strip())), None):
        raise InputError(
            f"row {number} should name the columns, but holds the number {odd}. Add a row of "
            f"names, or check sep=. If these are the names, set skip={number - 1}."
        )
    return position


def _named(columns: list[Column], header_row: int) -> list[Column]:
    named: dict[str, Column] = {}
    for position, column in enumerate(columns, 1):
        name = column.name
        if not name and not column.count:
            continue
        if not name and named:
            raise InputError(
                f"column {position} has values but no name in row {header_row}. Name it, or give "
                "the number of lines above the header with skip=."
            )
        name = name or "rowname"  # R and pandas write row labels under an empty name
        if name in named:
            raise InputError(f"row {header_row} names two columns {name!r}. Rename one.")
        named[name] = Column(name, column.cells, column.rows)
    return list(named.values())


def typed_frame(
    columns: list[Column],
    text: list[str],
    decimal: str | None,
    dayfirst: bool | None,
    *,
    continental: bool,
) -> pd.DataFrame:
    """Numbers, truth values and dates where a whole column is such; else text."""
    typed = {column.name: column.cells.to_pandas() for column in columns if column.name in text}
    if absent := [name for name in text if name not in typed]:
        raise no_such_column(absent[0], [column.name for column in columns])
    rest = [column for column in columns if column.name not in text and not is_dotted_month(column)]
    typed |= as_numbers(rest, decimal, continental)
    for column in columns:
        if column.name in typed:
            continue
        if pc.all(column.matches("(?i)true|false")).as_py():
            truth = column.matches("(?i)true").to_pandas()
            typed[column.name] = truth.astype("boolean" if column.cells.null_count else bool)
        else:
            dates = as_dates(column, dayfirst)
            typed[column.name] = column.cells.to_pandas() if dates is None else dates
    frame = pd.DataFrame({column.name: typed[column.name] for column in columns}, copy=False)
    if not ends_in_sums(frame):
        return frame
    warn(f"Row {columns[0].rows[-1]} holds the sums of the rows above it, so it is left out.")
    return frame.iloc[:-1]
