"""pandas tables as content."""

import pandas as pd

from musvmstat.core import numerals
from musvmstat.core.arrays import Array
from musvmstat.output.content import Table, Text

# Columns of the package's own tables: those in one unit, p-values, and shares.
_ESTIMATES = {"estimate", "mean_utility", "refitted_utility", "difference", "regret"}
_ESTIMATES |= {"se", "lower", "upper"}
_P_VALUES = ("p_value", "p_adjusted")
_SHARES = ("action_rate", "changed")


def frame_table(
    frame: pd.DataFrame, caption: Text = "", note: Text = "", index: bool = True
) -> Table:
    """Numbers go to the right, with the same decimals down a column; the rest is text."""
    columns = [(name, frame.iloc[:, i]) for i, name in enumerate(frame.columns)]
    header = [str(name) for name, _ in columns]
    estimates = frame.loc[:, frame.columns.isin(_ESTIMATES)].to_numpy().ravel()
    cells = [_named_cells(str(name), values, estimates) for name, values in columns]
    align = "".join("r" if _is_number(values) else "l" for _, values in columns)
    if index:
        header.insert(0, ", ".join(str(name) for name in frame.index.names if name is not None))
        cells.insert(0, [label_text(label) for label in frame.index])
        align = "l" + align
    return Table(header, list(zip(*cells, strict=True)), align, caption=caption, note=note)


def _is_number(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def label_text(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(label_text, value))
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return "NA" if pd.isna(value) is True else str(value)


def _named_cells(name: str, values: pd.Series, estimates: Array) -> list[str]:
    if name in _ESTIMATES:
        return numerals.column([*values, *estimates])[: len(values)]
    if name.startswith(_P_VALUES):
        return [numerals.p_value(value) for value in values]
    if name.startswith(_SHARES):
        return [numerals.percent(value) for value in values]
    return _cells(values)


def _cells(values: pd.Series) -> list[str]:
    if not _is_number(values):
        return [label_text(value) for value in values]
    floats = values.astype(float)
    known = floats.dropna()
    if (known.abs() < 1e15).all() and (known == known.round()).all():
        # Whole numbers of four digits are often years, which take no comma.
        grouped = known.abs().max() >= 10_000
        return [numerals.fixed(value, 0).replace(",", "," if grouped else "") for value in floats]
    return numerals.column(floats)
