"""scikit-learn's X and y, as named columns and two classes."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    column_or_1d,
)

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.expressions.faults import first_rows, listing
from musvmstat.inputs.frames import as_frame


def named_frame(X: Any, names: Any) -> pd.DataFrame:
    """X as a frame, whose columns keep their names if they have any, or else get `names`."""
    if hasattr(X, "columns"):
        if all(isinstance(name, str) for name in X.columns):
            return as_frame(X)
        frame = pd.DataFrame(X)
    else:
        frame = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False)).infer_objects()
    numbered = [f"x{j}" for j in range(frame.shape[1])]
    return frame.set_axis(numbered if names is None else names, axis="columns")


def checked_outcome(y: Any) -> Array:
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    outcome = column_or_1d(y, warn=True)
    if pd.isna(outcome).any():
        raise InputError("y has missing values (NaN). Leave those rows out.")
    assert_all_finite(outcome, input_name="y")
    check_classification_targets(outcome)
    return outcome


def two_classes(labels: Array) -> Array:
    classes = np.unique(labels)
    if len(classes) != 2:
        raise InputError(
            f"Only binary classification is supported, but y has {len(classes):,} class(es): "
            f"{listing(classes.tolist())}."
        )
    return classes


def positive_class(classes: Array, positive: Any) -> Any:
    chosen = 1 if positive is None else positions([positive], classes, "positive")[0]
    return classes.tolist()[chosen]


def positions(values: Any, known: Any, subject: str) -> Array:
    values, known = np.asarray(values).tolist(), np.asarray(known).tolist()
    position = {label: j for j, label in enumerate(known)}
    try:
        return np.array([position[value] for value in values], dtype=int)
    except KeyError as error:
        raise InputError(f"{subject} {error.args[0]!r} is none of {listing(known)}.") from None


def require_complete(frame: pd.DataFrame, complete: Array, remedy: str) -> None:
    if not complete.all():
        other = f", or set {remedy}" if remedy else ""
        raise InputError(
            f"X has missing values (NaN) in {first_rows(frame.index, ~complete)}. Impute them"
            f"{other}."
        )
