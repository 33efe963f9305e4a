"""Refusing payoffs that cannot be what the user meant (Sun's Assumption 1)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError, warn
from musvmstat.core.ladder import climb
from musvmstat.core.limits import MAX_MAGNITUDE
from musvmstat.core.sample import dominant_action, losses
from musvmstat.expressions.faults import (
    NOT_FINITE,
    PAYOFFS_REVERSED,
    RowsError,
    first_rows,
    listing,
)

_SIGNS = (
    "In Utility() a cost is a negative payoff; Utility.from_losses() takes costs as positive "
    "numbers. Check the signs, and which level of the outcome is +1. In Utility.from_table() a "
    "pair is (negative, positive), and the first of two actions suits the negative outcome."
)


def check_signs(payoffs: Array, index: pd.Index, counted: Array) -> None:
    if not np.abs(payoffs).max(initial=0) < MAX_MAGNITUDE:
        huge = np.abs(payoffs).max(axis=1) >= MAX_MAGNITUDE
        raise RowsError(
            f"A payoff is beyond {MAX_MAGNITUDE:g} in {first_rows(index, huge)}, too large to "
            "compute with. Rescale the payoffs, or correct those rows.",
            NOT_FINITE,
            index[huge],
        )
    psi_positive, psi_negative = losses(payoffs)
    if (backward := (psi_positive < 0) & (psi_negative < 0) & counted).any():
        raise RowsError(
            "The wrong action pays more than the right one under both outcomes in "
            f"{first_rows(index, backward)}, so the signs are probably mixed up. "
            f"{_table(payoffs, index, int(backward.argmax()))}{_SIGNS}",
            PAYOFFS_REVERSED,
            index[backward],
        )


def check_learnable(payoffs: Array, index: pd.Index, counted: Array) -> None:
    if dominant_action(payoffs)[counted].all():
        raise InputError(
            "In every row one action is at least as good under both outcomes, so there is "
            f"nothing to learn. {_table(payoffs, index, int(counted.argmax()))}{_SIGNS}"
        )


def warn_of_idle_actions(payoffs: Array, actions: Sequence[str], counted: Array) -> None:
    used = climb(payoffs[counted]).actions
    for position, action in enumerate(actions):
        if position not in used:
            warn(
                f"The action {action!r} is never best: in every row, whatever the probability of "
                "the outcome, another action pays at least as much. The rule will not choose it "
                "for such rows. Check its payoffs, or leave it out."
            )


def _table(payoffs: Array, index: pd.Index, row: int) -> str:
    cells = [f"{payoff + 0:>12.6g}" for payoff in payoffs[row]]
    actions = ["+1", "-1"] if len(cells) == 4 else range(len(cells) // 2, 0, -1)
    lines = map("  action {:>2}  {}{}\n".format, actions, cells[::2], cells[1::2])
    return (
        f"The payoffs of row {listing(index[row : row + 1])}:\n"
        f"             {'outcome +1':>12}{'outcome -1':>12}\n"
        f"{''.join(lines)}"
    )
