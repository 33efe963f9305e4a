"""Evaluating an expression on complete rows.

A row's value must not depend on which other rows come with it, or a fold or a single new case
would silently get different features. So whatever is computed across rows (a mean, a spline's
knots) is kept in `state` on first use, and the user's own functions are tested for it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError, warn
from musvmstat.expressions.binding import apply
from musvmstat.expressions.columns import (
    first_rows,
    is_categorical,
    listing,
    plain_level,
    plain_values,
)
from musvmstat.expressions.functions import (
    FUNCTIONS,
    METHODS,
    OPERATORS,
    Learnt,
    is_rows,
    number,
    single,
)
from musvmstat.expressions.scope import thaw
from musvmstat.expressions.syntax import COMPARISON, PRECEDENCE, Node


@dataclass
class Evaluator:
    frame: pd.DataFrame
    state: dict[str, Any] = field(default_factory=dict)
    learning: bool = True  # whether `state` may be added to
    audit: bool = False  # whether to look for mistakes; done once for a fit
    functions: Mapping[str, Any] = field(default_factory=lambda: FUNCTIONS)

    def numbers(self, tree: Node) -> Array:
        """A finite float for each row."""
        value = self.value(tree)
        values = np.asarray(self._guarded(tree, number, value))
        if values.dtype.kind not in "biuf" or values.ndim > 1:
            raise InputError(f"{tree.text} must give one number for each row.")
        values = np.broadcast_to(values.astype(float, copy=False), len(self.frame))
        self.check_finite(tree.text, values)
        return values

    def check_finite(self, label: str, values: Array) -> None:
        if not (finite := np.isfinite(values)).all():
            bad = np.asarray(~finite.reshape(len(values), -1).all(axis=1))
            raise InputError(
                f"{label} is infinite or undefined ({listing(np.unique(values[~finite]))}) in "
                f"{first_rows(self.frame.index, bad)}. Look for a log of zero or less, or a "
                "division by zero; change the expression or leave those rows out."
            )

    def value(self, tree: Node) -> Any:
        with np.errstate(all="ignore"):
            return self._visit(tree)

    def _visit(self, node: Node) -> Any:
        if node.kind == "literal":
            return thaw(node.value)
        if node.kind in ("column", "shift"):
            return pd.Series(self.frame[node.value].values, name=node.value, copy=False)
        return self._guarded(node, self._apply, node, list(map(self._visit, node.args)))

    def _guarded(self, node: Node, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return function(*args)
        except Exception as error:
            ours = isinstance(error, InputError)
            reason = str(error) if ours else f"{type(error).__name__}: {error}"
            if node.kind != "user":  # a wrong argument, reported without our private names
                reason = re.sub(r"^TypeError: [\w.<>]+\(\) ", "it ", reason)
            raise InputError(f"Cannot evaluate {node.text}: {reason}") from (
                None if ours else error
            )

    def _apply(self, node: Node, args: list[Any]) -> Any:
        if node.kind == "chain":
            result = self._chain(node.value, args)
        elif node.kind == "user":
            result = self._user(node, args)
        else:
            tables = {"call": self.functions, "method": METHODS}
            function = tables.get(node.kind, OPERATORS)[node.value or node.kind]
            if isinstance(function, Learnt):
                state = self._remember(node, lambda: apply(function.learn, args, node.keywords))
                result = apply(function.use, [state, *args], node.keywords)
            else:
                result = apply(function, args, node.keywords)
        return self._wrap(result, any(map(_has_rows, args)))

    def _wrap(self, result: Any, from_rows: bool) -> Any:
        if isinstance(result, np.ndarray | np.generic) and result.ndim == 0:
            return result.item()
        if from_rows and isinstance(result, np.ndarray | pd.Categorical):
            result = pd.DataFrame(result) if result.ndim == 2 else pd.Series(result)
        if is_rows(result) and len(result) != len(self.frame):
            raise InputError(f"it gives {len(result):,} values for {len(self.frame):,} rows.")
        return result

    def _remember(self, node: Node, learn: Callable[[], Any]) -> Any:
        if node.text not in self.state:
            if not self.learning:
                raise InputError(
                    "it is computed across rows, which is not possible here. Apply it outside "
                    "lag() and diff(), as in center(lag(x))."
                )
            self.state[node.text] = learn()
        return self.state[node.text]

    def _chain(self, symbols: tuple[str, ...], args: list[Any]) -> Any:
        if PRECEDENCE[symbols[0]] != COMPARISON:
            steps = zip(symbols, args[1:], strict=True)
            return reduce(lambda left, step: OPERATORS[step[0]](left, step[1]), steps, args[0])
        tests = []
        for symbol, left, right in zip(symbols, args, args[1:], strict=False):
            if symbol in ("==", "!=", "in", "not in"):
                self._check_levels(left, right)
                self._check_levels(right, left)
            else:
                self._check_defined(left, right)
            tests.append(OPERATORS[symbol](left, right))
        return reduce(OPERATORS["&"], tests)

    def _check_defined(self, *sides: Any) -> None:
        # A comparison would turn the NaN of log(-1) into False.
        for side in sides:
            if isinstance(side, pd.Series) and (undefined := side.isna().to_numpy()).any():
                raise InputError(f"it is undefined in {first_rows(self.frame.index, undefined)}.")

    def _check_levels(self, column: Any, wanted: Any) -> None:
        """Text never equals a number: female == 1 would be false in every row of a Stata label."""
        if not isinstance(column, pd.Series):
            return
        levels = column.cat.categories if is_categorical(column) else None
        for value in wanted if isinstance(wanted, tuple) else [wanted]:
            if levels is None:
                if isinstance(value, str) and column.dtype.kind in "biuf":
                    raise InputError(f"it compares numbers with the text {value!r}.")
            elif isinstance(value, int | float) and levels.inferred_type == "string":
                raise InputError(
                    f"'{column.name}' holds the labels {listing(levels)}, so it never equals "
                    f"{plain_level(value)}. Compare it with a label, in quotes."
                )
            elif self.audit and isinstance(value, str) and value not in levels:
                warn(f"'{column.name}' is never {value!r}; its values are {listing(levels)}.")

    def _user(self, node: Node, args: list[Any]) -> Any:
        if node.text in self.state:
            return self.state[node.text]

        def call(rows: slice) -> Any:
            given = [_part(arg, rows) for arg in args]
            return apply(node.value.function, given, node.keywords)

        result = call(slice(None))
        if not any(map(_has_rows, args)):
            return result
        if np.ndim(result) == 0 and len(self.frame) > 1:
            return self._remember(node, lambda: np.asarray(single(result)).item())
        if not is_rows(result) and not isinstance(result, pd.Categorical):
            result = np.atleast_1d(result)
        if self.audit and len(result) == len(self.frame):
            check_row_by_row(call, result, f"{node.value.name}()")
        return result.reset_index(drop=True) if is_rows(result) else result


def check_row_by_row(call: Callable[[slice], Any], whole: Any, name: str) -> None:
    """Refuse a function whose value for a row changes with the other rows that it is given."""
    whole, half = np.asarray(whole), len(whole) // 2
    for rows in (slice(half), slice(half, None)) if half > 1 else ():
        if not same_values(np.asarray(call(rows)), whole[rows]):
            raise InputError(
                f"{name} gives a row a value that depends on the other rows, so it would change "
                "in each fold and on new data. Use center(z), standardize(z), mean(z) or "
                "lag(z, k) in an expression, or compute the constant or column beforehand."
            )


def same_values(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        size = np.abs(second[np.isfinite(second)].astype(float)).max(initial=0)
        return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12 * size, equal_nan=True))
    return bool((first.astype(str) == second.astype(str)).all())


def _has_rows(value: Any) -> bool:
    return is_rows(value) or (isinstance(value, tuple) and any(map(is_rows, value)))


def _part(value: Any, rows: slice) -> Any:
    """Some rows of an argument, as a copy that the user's function is free to change."""
    if isinstance(value, tuple):
        return [_part(item, rows) for item in value]
    return plain_values(value.iloc[rows]).reset_index(drop=True).copy() if is_rows(value) else value
