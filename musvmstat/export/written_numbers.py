"""The formula language's functions of numbers, as quantities."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from musvmstat.core.quantities import (
    Quantity,
    greatest,
    known,
    least,
    operation,
    quantity,
    when,
)
from musvmstat.core.written_row import log_odds, logistic, normal_cdf, normal_quantile
from musvmstat.export.operands import is_true, truth_value

_exp, _floor, _abs, _sqrt = (partial(operation, op) for op in ("exp", "floor", "abs", "sqrt"))
_ln = partial(operation, "ln")


def _sign(x: Quantity) -> Quantity:
    return when(x > 0, 1, when(x < 0, -1, x))


def _ceil(x: Quantity) -> Quantity:
    return -_floor(-x)


def _trunc(x: Quantity) -> Quantity:
    return when(x < 0, _ceil(x), _floor(x))


def _round(x: Quantity, digits: Any = None) -> Quantity:
    """Halves go to the even neighbour, as in NumPy and R but not in SQL."""
    places = 0 if digits is None else int(digits.value)
    y = x * 10.0**places if places >= 0 else x / 10.0**-places
    below = _floor(y)
    rest = y - below
    whole = when(rest < 0.5, below, when(rest > 0.5, below + 1, 2 * _floor((below + 1) / 2)))
    return whole / 10.0**places if places >= 0 else whole * 10.0**-places


def _mod(a: Quantity, b: Quantity) -> Quantity:
    rest = operation("fmod", a, b)
    return when(rest * b < 0, rest + b, rest)


def _power(a: Quantity, b: Quantity) -> Quantity:
    return operation("power", when(_floor(b).equals(b) | (a >= 0), a), b)


def _log(x: Quantity, base: Quantity | None = None) -> Quantity:
    return _ln(x) if base is None else _ln(x) / _ln(base)


def _exact_log(base: int, x: Quantity) -> Quantity:
    """Whole at the base's powers, or floor(log10(1000)) would be 2."""
    near = _ln(x) / math.log(base)
    whole = _floor(near + 0.5)
    return when(operation("power", base, whole).equals(x), whole, near)


def _clip(x: Quantity, lower: Quantity | None = None, upper: Quantity | None = None) -> Quantity:
    raised = x if lower is None else greatest(x, lower)
    return raised if upper is None else when(x > upper, upper, when(known(upper), raised))


def _both(*sides: Quantity) -> Quantity:
    return truth_value(is_true(sides[0]) & is_true(sides[1]), *sides)


def _either(*sides: Quantity) -> Quantity:
    return truth_value(is_true(sides[0]) | is_true(sides[1]), *sides)


def negation(x: Quantity) -> Quantity:
    return truth_value(x.equals(0), x)


def at_limit(name: str, value: Quantity, *args: Quantity) -> Quantity:
    """The infinity that a logarithm or a quotient has at zero, as in pmin(a / b, 5)."""
    if name in ("log", "log2", "log10"):
        return when(args[0].equals(0), -math.inf, value)
    if name in ("/", "divide", "true_divide"):
        a, b = args
        return when(b.equals(0), when(a > 0, math.inf, when(a < 0, -math.inf)), value)
    return value


def finite(x: Quantity, limit: float = math.inf) -> Quantity:
    return when(_abs(x) < min(limit, np.finfo(float).max), x)


def spellings(table: dict[str, Any]) -> dict[str, Any]:
    return {name: function for names, function in table.items() for name in names.split()}


# By name, without any "np.".
OF_NUMBERS: dict[str, Callable[..., Quantity]] = spellings(
    {
        "+ add": operator.add,
        "- subtract": operator.sub,
        "* multiply": operator.mul,
        "/ divide true_divide": operator.truediv,
        "^ pow power float_power": _power,
        "% %% mod remainder": _mod,
        "// %/% floor_divide": lambda a, b: _floor((a - _mod(a, b)) / b + 0.5),
        "negative": operator.neg,
        "positive as.numeric float": lambda x: x,
        "reciprocal": lambda x: 1 / x,
        "square": lambda x: x * x,
        "abs absolute fabs": _abs,
        "sign": _sign,
        "heaviside": lambda x, middle: when(x.equals(0), middle, truth_value(x > 0, x)),
        "ceil ceiling": _ceil,
        "trunc as.integer int": _trunc,
        "round rint": _round,
        "clip": _clip,
        "pmin minimum fmin": least,
        "pmax maximum fmax": greatest,
        "& logical_and": _both,
        "| logical_or": _either,
        "! logical_not": negation,
        "logical_xor": lambda a, b: _abs(negation(a) - negation(b)),
        "isinf": lambda x: truth_value(_abs(x) > np.finfo(float).max, x),
        "log": _log,
        "log2": partial(_exact_log, 2),
        "log10": partial(_exact_log, 10),
        "log1p": lambda x: _ln(1 + x),
        "logaddexp": lambda a, b: greatest(a, b) + _ln(1 + _exp(-_abs(a - b))),
        "expm1": lambda x: _exp(x) - 1,
        "exp2": lambda x: _power(quantity(2), x),
        "cbrt": lambda x: _sign(x) * _power(_abs(x), quantity(1 / 3)),
        "hypot": lambda a, b: _sqrt(a * a + b * b),
        "radians deg2rad": lambda x: x * (math.pi / 180),
        "degrees rad2deg": lambda x: x * (180 / math.pi),
        "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
        "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
        "tanh": lambda x: 1 - 2 / (_exp(2 * x) + 1),
        "asinh arcsinh": lambda x: _sign(x) * _ln(_abs(x) + _sqrt(x * x + 1)),
        "acosh arccosh": lambda x: _ln(x + _sqrt(x * x - 1)),
        "atanh arctanh": lambda x: _ln((1 + x) / (1 - x)) / 2,
        "plogis expit": logistic,
        "qlogis": log_odds,
        "pnorm": lambda x: when(known(x), normal_cdf(x)),
        "qnorm": normal_quantile,
        **{
            op: partial(operation, op)
            for op in ("exp", "sqrt", "floor", "fmod", "sin", "cos", "tan")
        },
        **{f"a{op} arc{op}": partial(operation, f"a{op}") for op in ("sin", "cos", "tan", "tan2")},
    }
)
