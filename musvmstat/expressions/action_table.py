"""A table of actions as users write it, and its payoffs as they see them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.core.ladder import by_outcome, climb
from musvmstat.core.limits import MAX_ACTIONS
from musvmstat.core.numerals import counted

_EXAMPLE = '{"reject": (0, 0), "approve": ("-0.3 * amount", "0.1 * amount")}'


def cell_names(actions: Sequence[str]) -> list[str]:
    """What to call each column of a payoff table, which starts with the last action."""
    return [
        f"the payoff of {action!r} under the {outcome} outcome"
        for action in reversed(actions)
        for outcome in ("positive", "negative")
    ]


def cells(table: Any) -> list[Any]:
    """The user's payoffs, in the order of `cell_names`."""
    if not isinstance(table, Mapping):
        raise InputError(
            f"The table must be a dict of actions, such as {_EXAMPLE}; got {table!r:.60}."
        )
    if len(table) < 2:
        raise InputError(
            f"The table has {counted(len(table), 'action')}, but a decision needs at least two. "
            f"Doing nothing is an action too, as in {_EXAMPLE}."
        )
    if len(table) > MAX_ACTIONS:
        raise InputError(f"The table has {len(table):,} actions; the limit is {MAX_ACTIONS}.")
    for action, pair in table.items():
        if not isinstance(action, str) or not action.strip():
            raise InputError(f"An action's name must be text, not blank; got {action!r:.60}.")
        is_row = isinstance(pair, np.ndarray) and pair.ndim == 1
        if not (is_row or isinstance(pair, tuple | list)) or len(pair) != 2:
            raise InputError(
                f"The action {action!r} needs a pair of payoffs: when the outcome is negative, and "
                f"when it is positive. Got {pair!r:.60}."
            )
    return [payoff for pair in table.values() for payoff in pair][::-1]


def matching_columns(actions: Sequence[str], wanted: Sequence[str]) -> Array:
    """The columns that put a payoff table in the order of a fit's actions. Two go by sign."""
    if max(len(actions), len(wanted)) <= 2:
        return np.arange(4)
    if set(actions) != set(wanted):
        raise InputError(
            f"This utility has the actions {list(actions or ('-1', '+1'))}, but the rule chooses "
            f"among {list(wanted or ('-1', '+1'))}. Give payoffs for the same actions."
        )
    columns = {name: column for column, name in enumerate(cell_names(actions))}
    return np.array([columns[name] for name in cell_names(wanted)])


def with_ranges(payoffs: Array, actions: Sequence[str]) -> pd.DataFrame:
    """For each action its two payoffs, and the probabilities between which it is best."""
    ladder, rows = climb(payoffs), np.arange(len(payoffs))
    ends = np.pad(ladder.cutoffs, [(0, 0), (1, 1)], constant_values=(0, np.inf))
    start, stop = np.full((2, *ladder.actions.shape), np.nan)
    for k, action in enumerate(ladder.actions.T):
        reached = np.isfinite(ends[:, k])
        place = rows[reached], action[reached]
        start[place], stop[place] = ends[reached, k], ends[reached, k + 1].clip(max=1)
    values = np.stack([*by_outcome(payoffs), start, stop], axis=2)
    columns = pd.MultiIndex.from_product([actions, ["negative", "positive", "from", "to"]])
    return pd.DataFrame(values.reshape(len(payoffs), len(columns)), columns=columns)
