"""Warning of an input that all but determines the outcome, as one recorded afterwards does."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import warn
from musvmstat.core.sample import cutoff
from musvmstat.expressions.columns import is_categorical
from musvmstat.inputs.rows import Rows

_FEWEST_ROWS = 10  # of each outcome, and for each level of a factor
_MOST_ROWS = 2_000  # of each outcome: more would add only time
_MOST_ERROR = 0.05  # the two error rates' sum, when the input alone classifies


def warn_of_hindsight(
    rows: Rows, outcome: str, payoff_columns: Collection[str], covariates: Collection[str]
) -> None:
    positive, negative = (np.flatnonzero((rows.y == y) & (rows.weights > 0)) for y in (1, -1))
    if rows.payoffs is None or min(len(positive), len(negative)) < _FEWEST_ROWS:
        return
    positive, negative = (each[:: len(each) // _MOST_ROWS + 1] for each in (positive, negative))
    chosen = np.concatenate([positive, negative])
    is_positive = np.arange(len(chosen)) < len(positive)

    def revealing(names: Collection[str], is_payoff: bool) -> str:
        found = [n for n in names if _reveals(rows.frame[n].values[chosen], is_positive, is_payoff)]
        return ", ".join(f"'{name}'" for name in found[:5])

    names = revealing(payoff_columns, True)
    if names or (payoff_columns and _reveals(cutoff(rows.payoffs[chosen]), is_positive, True)):
        through = f", through {names}" if names else ""
        warn(
            f"The payoffs all but determine the outcome '{outcome}'{through}. Payoffs must be "
            "known when deciding: with a realised loss or gain, the rule reads the outcome off "
            "them and seems far better than it is. Use the expected amount given the covariates, "
            "and pass the realised one to evaluate(utility=)."
        )
    elif names := revealing(covariates, False):
        warn(
            f"The regressor {names} all but determines the outcome '{outcome}'. Regressors, like "
            "payoffs, must be known when deciding; if it is recorded afterwards, leave it out."
        )


def _reveals(values: Array, is_positive: Array, is_payoff: bool) -> bool:
    codes, distinct = pd.factorize(values, sort=True)
    if (codes < 0).any():  # being missing can reveal as much as a value
        codes = np.where(codes < 0, len(distinct), codes)
    shares = np.array([
        np.bincount(codes[side], minlength=codes.max() + 1) / side.sum()
        for side in (is_positive, ~is_positive)
    ])  # fmt: skip
    difference = shares[0] - shares[1]
    separation = max(np.abs(difference).max(), np.abs(np.cumsum(difference)).max())
    if is_categorical(values) and len(codes) >= _FEWEST_ROWS * len(distinct):
        separation = np.abs(difference).sum() / 2
    if separation >= 1 - _MOST_ERROR:
        return True
    # A realised loss is 0 under one outcome, even if it is often 0 under the other too.
    for one, other, count in zip(shares, shares[::-1], (~is_positive, is_positive), strict=True):
        differing = 1 - other[one.argmax()]
        is_common = differing >= (0.3 if is_payoff else 0.7)
        # A few repaid loans cost something too, so a payoff's 0 need not be quite universal.
        is_constant = one.max() >= (0.95 if is_payoff and differing >= 0.8 else 0.995)
        if is_constant and is_common and differing * count.sum() >= _FEWEST_ROWS:
            return bool((~count).sum() * differing >= 2 * _FEWEST_ROWS)
    return False
