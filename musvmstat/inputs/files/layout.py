"""From rows of cells to named columns: the header, and the table below it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median_low

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from musvmstat.core.errors import InputError, warn
from musvmstat.inputs.files.column_types import STORED_POINT, typed_frame
from musvmstat.inputs.files.read_options import ReadOptions
from musvmstat.inputs.files.table_body import table_rows

Line = tuple[int, list[str]]  # its number in the file, and its cells
Row = tuple[int, list[str], bool]  # a line that holds something, and whether a blank one is above

HEAD_ROWS = 100
_NUMBER_BUT_NO_YEAR = re.compile(rf"\s*(?!(19|20)\d\d\s*$)-?\d[\d.,{STORED_POINT}]*\s*")


def read_table(
    lines: Iterable[Line], options: ReadOptions, sep: str | None = None, is_quoted: bool = False
) -> pd.DataFrame:
    """A sheet has no `sep`. A text `is_quoted` if its first two lines start with quotes."""
    source = _filled_rows(lines, set(options.drop or ()))
    if not (head := list(islice(source, HEAD_ROWS))):
        raise InputError("it is empty.")
    if sep and _lacks_name_of_row_labels(head, is_quoted, options):
        head[0][1].insert(0, "")
    position = _header_position(head) if options.skip is None else 0
    header_row, header, _ = head[position]
    names = [" ".join(x.replace(STORED_POINT, ".").split()) for x in header[: _extent(header)]]
    if position == len(head) - 1:
        raise InputError(f"it has no rows below the header in row {header_row}.")
    body = chain(head[position + 1 :], islice(source, options.nrows))
    cells, rows = _grid(body, header, is_sheet=sep is None)
    rows["is_level"] = cells[0].isin(options.levels.get(names[0], []))
    kept = rows.index[: options.nrows]
    if options.drop is None:
        kept = table_rows(cells, rows, options)
    for number, fields in rows.fields[~rows.fits & rows.index.isin(kept)].items():
        if fields > 1 or options.drop is None:
            raise InputError(
                f"row {number} has {fields} fields, but the header in row {header_row} has "
                f"{len(names)}. Mend the row, or set sep=, skip=, nrows= or drop=."
            )
    return typed_frame(_named(cells.loc[kept[0] : kept[-1]], names, options), sep, options)


def _named(table: pd.DataFrame, names: list[str], options: ReadOptions) -> pd.DataFrame:
    named: dict[str, int] = {}
    for j in range(len(names)):
        if not names[j] and table[j].isin(options.markers()).all():
            continue
        name = names[j] or "rowname"  # R and pandas write row labels under an empty name
        if (named and not names[j]) or name in named:
            fault = f"the header names two columns {name!r}"
            fault = fault if names[j] else f"column {j + 1} has values but no name"
            raise InputError(f"{fault}. Name it, or count the lines above the header in skip=.")
        named[name] = j
    return table[list(named.values())].set_axis(list(named), axis=1)


def _filled_rows(lines: Iterable[Line], drop: set[int]) -> Iterator[Row]:
    is_apart = False
    for number, cells in lines:
        if number in drop:
            continue
        if is_filled := any(map(str.strip, cells)):
            yield number, cells, is_apart
        is_apart = not is_filled


def _extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _grid(body: Iterator[Row], header: list[str], is_sheet: bool) -> tuple[pd.DataFrame, ...]:
    """The cells, cut or padded to the header's width, and what the file shows of each row."""
    width, facts, blocks = _extent(header), [], []
    while block := list(islice(body, 2_000)):  # Arrow holds text in far less memory than Python
        flat = []
        for number, cells, is_apart in block:
            repeats_header = cells == header or (is_apart and cells[0] == header[0] != "")
            if (fields := len(cells)) != width:  # a sheet's row leaves out its last, empty cells
                fields = max(_extent(cells), width if is_sheet else min(fields, width))
                cells = (cells + [""] * width)[:width]
            facts.append((number, fields, fields == width, is_apart, repeats_header))
            flat += cells
        blocks.append(pa.array(flat, pa.large_string()))
    rows = pd.DataFrame(facts, columns=["number", "fields", "fits", "is_apart", "repeats_header"])
    rows = rows.set_index("number")
    rows["is_apart"] &= not rows.is_apart.iloc[1:].all()  # double spacing sets nothing apart
    texts = pd.arrays.ArrowExtensionArray(pc.utf8_trim_whitespace(pa.concat_arrays(blocks)))
    return pd.DataFrame({j: texts[j::width] for j in range(width)}, rows.index), rows


def _numbers(cells: list[str]) -> list[str]:
    return [cell for cell in cells if _NUMBER_BUT_NO_YEAR.fullmatch(cell)]


def _lacks_name_of_row_labels(head: list[Row], is_quoted: bool, options: ReadOptions) -> bool:
    """R's write.table labels the rows, and leaves its header one field short."""
    names, *body = (cells for _, cells, _ in head)
    labels = [cells[0] for cells in body if len(cells) == len(names) + 1]
    if len(set(labels)) < max(1, len(body)) or all(_extent(row) <= len(names) for row in body):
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
    widths = sorted(_extent(cells) for _, cells, _ in head)
    numeric = [_extent(cells) for _, cells, _ in head if _numbers(cells)]  # notes may be more
    width = max(widths[3 * len(head) // 4], median_low(numeric or [0]))
    position, (number, cells, _) = next(
        (i, row)
        for i, row in enumerate(head)
        if _extent(row[1]) >= width or sum(bool(x.strip()) for x in row[1]) > max(2, width // 2)
    )
    if odd := _numbers(cells):
        raise InputError(
            f"row {number} should name the columns, but holds the number {odd[0]}. Add a row of "
            f"names, or check sep=. If these are the names, set skip={number - 1}."
        )
    if any(_numbers(cells) for _, cells, _ in head[:position]):
        warn(f"The rows above row {number} hold numbers, but are left out as a title. Set skip=.")
    return position
