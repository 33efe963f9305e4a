"""A factor's values as codes, matched by label whatever dtype they came in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.columns import (
    alphabetical,
    is_categorical,
    listing,
    plain_level,
    unseen_levels,
)


def as_categorical(values: pd.Series) -> pd.Categorical:
    """Any values as a factor with plain, sorted levels."""
    if is_categorical(values):
        codes, found = values.cat.codes.to_numpy(), values.cat.categories
    else:
        codes, found = pd.factorize(values)
    if (codes < 0).any() or (values.dtype.kind == "f" and np.isinf(found).any()):
        raise InputError(f"{values.name or 'A factor'} is infinite or undefined in some rows.")
    found = [plain_level(level) for level in found.tolist()]
    levels = list(dict.fromkeys(found))
    levels = pd.Index(
        levels if is_categorical(values) else sorted(levels, key=alphabetical), object
    )
    return pd.Categorical.from_codes(levels.get_indexer(pd.Index(found, object))[codes], levels)


def used_levels(values: pd.Categorical) -> list[Any]:
    counts = np.bincount(values.codes, minlength=len(values.categories))
    return values.categories[counts > 0].tolist()


def find_level(wanted: Any, levels: Sequence[Any], default: Any = None) -> Any:
    """The level that `wanted` names: 1, 1.0, True and "1" all name the level 1."""
    wanted = plain_level(wanted)
    same = [level for level in levels if level == wanted]
    return next(iter(same or [level for level in levels if str(level) == str(wanted)]), default)


def level_codes(values: pd.Series, levels: Sequence[Any], name: str) -> Array:
    """Each value's position in `levels`."""
    codes, unseen = _match(values, levels)
    if unseen:
        raise unseen_levels(name, unseen, levels)
    return codes


def region_codes(values: pd.Series, levels: Sequence[Any]) -> Array:
    """The same, but regions cover every new point: an unseen level gets `len(levels)`."""
    codes, unseen = _match(values, levels)
    if unseen:
        warn(
            f"'{values.name}' has levels that the fit has no region for: {listing(unseen)}. "
            "Those rows get the fallback rule."
        )
    return codes


def _match(values: pd.Series, levels: Sequence[Any]) -> tuple[Array, list[Any]]:
    factor, position = as_categorical(values), {level: i for i, level in enumerate(levels)}
    codes = np.array([position.get(level, len(levels)) for level in factor.categories], int)
    return codes[factor.codes], [level for level in used_levels(factor) if level not in position]
