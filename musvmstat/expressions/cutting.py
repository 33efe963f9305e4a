"""R's cut(): numbers as a factor of intervals."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.limits import MAX_FEATURES
from musvmstat.expressions.faults import OUT_OF_RANGE, PositionsError, listing


def cut_at(
    x: pd.Series, breaks: Any, labels: Any = None, right: bool = True, include_lowest: bool = False
) -> pd.Series:
    """Intervals between breaks that the user gave."""
    if np.ndim(breaks) == 0:
        raise InputError("give a whole number of intervals, or breaks such as c(0, 30, 50, Inf).")
    if x.dtype.kind == "M" and isinstance(breaks[0], int | float):
        raise InputError("a date is used as a number. Take its .dt.year first.")
    names = labels and list(labels)
    bins = pd.cut(x, list(breaks), labels=names, right=right, include_lowest=include_lowest)
    if include_lowest and not right:  # R then closes the last interval
        bins = bins.mask(x == breaks[-1], len(breaks) - 2 if labels is False else _last(bins))
    if (outside := bins.isna()).any():
        message = f"{listing(x[outside].unique())} lie outside the breaks."
        raise PositionsError(message, OUT_OF_RANGE, outside)
    return bins + 1.0 if labels is False else bins.cat.rename_categories(str)


def even_breaks(x: pd.Series, count: Any) -> Array:
    """`count` intervals of equal length, whose ends lie a thousandth of the range beyond x's."""
    if not (2 <= count <= MAX_FEATURES and count % 1 == 0):
        raise InputError(f"the number of intervals must be from 2 to {MAX_FEATURES:,}.")
    low, high = float(x.min()), float(x.max())
    margin = (high - low or abs(low) or 1) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, int(count) + 1)
    return np.array([low - margin, *np.linspace(low, high, int(count) + 1)[1:-1], high + margin])


def cut_open(
    x: pd.Series, breaks: Any, labels: Any = None, right: bool = True, include_lowest: bool = False
) -> pd.Series:
    """Intervals between breaks learnt from the rows. The outer two take any value beyond them."""
    breaks = np.unique(np.asarray(breaks, float))
    breaks = breaks if len(breaks) > 1 else np.repeat(breaks, 2)
    if (undefined := x.isna()).any():
        raise PositionsError("its first argument is undefined.", OUT_OF_RANGE, undefined)
    codes = np.searchsorted(breaks[1:-1], x, side="left" if right else "right")
    if labels is False:
        return pd.Series(codes + 1.0)
    names = list(map(str, labels)) if labels else _interval_names(breaks, right, include_lowest)
    if len(names) != len(breaks) - 1:
        raise InputError(f"it has {len(names)} labels for {len(breaks) - 1} intervals.")
    return pd.Series(pd.Categorical.from_codes(codes, names, ordered=True))


def _interval_names(breaks: Array, right: bool, include_lowest: bool) -> list[str]:
    """As in R, with three digits, or as many more as tell the breaks apart."""
    for digits in range(3, 18):
        if len(set(ends := [f"{end:.{digits}g}" for end in breaks])) == len(set(breaks)):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest:
        closed = 0 if right else -1
        names[closed] = f"[{names[closed][1:-1]}]"
    return names


def _last(bins: pd.Series) -> Any:
    return bins.cat.categories[-1]
