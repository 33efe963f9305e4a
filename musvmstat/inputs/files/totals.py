"""Totals below a table. Taken for data, one of them outweighs every real row."""

import re

import numpy as np

from musvmstat.core.errors import warn
from musvmstat.inputs.files.file_column import Column
from musvmstat.inputs.files.number_columns import plain_numbers, undecorated

_SUMMARY = r"(?i)(grand )?(totals?|sum|summe|gesamt|mean|average|median|mittelwert|durchschnitt):?"


def rows_above_totals(columns: list[Column]) -> int:
    """The number of rows before the closing ones that summarise them."""
    n = end = len(columns[0].rows)
    while end > 2 and _label(columns, end - 1):
        end -= 1
    first = min(end, n - 1)
    numeric = [c for c in columns if re.search(r"\d", c.cells[first].as_py() or "")]
    if end == n:  # under no label, or any other, only exact sums are beyond coincidence
        unlabelled = sum(column.cells[-1].is_valid for column in columns) == len(numeric)
        telling = (numeric and unlabelled) or (len(numeric) > 1 and n > 4)
        is_sum = telling and len(numeric) < len(columns)
        return first if is_sum and all(_summary(c, first, 1e-9) == "sum" for c in numeric) else n
    found = [kind for column in numeric if (kind := _summary(column, end, 0.005))]
    label, among_numbers = _label(columns, end), columns[0].count_of(r"\d.*") == end
    if "sum" in found or 2 * len(found) > len(numeric) or among_numbers:
        return end
    if not label.islower():
        row = columns[0].rows[end]
        warn(f"Row {row} is kept: {label!r} is no summary of those above. drop= can leave it out.")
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
        if np.isclose([above.mean(), np.median(above)], last, tolerance, rounding).any():
            return "average"
    return ""
