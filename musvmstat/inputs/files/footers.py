"""Totals below a table. Taken for data, one of them outweighs every real row."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from musvmstat.core.errors import warn
from musvmstat.inputs.files.column import Column

_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|mean|average|median|mittelwert|durchschnitt):?",
    re.IGNORECASE,
)
_LONGEST_FOOTER = 12
_FEWEST_ROWS, _FEWEST_TERMS = 2, 3


def without_footer(columns: list[Column]) -> list[Column]:
    """Without the labelled summary rows at the end, and any one-cell notes below them."""
    rows = columns[0].rows
    found = None
    for position in reversed(range(max(_FEWEST_ROWS, len(rows) - _LONGEST_FOOTER), len(rows))):
        filled = [(column, cell) for column in columns if (cell := column.cells[position].as_py())]
        if filled and _is_summary(*filled[0], [cell for _, cell in filled[1:]]):
            found = position, filled[0][1]
        elif len(filled) != 1 or len(columns) == 1:
            break
    if found is None:
        return columns
    end, label = found
    below = ", with the rows below it" * (end < len(rows) - 1)
    warn(f"Row {rows[end]} starts with {label!r}, so it is taken for a total and left out{below}.")
    return [Column(column.name, column.cells[:end], rows[:end]) for column in columns]


def _is_summary(column: Column, label: str, others: list[str]) -> bool:
    if not _SUMMARY.fullmatch(label) or any(cell.isalpha() for cell in others):
        return False
    return pc.sum(pc.equal(column.cells, label)).as_py() == 1


def ends_in_sums(frame: pd.DataFrame) -> bool:
    """Whether the last row lacks a label, and each of its cells is the sum of its column."""
    filled = frame.iloc[-1].notna()
    if filled.all() or not filled.any() or any(t.kind not in "if" for t in frame.dtypes[filled]):
        return False
    values = np.nan_to_num(frame.loc[:, filled].to_numpy(float))
    above, last = values[:-1], values[-1]
    is_telling = (np.count_nonzero(above, axis=0) >= _FEWEST_TERMS) & (last != 0)
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(is_telling.any() and np.allclose(above.sum(axis=0), last, rtol=1e-9, atol=0))
