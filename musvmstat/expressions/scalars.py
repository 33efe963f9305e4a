"""An expression's value in one row of plain Python values, for the cases that are simple.

It calls the functions that `Evaluator` calls. A value is a float, a bool, a level, an array for a
basis such as poly(x, 3), or None where it is missing.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.expressions import partial
from musvmstat.expressions.evaluate import Evaluator
from musvmstat.expressions.needs import columns_read, function_name, is_lenient_logic, tests_missing
from musvmstat.expressions.scope import thaw
from musvmstat.expressions.syntax import Node
from musvmstat.expressions.vocabulary import ELEMENTWISE, FUNCTIONS, Statistic

_LENIENT = {*partial.MISSING_VALUE_FUNCTIONS, *partial.CHOICES, "c"}


class Declined(Exception):
    """The case is not simple, and is left to the general path."""


def scalar_value(node: Node, row: Mapping[str, Any], evaluator: Evaluator) -> Any:
    """`evaluator` has one row and the training statistics."""
    if node.kind == "literal":
        return _known(thaw(node.value))
    if node.kind in ("column", "shift"):
        return row[node.value]
    name = function_name(node)
    if isinstance(FUNCTIONS.get(name or ""), Statistic) and node.text in evaluator.state:
        return evaluator.state[node.text]
    args = [scalar_value(arg, row, evaluator) for arg in node.args]
    from_row = [bool(columns_read(arg)) for arg in node.args]
    if name == "I" and len(args) == 1:
        return args[0]
    if name in ("is.na", "isna", "np.isnan") and from_row == [True]:
        return args[0] is None
    if name == "fillna" and len(args) == 2:
        return _checked(args[1] if args[0] is None else args[0])
    own = [arg for arg, is_own in zip(args, from_row, strict=True) if is_own]
    if any(arg is None for arg in own):
        if node.kind == "user" or name in _LENIENT or tests_missing(node) or is_lenient_logic(node):
            raise Declined
        return None
    if node.kind == "chain" and any(map(_has_text, args)):
        return _text_test(node, args)
    if any(type(arg) not in (float, bool) for arg in own):
        raise Declined
    if node.kind == "chain" or name in ELEMENTWISE:
        args = [float(arg) if type(arg) is bool else arg for arg in args]
    else:
        pairs = zip(args, from_row, strict=True)
        args = [pd.Series(np.array([arg])) if is_own else arg for arg, is_own in pairs]
    return _checked(evaluator.applied(node, args))


def _known(constant: Any) -> Any:
    if isinstance(constant, float) and math.isnan(constant):
        raise Declined
    return constant


def _has_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, tuple) and any(map(_has_text, value)))


def _text_test(node: Node, args: list[Any]) -> bool:
    if len(args) == 2 and isinstance(args[0], str):
        if node.value[0] in ("==", "!=") and isinstance(args[1], str):
            return (args[0] == args[1]) == (node.value[0] == "==")
        is_texts = isinstance(args[1], tuple) and all(isinstance(text, str) for text in args[1])
        if node.value[0] in ("in", "not in") and is_texts:
            return (args[0] in args[1]) == (node.value[0] == "in")
    raise Declined


def _checked(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = value.to_numpy()[0]
        if value.dtype.kind != "f" or not np.isfinite(value).all():
            raise Declined
        return value
    if isinstance(value, pd.Series):
        value = value.tolist()[0]
    if type(value) is int:
        return float(value)
    if type(value) not in (float, bool, str, tuple) or (
        type(value) is float and not math.isfinite(value)
    ):
        raise Declined
    return value
