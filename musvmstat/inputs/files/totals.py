"""Totals below a table. Taken for data, one of them outweighs every real row."""

import re

import numpy as np

from musvmstat.core.errors import warn
from musvmstat.inputs.files.file_column import Column
from musvmstat.inputs.files.number_columns import plain_numbers, undecorated

_SUMMARY = r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|median|mittelwert|durchschnitt):?"
_LONGEST_FOOTER = 8


def rows_above_totals(columns: list[Column]) -> int:
    """The number of rows before the closing ones that summarise them."""
    n = len(columns[0].rows)
    for i in range(max(2, n - _LONGEST_FOOTER), n):
        numeric = [c for c in columns if re.search(r"\d", c.cells[i].as_py() or "")]
        if label := _label(columns, i):
            found = [kind for column in numeric if (kind := _summary(column, i, 0.02))]
            is_summary = "sum" in found or 2 * len(found) > len(numeric)
            if i < n - 1 and label.islower() and not _label(columns, i + 1):
                continue
            if is_summary or columns[0].head(i).count_of(r"\d.*") == i:
                return i
            if not label.islower():
                row = columns[0].rows[i]
                warn(f"Row {row} is kept: {label!r} is no summary of those above. See drop=.")
        elif i == n - 1 and 0 < len(numeric) < len(columns):
            # Under no label, or one that no other row has, only exact sums are beyond coincidence.
            labels = [c.cells for c in columns if c.cells[i].is_valid and c not in numeric]
            is_new = all(cells.index(cells[i]).as_py() == i for cells in labels)
            telling = not labels or (is_new and len(numeric) > 1 and n > 4)
            if telling and all(_summary(column, i, 1e-9) == "sum" for column in numeric):
                return i
    return n


def _label(columns: list[Column], i: int) -> str:
    """The word for a summary that this row starts with, if the row has no other word."""
    cells = [(column, cell) for column in columns if (cell := column.cells[i].as_py())]
    column, label = cells[0] if cells else (columns[0], "")
    if not re.fullmatch(_SUMMARY, label) or any(x.isalpha() and x != label for _, x in cells):
        return ""
    return label if column.count_of(label) == 1 else ""


def _summary(column: Column, i: int, tolerance: float) -> str:
    """Whether a cell is the "sum" or an "average" of those above it, with either decimal mark."""
    for mark in ".,":
        values = plain_numbers(undecorated(column.head(i + 1)), mark).cast("double").to_numpy()
        above, last = values[:-1][np.isfinite(values[:-1])], values[-1]
        if not (len(above) > 1 and np.isfinite(last) and np.abs(above).max() < 1e150):
            continue
        terms = np.count_nonzero(above) >= (2 if tolerance > 1e-6 else 3)
        if terms and last and np.isclose(above.sum(), last, rtol=tolerance, atol=0):
            return "sum"
        rounding = 0.05 if last % 1 else 0.5 * (abs(last) > 9)
        if np.isclose([above.mean(), np.median(above)], last, 0.005, rounding).any():
            return "average"
    return ""
