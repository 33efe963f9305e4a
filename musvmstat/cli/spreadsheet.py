"""CSV that is safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def to_csv(frame: pd.DataFrame) -> bytes:
    """Text that would run as a formula gets a leading apostrophe; numbers stay as they are."""
    columns = {_as_text(name): _cells(column) for name, column in frame.items()}
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n").encode()


def _cells(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "O":
        return column.astype(object).map(_as_text)
    return column.convert_dtypes()  # so that a missing row does not turn 1 into 1.0


def _as_text(cell: Any) -> Any:
    runs = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if runs else cell
