"""What each action pays under each outcome."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.core.sample import cutoff, losses
from musvmstat.expressions.binding import Expression, bind, capture
from musvmstat.expressions.columns import first_rows, to_frame
from musvmstat.expressions.evaluate import Evaluator, check_row_by_row
from musvmstat.expressions.payoff_function import CELLS, call_utility, columns_used
from musvmstat.expressions.scope import Captured, Scope, merge
from musvmstat.expressions.syntax import parse
from musvmstat.expressions.table import Table

PAYOFF_NAMES = ("true_positive", "false_positive", "false_negative", "true_negative")
_ARGUMENTS = {"payoffs": PAYOFF_NAMES, "losses": PAYOFF_NAMES[1:3], "cutoff": ("c", "b")}

Payoff = float | str
PayoffFunction = Callable[[int, int, pd.DataFrame], Any]


@dataclass(frozen=True)
class Payoffs:
    """A utility's arguments, and the way from them to the n x 4 table U(a, y, x)."""

    form: str  # a key of _ARGUMENTS, or "function"
    parts: tuple[Expression, ...] = ()
    function: UserFunction | None = None
    function_reads: tuple[str, ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        names = [name for part in self.parts for name in part.reads]
        return tuple(dict.fromkeys([*names, *self.function_reads]))

    def bind(self, data: pd.DataFrame, functions: Any = None) -> "Payoffs":
        """Settle which names are columns of `data`. `functions` supplies names still unknown."""
        if self.function is not None:
            return replace(self, function_reads=columns_used(self.function, data))
        parts = []
        for part in self.parts:
            own = part.captured
            given = Scope().with_functions(functions).variables
            unknown = {n: v for n, v in given.items() if n not in own.constants | own.functions}
            parts.append(bind(part.text, data.columns, Scope(unknown, own)))
        return replace(self, parts=tuple(parts))

    def evaluate(self, evaluator: Evaluator) -> Array:
        if self.function is not None:
            return self._call(self.function, evaluator)
        values = [evaluator.numbers(part.tree) for part in self.parts]
        if self.form == "payoffs":
            return np.column_stack(values)
        if self.form == "losses":
            right = np.zeros(len(evaluator.frame))
            return np.column_stack([right, right - values[0], right - values[1], right])
        c, b = values
        if (negative := b < 0).any():
            rows = first_rows(evaluator.frame.index, negative)
            raise InputError(f"b = {self.parts[1].text} is negative in {rows}; it is a stake.")
        return np.column_stack([b * ((y + 1) / 2 - c) * a / 2 for a, y in CELLS])

    def _call(self, function: UserFunction, evaluator: Evaluator) -> Array:
        frame = evaluator.frame[list(self.function_reads)]
        table = call_utility(function, frame)
        name = f"The utility function {function.name}"
        if evaluator.audit:
            check_row_by_row(lambda rows: call_utility(function, frame.iloc[rows]), table, name)
        evaluator.check_finite(name, table)
        return table


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Utility:
    """The payoff U(a, y, x) of action a when the outcome is y and the covariates are x.

    A payoff is a number or an expression in the data's columns; other names are taken from where
    the `Utility` is built. "Positive" is the action +1, and "true" means that it matched the
    outcome. A cost is a negative payoff. `actions` names -1 and +1 in output.

    >>> profit = Utility(true_positive="0.1 * amount", false_positive="-0.3 * amount")
    >>> profit.table({"amount": [100, 200]})[["true_positive", "false_positive", "b", "c"]]
       true_positive  false_positive     b     c
    0           10.0           -30.0  40.0  0.75
    1           20.0           -60.0  80.0  0.75
    """

    actions: tuple[str, str] | None
    _payoffs: Payoffs

    def __init__(
        self,
        *,
        true_positive: Payoff = 0,
        false_positive: Payoff = 0,
        false_negative: Payoff = 0,
        true_negative: Payoff = 0,
        actions: Sequence[str] | None = None,
    ) -> None:
        given = (true_positive, false_positive, false_negative, true_negative)
        vars(self).update(vars(_build(_written("payoffs", *given), actions)))

    @classmethod
    def from_losses(
        cls, *, false_positive: Payoff, false_negative: Payoff, actions: Sequence[str] | None = None
    ) -> "Utility":
        """The loss from each kind of mistake, as a positive number. A right action pays 0.

        >>> Utility.from_losses(false_positive=3, false_negative=1).table({"x": [0]})["c"].item()
        0.75
        """
        return _build(_written("losses", false_positive, false_negative), actions)

    @classmethod
    def from_cutoff(
        cls, c: Payoff, b: Payoff = 1, *, actions: Sequence[str] | None = None
    ) -> "Utility":
        """Take action +1 where P(y = 1 | x) exceeds `c`; `b` is what is at stake.

        This is U = b [(y + 1)/2 - c] a/2, the normalisation of Sun's section 6.1.

        >>> Utility.from_cutoff("0.5 + 0.1 * x", b=20).table({"x": [1]})[["b", "c"]]
              b    c
        0  20.0  0.6
        """
        return _build(_written("cutoff", c, b), actions)

    @classmethod
    def from_function(cls, U: PayoffFunction, *, actions: Sequence[str] | None = None) -> "Utility":
        """A function U(a, y, data): a and y are +1 or -1, and it returns a payoff for each row.

        >>> def U(a, y, data):
        ...     return (a == 1) * data["amount"] * (0.1 if y == 1 else -0.3)
        >>> Utility.from_function(U).table({"amount": [100]})["c"].item()
        0.75
        """
        if not callable(U):
            raise InputError(f"U must be a function U(a, y, data), not {type(U).__name__}.")
        name = getattr(U, "__name__", "")
        source = UserFunction(name if name.isidentifier() else "utility", U)
        return _build(Payoffs("function", function=source), actions)

    def table(self, data: Any) -> pd.DataFrame:
        """Each row's four payoffs, its two losses, their sum b and the cutoff c.

        Where one action is at least as good under both outcomes, c is 0 (take +1) or 1 (take -1).
        A row with a missing input is missing.

        >>> Utility(true_positive="x", false_positive=-1).table({"x": [3]}).iloc[0]
        true_positive          3.00
        false_positive        -1.00
        false_negative         0.00
        true_negative          0.00
        loss_false_positive    1.00
        loss_false_negative    3.00
        b                      4.00
        c                      0.25
        Name: 0, dtype: float64
        """
        frame = to_frame(data)
        payoffs, columns = self._payoffs.bind(frame), Table(frame)
        for shift in (shift for part in payoffs.parts for shift in part.shifts):
            if shift.value in payoffs.reads and shift.value not in frame.columns:
                raise InputError(
                    f"{shift.text} needs the rows' order in time, which only a fit with time= "
                    f"knows. To see this table, add the column '{shift.value}' to the data."
                )
        complete = columns.complete(payoffs.reads)
        U = payoffs.evaluate(Evaluator(columns.frame(payoffs.reads, complete)))
        psi_positive, psi_negative = losses(U)
        names = [*PAYOFF_NAMES, "loss_false_positive", "loss_false_negative", "b", "c"]
        table = np.full((len(frame), len(names)), np.nan)
        derived = [psi_negative, psi_positive, psi_positive + psi_negative, cutoff(U)]
        table[complete] = np.column_stack([U, *derived])
        return pd.DataFrame(table, index=frame.index, columns=names)

    def __repr__(self) -> str:
        payoffs = self._payoffs
        if payoffs.function is not None:
            arguments = [payoffs.function.name]
        else:
            arguments = [
                f"{name}={part.text if parse(part.text).kind == 'literal' else repr(part.text)}"
                for name, part in zip(_ARGUMENTS[payoffs.form], payoffs.parts, strict=True)
                if part.text != "0" or payoffs.form != "payoffs"
            ]
        arguments += [f"actions={self.actions!r}"] if self.actions else []
        method = "" if payoffs.form == "payoffs" else f".from_{payoffs.form}"
        return f"Utility{method}({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Utility) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def as_utility(value: Utility | PayoffFunction | None) -> Utility:
    if isinstance(value, Utility):
        return value
    if value is None:
        return _EQUAL_LOSSES
    if callable(value) and value is not Utility:
        return Utility.from_function(value)
    raise InputError(
        f"utility must be a Utility, a function U(a, y, data) or None, not {value!r:.60}. "
        'For example: Utility(true_positive="0.1 * amount", false_positive="-amount").'
    )


def describe(utility: Utility) -> dict[str, str]:
    """The four payoffs as text."""
    payoffs = utility._payoffs
    texts = [part.text for part in payoffs.parts]
    enclosed = [f"({text})" if _needs_brackets(text) else text for text in texts]
    if payoffs.function is not None:
        texts = [f"{payoffs.function.name}({a}, {y}, data)" for a, y in CELLS]
    elif payoffs.form == "losses":
        texts = ["0", *("0" if text == "0" else f"-{text}" for text in enclosed), "0"]
    elif payoffs.form == "cutoff":
        c, stake = enclosed[0], "" if enclosed[1] == "1" else f"{enclosed[1]} * "
        gain, loss = f"{stake}(1 - {c}) / 2", f"{stake}{c} / 2"
        texts = [gain, f"-{loss}", f"-{gain}", loss]
    return dict(zip(PAYOFF_NAMES, texts, strict=True))


def payoffs_of(utility: Utility) -> Payoffs:
    return utility._payoffs


def bound_to(utility: Utility, data: pd.DataFrame, functions: Any = None) -> Utility:
    """The same utility, with its columns settled and nothing captured that it does not use."""
    return _build(utility._payoffs.bind(data, functions), utility.actions)


def _needs_brackets(text: str) -> bool:
    return text.startswith("-") or parse(text).kind in ("chain", "operator")


def _identity(utility: Utility) -> tuple[Any, ...]:
    captured: Captured = merge(part.captured for part in utility._payoffs.parts)
    return repr(utility), repr(captured.constants), captured.functions, utility._payoffs.function


def _written(form: str, *values: Payoff) -> Payoffs:
    scope, parts = Scope.of_caller(), []
    for name, value in zip(_ARGUMENTS[form], values, strict=True):
        if isinstance(value, numbers.Real) and np.isfinite(float(value)):
            value = repr(float(value)).removesuffix(".0")
        if not isinstance(value, str):
            advice = (
                "For a function, use Utility.from_function(U)."
                if callable(value)
                else "For a payoff that varies, put it in the data and give the column's name."
            )
            found = repr(value) if np.ndim(value) == 0 else f"a {type(value).__name__}"
            raise InputError(
                f"{name} must be a finite number or an expression in quotes, not {found}. {advice}"
            )
        try:
            parts.append(capture(value.strip(), scope))
        except InputError as error:
            raise InputError(f"Cannot read {name}. {error}") from None
    return Payoffs(form, tuple(parts))


def _build(payoffs: Payoffs, actions: Sequence[str] | None) -> Utility:
    if actions is not None:
        is_pair = isinstance(actions, tuple | list) and len(actions) == 2
        if not is_pair or not all(isinstance(a, str) for a in actions) or len(set(actions)) < 2:
            raise InputError(
                "actions must be two different names, for -1 and +1, such as "
                f'("reject", "approve"), not {actions!r}.'
            )
    utility = object.__new__(Utility)
    vars(utility).update(actions=actions and tuple(actions), _payoffs=payoffs)
    return utility


_EQUAL_LOSSES = _build(Payoffs("losses", (Expression("1"), Expression("1"))), None)
