"""The user's own folds: from labels or an object with `split` to roles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.inputs.rows import Rows
from musvmstat.learners.splits import TEST, TRAIN, check_split_count, pairs, roles_from_labels


def own_folds(cv: Any, rows: Rows, horizon: int) -> tuple[Array, tuple[Any, ...]]:
    """The complete rows' roles, and the folds' labels if they have any."""
    names: tuple[Any, ...] = ()
    if hasattr(cv, "split") and not isinstance(cv, str | pd.Series):
        roles = _from_splitter(cv, rows)
    else:
        codes, names = _from_labels(cv, rows)
        roles = roles_from_labels(codes)
    for number, (train, test) in enumerate(pairs(roles), start=1):
        if len(train) and len(test):
            _check_no_leak(rows, train, test, horizon, names[number - 1] if names else number)
    return roles, names


def _from_labels(cv: Any, rows: Rows) -> tuple[Array, tuple[Any, ...]]:
    is_sequence = isinstance(cv, list | tuple | np.ndarray | pd.Series | pd.Index | pd.Categorical)
    if not is_sequence or len(cv) != len(rows.index) or np.ndim(cv) != 1:
        found = f"{len(cv):,} entries" if is_sequence else f"{cv!r:.60}"
        raise InputError(
            f"cv must be a number of folds, a fold label for each of the {len(rows.index):,} rows, "
            f"or an object with a split method; got {found}."
        )
    if isinstance(cv, pd.Series) and not cv.index.equals(rows.index):
        raise InputError(
            "The fold labels have another index than the data. Align them with "
            "labels.loc[data.index], or pass labels.to_numpy() to match them by position."
        )
    codes, names = pd.factorize(pd.Series(cv)[rows.complete], sort=True)
    if (codes < 0).any():
        raise InputError(f"cv has no fold label for row {rows.frame.index[codes.argmin()]}.")
    if len(names) < 2:
        raise InputError("cv must have at least two different fold labels.")
    return codes, tuple(name if isinstance(name, int | float) else str(name) for name in names)


def _from_splitter(cv: Any, rows: Rows) -> Array:
    columns: list[Array] = []
    for train, test in _splits(cv, rows):
        check_split_count(len(rows), len(columns) + 1)
        role = np.zeros(len(rows), dtype=np.int8)
        try:
            role[test] = TEST
            overlaps = role[train].any()
            role[train] = TRAIN
        except IndexError:
            raise InputError(
                f"cv.split must give positions among the {len(rows):,} complete rows that it is "
                "passed. For folds that you fixed on all rows, pass their labels as cv."
            ) from None
        if overlaps:
            raise InputError("cv.split gave a split whose training and test rows overlap.")
        columns.append(role)
    if not columns:
        raise InputError("cv.split gave no splits.")
    return np.column_stack(columns)


def _splits(cv: Any, rows: Rows) -> Iterator[tuple[Any, Any]]:
    groups = () if rows.clusters is None else (rows.clusters,)
    try:
        yield from cv.split(rows.frame, rows.y, *groups)
    except (ValueError, TypeError) as error:
        hint = " Its groups come from cluster=." if "groups" in str(error) else ""
        raise InputError(f"cv.split failed: {str(error).rstrip('.')}.{hint}") from error


def _check_no_leak(rows: Rows, train: Array, test: Array, horizon: int, fold: Any) -> None:
    if rows.periods is not None:
        if rows.periods[train].max() > rows.periods[test].min() - horizon:
            raise InputError(
                f"With time=, fold {fold} of cv would train on outcomes that are not known when "
                "its rows are decided. Give cv a number of folds, which then look only backward."
            )
    elif rows.clusters is not None and np.isin(rows.clusters[test], rows.clusters[train]).any():
        raise InputError(
            f"Fold {fold} of cv puts rows of one cluster on both sides of the split. Give cv a "
            "number of folds, or labels that are the same within a cluster."
        )
