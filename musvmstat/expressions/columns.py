"""Any frame and any dtype, as pandas columns of four plain types.

Numbers become float64 (an int8 from Stata overflows when squared), text becomes a Categorical,
truth values stay bool and dates become datetime64.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.records import record
from musvmstat.expressions.dates import year_starts
from musvmstat.expressions.faults import (
    WRONG_TYPE,
    RowsError,
    first_rows,
    listing,
    plain_level,
    unseen_levels,
)

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_DATE_TYPES = ("date", "datetime", "datetime64")
_LEADING_ZERO = re.compile(r"0\d+")
_LOOKS_NUMERIC = re.compile(r"\s*[-+(]?[$€£]?\s*[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?\s*[%€)]?\s*")


@record("encoder.column", "levels", "ordered", type="kind")
@dataclass(frozen=True)
class ColumnType:
    """What a column was when a fit was made, and so how new data is read."""

    kind: str  # "number", "bool", "text", "category" or "date"
    levels: tuple[Any, ...] = ()
    ordered: bool = False


def to_frame(data: Any) -> pd.DataFrame:
    """A pandas frame whose column names are text."""
    if isinstance(data, Mapping):
        try:
            is_one_case = bool(data) and all(np.ndim(value) == 0 for value in data.values())
            data = pd.DataFrame([dict(data)] if is_one_case else dict(data))
        except (ValueError, TypeError) as error:
            raise InputError(f"Cannot make a data frame from this dict: {error}.") from error
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        if not data:
            raise InputError("The data is an empty list; it needs a dict for each row.")
        data = pd.DataFrame(list(map(dict, data)))
    elif type(data).__module__.partition(".")[0] in ("polars", "pyarrow"):
        data = data.collect() if hasattr(data, "collect") else data
        data = data.to_pandas() if hasattr(data, "to_pandas") else data
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        advice = " For one row, use data.iloc[[i]]." if isinstance(data, pd.Series) else ""
        if isinstance(data, list | tuple):
            odd = next(i for i, row in enumerate(data) if not isinstance(row, Mapping))
            advice = f" Its item {odd} is {data[odd]!r:.40}, where a dict is needed."
        raise InputError(
            "The data must be a pandas or polars frame, a dict of columns or a list of dicts, not "
            f"{type(data).__name__}.{advice}"
        )
    names = data.columns.tolist()
    if all(isinstance(name, str) for name in names):
        return data
    return data.set_axis([str(name) for name in names], axis=1)


def raw_column(frame: pd.DataFrame, name: str) -> pd.Series:
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise InputError(f"The data has {column.shape[1]} columns named '{name}'. Rename them.")
    return column


def clean(column: pd.Series, like: ColumnType | None = None) -> tuple[Any, Array, str]:
    """The values in a plain type (perhaps a view), which of them are missing, and their kind."""
    try:
        values, missing, kind = _plain(column, keep_text=like is not None and bool(like.levels))
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(
            f"Column '{column.name}' must hold numbers, text, truth values or dates: {error}."
        ) from error
    if like is None or (kind == like.kind and not like.levels):
        return values, missing, kind
    return (
        _convert(pd.Series(values, column.index, name=column.name), missing, like),
        missing,
        like.kind,
    )


def _plain(column: pd.Series, keep_text: bool) -> tuple[Any, Array, str]:
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        column = pd.Series(column.array.__arrow_array__().to_pandas())
    if is_categorical(column):
        levels = [plain_level(level) for level in column.cat.categories]
        codes = column.cat.codes.to_numpy()
        return pd.Categorical.from_codes(codes, levels, column.cat.ordered), codes < 0, "category"
    if isinstance(dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    code = column.dtype.kind
    held = pd.api.types.infer_dtype(column, skipna=True) if code == "O" else ""
    if code == "c":
        raise TypeError("it holds complex numbers")
    if code in "iuf" or held in _NUMBER_TYPES:
        is_numpy = code != "O" and isinstance(dtype, np.dtype)
        values = column.to_numpy(float) if is_numpy else column.to_numpy(float, na_value=np.nan)
        return values, np.isnan(values), "number"
    missing = column.isna().to_numpy()
    if code == "b" or held == "boolean":
        return column.to_numpy(bool, na_value=False), missing, "bool"
    if code == "m" or held == "timedelta":
        return column.astype("timedelta64[us]").to_numpy(), missing, "date"
    if code == "M" or held in _DATE_TYPES:
        dates = pd.DatetimeIndex(column).tz_localize(None)
        return dates.to_numpy(), missing, "date"
    codes, found = pd.factorize(column)
    texts = pd.Index([str(plain_level(level)) for level in found.tolist()], dtype=object)
    numbers = np.asarray(pd.to_numeric(texts, errors="coerce"), float)
    # A code such as "007" is a label, although it parses.
    if not (keep_text or np.isnan(numbers).any() or any(map(_LEADING_ZERO.fullmatch, texts))):
        return np.append(texts.to_numpy().astype(float), np.nan)[codes], missing, "number"
    levels = sorted(set(texts), key=alphabetical)
    ranks = pd.Index(levels, dtype=object).get_indexer(texts)
    return pd.Categorical.from_codes(np.append(ranks, -1)[codes], levels), missing, "text"


def _convert(column: pd.Series, missing: Array, like: ColumnType) -> Any:
    if like.kind in ("text", "category"):
        codes, found = pd.factorize(column.mask(missing) if missing.any() else column)
        by_text = {str(level): level for level in like.levels}
        levels = [by_text.get(str(level), level) for level in map(plain_level, found.tolist())]
        position = {level: i for i, level in enumerate(dict.fromkeys([*like.levels, *levels]))}
        codes = np.array([*(position[level] for level in levels), -1])[codes]
        if like.ordered and (unseen := list(position)[len(like.levels) :]):
            rows = column.index[codes >= len(like.levels)]
            raise unseen_levels(str(column.name), unseen, like.levels, rows)
        return pd.Categorical.from_codes(codes, list(position), like.ordered)
    values = column.astype(object) if is_categorical(column) else column
    if like.kind == "date" and values.dtype.kind == "f":  # 1.0.0 read Stata's years as dates
        converted = pd.Series(year_starts(values.to_numpy()), values.index)
    elif like.kind == "date":
        converted = pd.to_datetime(values.astype(str), format="ISO8601", errors="coerce")
    else:
        converted = pd.to_numeric(values, errors="coerce").astype(float)
    if like.kind == "bool" and values.dtype.kind == "O":  # one stray word makes all of them text
        truths = values.astype(str).str.lower().map({"true": 1.0, "false": 0.0})
        converted = converted.where(converted.notna(), truths.to_numpy())
    odd = converted.isna() | (like.kind == "number" and values.dtype.kind in "mM")
    odd = ~converted.isin([0, 1]) if like.kind == "bool" else odd
    if (odd := odd.to_numpy() & ~missing).any():
        held = {"number": "numbers", "bool": "True and False", "date": "dates"}[like.kind]
        raise RowsError(
            f"Column '{column.name}' held {held} when the fit was made, but here it has "
            f"{listing(values[odd].unique())}, in {first_rows(column.index, odd)}. Correct them, "
            "or mark them as missing.",
            WRONG_TYPE,
            column.index[odd],
            (str(column.name),),
        )
    return (converted == 1 if like.kind == "bool" else converted).to_numpy()


def is_categorical(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)


def plain_values(value: Any) -> Any:
    """A Categorical column as its values, on which arithmetic and `.map` behave as expected."""
    return (
        value.astype(value.cat.categories.infer_objects().dtype) if is_categorical(value) else value
    )


def numeric_share(column: pd.Series) -> float:
    """The share of a text column's rows that a reader would take for numbers."""
    counts = column.value_counts()
    looks_numeric = [bool(_LOOKS_NUMERIC.fullmatch(str(text))) for text in counts.index]
    return float(counts.to_numpy()[looks_numeric].sum() / max(1, len(column)))


def odd_texts(column: pd.Series) -> str:
    texts = pd.Series(np.asarray(column.dropna().unique(), object))
    odd = texts[pd.to_numeric(texts, errors="coerce").isna()]
    codes = [text for text in texts if _LEADING_ZERO.fullmatch(str(text))]
    return listing(odd if len(odd) else codes or texts)


def not_numbers(column: pd.Series) -> str:
    name = "it" if column.name is None else f"column '{column.name}'"
    return f"{name} holds text where numbers are needed: {odd_texts(column)}."


def alphabetical(level: Any) -> tuple[Any, ...]:
    """R's order in an English locale, where "no" comes before "Yes"."""
    return (1, level.casefold(), level.swapcase()) if isinstance(level, str) else (0, level)
