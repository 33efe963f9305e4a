"""Values that some rows lack, and the few functions that can give such a row a value.

Every other function is applied to the rows that have all its arguments, and the other rows stay
missing. So `z > 0` is never False for want of z, and `mean(z)` is that of the known values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.expressions.columns import is_categorical, plain_values
from musvmstat.expressions.vocabulary import choose, is_rows, number, single, truth


@dataclass(frozen=True)
class Partial:
    values: Any  # of the known rows alone; may be None if there are none
    known: Array


def column_value(column: Any, name: str) -> pd.Series | Partial:
    """A prepared frame's column, from its array."""
    if isinstance(column, pd.Categorical):
        missing = column.codes < 0
    else:
        missing = np.asarray(pd.isna(column))
    if isinstance(column, pd.arrays.BooleanArray):
        column = column.to_numpy(bool, na_value=False)
    if not missing.any():
        return pd.Series(column, name=name, copy=False)
    return Partial(pd.Series(column[~missing], name=name, copy=False), ~missing)


def known_rows(value: Any) -> Any:
    """A mask, or one truth value for all rows. The constant NA is known in none."""
    if isinstance(value, Partial):
        return value.known
    if isinstance(value, tuple):
        return reduce(np.logical_and, map(known_rows, value), np.True_)
    return np.bool_(not (isinstance(value, float) and np.isnan(value)))


def is_partial(value: Any) -> bool:
    return isinstance(value, Partial) or (isinstance(value, tuple) and any(map(is_partial, value)))


def on_rows(value: Any, rows: Array) -> Any:
    """The value on some rows, all of which it knows."""
    if isinstance(value, tuple):
        return tuple(on_rows(item, rows) for item in value)
    if isinstance(value, Partial):
        value, rows = value.values, rows[value.known]
    return value[rows].reset_index(drop=True) if is_rows(value) else value


def with_gaps(value: Any) -> Any:
    """The value on all rows, with pandas' own missing values."""
    if isinstance(value, tuple):
        return tuple(map(with_gaps, value))
    if not isinstance(value, Partial):
        return value
    values = pd.Series(dtype=float) if value.values is None else value.values
    return values.set_axis(np.flatnonzero(value.known)).reindex(range(len(value.known)))


def restricted(values: Any, known: Any) -> Any:
    """Values for all rows, of which only the known ones count."""
    if np.ndim(known) == 0:
        return values if known else np.nan
    if not is_rows(values):
        values = pd.Series(np.broadcast_to(values, known.shape))
    return values if known.all() else Partial(on_rows(values, known), known)


def _padded(value: Any, default: Any) -> Any:
    """The value on all rows, with any value of its type where it is not known."""
    if not known_rows(value).any():
        return default
    if not isinstance(value, Partial):
        return value
    nearest = np.maximum(np.cumsum(value.known) - 1, 0)
    return value.values.iloc[nearest].reset_index(drop=True)


def is_missing(x: Any) -> Any:
    values = _padded(single(x), 0.0)
    undefined = np.asarray(pd.isna(values))
    return ~known_rows(x) | (undefined.any(axis=1) if undefined.ndim > 1 else undefined)


def _is_finite(x: Any) -> Any:
    return known_rows(x) & np.isfinite(np.asarray(number(_padded(x, 0.0))))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    chosen = np.asarray(truth(_padded(test, False)))
    known = known_rows(test) & np.where(chosen, known_rows(yes), known_rows(no))
    yes = _padded(yes, _padded(no, 0.0))
    values = choose(pd.Series(chosen) if chosen.ndim else bool(chosen), yes, _padded(no, yes))
    return restricted(
        values, np.broadcast_to(known, np.broadcast_shapes(known.shape, values.shape))
    )


def _select(tests: tuple[Any, ...], values: tuple[Any, ...], default: Any = 0) -> Any:
    for test, value in reversed(list(zip(tests, values, strict=True))):
        default = _ifelse(test, value, default)
    return default


def _fill(x: Any, value: Any) -> Any:
    column = x.values if isinstance(x, Partial) else x
    if is_categorical(column) and isinstance(value, str):  # the levels keep their order
        levels = list(dict.fromkeys([*column.cat.categories, value]))
        return with_gaps(x).cat.set_categories(levels).fillna(value)
    absent = is_missing(x)
    return _ifelse(pd.Series(absent) if absent.ndim else bool(absent), value, x)


def _nan_to_num(x: Any, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    return np.nan_to_num(np.asarray(number(_fill(x, nan))), posinf=posinf, neginf=neginf)


def logic(symbol: str, sides: list[Any]) -> Any:
    """R's `&` and `|`: one side can settle the answer although another is missing."""
    settling, settled, known = symbol == "|", np.False_, np.True_
    for side in sides:
        settled = settled | (known_rows(side) & (np.asarray(truth(_padded(side, 0))) == settling))
        known = known & known_rows(side)
    return restricted(settled == settling, settled | known)


def plain_with_gaps(value: Any) -> Any:
    """An argument for the user's own function."""
    if isinstance(value, tuple):
        return tuple(map(plain_with_gaps, value))
    if isinstance(value, Partial):
        return with_gaps(Partial(plain_values(value.values), value.known))
    return value


def _spellings(names: str, function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), function)


TESTS = {
    **_spellings("is.na is.nan isna isnull isnan np.isnan pd.isna pd.isnull", is_missing),
    **_spellings("notna notnull pd.notna pd.notnull", lambda x: ~is_missing(x)),
    **_spellings("is.finite np.isfinite", _is_finite),
}
FILLS = {
    **_spellings("fillna replace_na", _fill),
    **_spellings("coalesce combine_first", lambda *values: reduce(_fill, values)),
    "np.nan_to_num": _nan_to_num,
}
MISSING_VALUE_FUNCTIONS = TESTS | FILLS
CHOICES = {**_spellings("ifelse if_else where np.where", _ifelse), "np.select": _select}
