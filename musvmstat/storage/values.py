"""How the values of Python, NumPy and pandas break into simpler ones, and are put together again.

This table is part of the file format: a tag and its parts never change their meaning.
"""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, take
from pandas.api.types import pandas_dtype

from musvmstat.core.arrays import Array


@dataclass(frozen=True)
class Kind:
    type: type
    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]


def _values(labelled: pd.Series | pd.Index) -> Array | ExtensionArray:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _series(values: Any, index: pd.Index | None = None, name: Any = None) -> pd.Series:
    # Without the dtype, pandas would infer another for a column of objects.
    return pd.Series(values, index, values.dtype, name)


def _frame_parts(frame: pd.DataFrame) -> tuple[Any, ...]:
    return frame.index, frame.columns, *(_values(column) for _, column in frame.items())


def _frame(index: pd.Index, names: pd.Index, *columns: Any) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
    return frame.set_axis(index).set_axis(names, axis=1)


def _objects(shape: tuple[int, ...], items: tuple[Any, ...]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _extension_parts(values: ExtensionArray) -> tuple[Any, ...]:
    codes, distinct = values.factorize()
    name = str(values.dtype)
    try:
        pandas_dtype(name)
    except (TypeError, NotImplementedError):  # Arrow's decimals, say, cannot be made by name
        name = "object"
    return name, tuple(distinct.astype(object)), codes


def _extension(dtype: str, distinct: tuple[Any, ...], codes: Array) -> Any:
    return take(_values(pd.Series(distinct, dtype=dtype)), codes, allow_fill=True)


def _as_text(kind: type, build: Callable[[str], Any]) -> Kind:
    return Kind(kind, lambda value: (str(value),), build)


# The first kind that matches is used, so a subclass stands before its base.
KINDS = {
    "scalar": Kind(
        np.generic,
        lambda x: (x.dtype.str, x.tobytes().hex()),
        lambda dtype, digits: np.frombuffer(bytes.fromhex(digits), dtype)[0],
    ),
    "float": _as_text(float, float),
    "list": Kind(list, tuple, lambda *items: list(items)),
    "dict": Kind(dict, lambda x: tuple(x.items()), lambda *items: dict(items)),
    "objects": Kind(np.ndarray, lambda x: (x.shape, tuple(x.flat)), _objects),
    "frame": Kind(pd.DataFrame, _frame_parts, _frame),
    "series": Kind(pd.Series, lambda x: (_values(x), x.index, x.name), _series),
    "range_index": Kind(
        pd.RangeIndex,
        lambda x: (x.start, x.stop, x.step, x.name),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multi_index": Kind(
        pd.MultiIndex,
        lambda x: (tuple(x.levels), tuple(x.codes), tuple(x.names)),
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": Kind(
        pd.Index,
        lambda x: (_values(x), x.name),
        lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    ),
    "categorical": Kind(
        pd.Categorical, lambda x: (x.codes, x.categories, x.ordered), pd.Categorical.from_codes
    ),
    "extension": Kind(ExtensionArray, _extension_parts, _extension),
    "na": Kind(type(pd.NA), lambda _: (), lambda: pd.NA),
    "nat": Kind(type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "timestamp": _as_text(pd.Timestamp, pd.Timestamp),
    "timedelta": _as_text(datetime.timedelta, pd.Timedelta),
    "period": Kind(
        pd.Period,
        lambda x: (x.ordinal, x.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": Kind(pd.Interval, lambda x: (x.left, x.right, x.closed), pd.Interval),
    "datetime": _as_text(datetime.datetime, datetime.datetime.fromisoformat),
    "date": _as_text(datetime.date, datetime.date.fromisoformat),
    "time": _as_text(datetime.time, datetime.time.fromisoformat),
    "decimal": _as_text(Decimal, Decimal),
    "uuid": _as_text(UUID, UUID),
    "bytes": Kind(bytes, lambda x: (x.hex(),), bytes.fromhex),
}
