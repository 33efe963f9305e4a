"""A utility given as a function U(a, y, data)."""

from contextlib import suppress

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.functions import UserFunction
from musvmstat.expressions.columns import is_categorical
from musvmstat.expressions.evaluate import same_values
from musvmstat.expressions.typed_columns import TypedColumns

# (a, y), in the order of a payoff table's columns.
CELLS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
_PROBE_ROWS = 1_000


def call_utility(source: UserFunction, frame: pd.DataFrame) -> Array:
    """The n x 4 payoff table."""
    table = np.empty((len(frame), len(CELLS)))
    if not len(frame):
        return table
    text = [name for name, c in frame.items() if is_categorical(c) and not c.cat.ordered]
    frame = frame.assign(**{name: np.asarray(frame[name]) for name in text})
    for column, (a, y) in enumerate(CELLS):
        call = f"The utility function {source.name}({a}, {y}, data)"
        try:
            with np.errstate(all="ignore"):
                result = source.function(a, y, frame.copy())
            values = np.asarray(result, float)
        except Exception as error:
            raise InputError(
                f"{call} failed with {type(error).__name__}: {error}. It is called with a and y "
                "each +1 or -1 and the whole frame, and must return a payoff for each row."
            ) from error
        if result is None or values.shape not in ((), (len(frame),)):
            found = "None" if result is None else f"shape {values.shape}"
            raise InputError(
                f"{call} returned {found}; it must return one number, or one for each of the "
                f"{len(frame):,} rows."
            )
        table[:, column] = values
    return table


def columns_used(source: UserFunction, data: pd.DataFrame) -> tuple[str, ...]:
    """The columns without which the function fails or gives other payoffs.

    Taking columns away finds them however they are reached: `data.x`, `.loc`, `.eval`, `.apply`.
    """
    table = TypedColumns(data.iloc[:: len(data) // _PROBE_ROWS + 1])
    for name in dict.fromkeys(data.columns):
        with suppress(InputError):
            table.complete([name])
    probe = pd.DataFrame(table.values, index=table.data.index)
    try:
        expected = call_utility(source, probe)
    except InputError:
        # It may only be unable to take missing values, which it will never be given.
        probe = probe.dropna(axis=1, how="all").dropna()
        if probe.empty:
            raise
        expected = call_utility(source, probe)

    def suffice(names: list[str]) -> bool:
        try:
            return same_values(call_utility(source, probe[names]), expected)
        except InputError:
            return False

    kept = probe.columns.tolist()
    groups = [kept]
    while groups:
        group = groups.pop()
        dropped = set(group)
        if suffice(rest := [name for name in kept if name not in dropped]):
            kept = rest
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return tuple(kept)
