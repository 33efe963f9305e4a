"""Checks of the numbers that users hand to bounds and intervals."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from musvmstat.core.errors import InputError

# A declared supremum and the sample's own may be one number, rounded in two ways.
_ROUNDING = 1e-9


class Pair(NamedTuple):
    positive: float
    negative: float


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value))


def is_two_numbers(value: Any) -> bool:
    return np.iterable(value) and len(parts := list(value)) == 2 and all(map(is_number, parts))


def probability(name: str, value: Any, example: float) -> float:
    if not (is_number(value) and 0 < value < 1):
        raise InputError(f"{name} must be between 0 and 1, such as {example}; got {value!r:.60}.")
    return float(value)


def pair(name: str, value: Any) -> Pair:
    """One positive number for both classes, or a (positive, negative) pair."""
    both = (value, value) if is_number(value) else value
    if not (is_two_numbers(both) and min(both) > 0):
        raise InputError(
            f"{name} must be a finite number above 0, or a (positive, negative) pair of them; "
            f"got {value!r:.60}."
        )
    return Pair(*map(float, both))


def check_supremum(name: str, declared: float, seen: float, what: str) -> None:
    if seen > declared * (1 + _ROUNDING):
        raise InputError(
            f"{name} is {declared:.10g}, but {what} reaches {seen:.10g} in the data. It must hold "
            "for every row that could occur: raise it, or leave it out."
        )


def check_psi_max(declared: Pair, seen: Pair) -> None:
    check_supremum("psi_max", declared.positive, seen.positive, "the loss from a wrong -1")
    check_supremum("psi_max", declared.negative, seen.negative, "the loss from a wrong +1")
