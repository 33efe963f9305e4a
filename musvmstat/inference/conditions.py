"""The table of `Comparison.test`, and the columns that a conditional test is given."""

from typing import Any

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.inference import caveats, paired_tests
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.contest import Contest
from musvmstat.inference.paired_tests import PairedTest
from musvmstat.inference.scored import Scored
from musvmstat.inputs import foresight

MOST_CONDITIONS = 50
_COLUMNS = ["statistic", "df", "p_value"]


def table_of_tests(contest: Contest, baseline: str, given: Any = None) -> pd.DataFrame:
    """A row a rule. It is missing for the baseline, and where the test cannot be made."""
    rules, notes = contest.rules, []
    others = [name for name in rules if name != baseline]
    if given is None:
        tests = [paired_tests.equal_utility(rules[name], rules[baseline]) for name in others]
    else:
        instruments = _instruments(contest, given)
        known = ~np.isnan(instruments.sum(axis=1))
        notes += _unknown(contest, known)
        tests = _conditional(contest, baseline, others, instruments, known)
    for name, test in zip(others, tests, strict=True):
        if test.obstacle:
            text = f'The test of "{name}" against "{baseline}" cannot be made: {test.obstacle}.'
            notes.append(Caveat(text))
    table = pd.DataFrame([test[:3] for test in tests], others, _COLUMNS, dtype=float)
    return caveats.announce(table.reindex(list(rules)), notes)


def _conditional(
    contest: Contest, baseline: str, others: list[str], instruments: Array, known: Array
) -> list[PairedTest]:
    sample = contest.sample.take(known)
    rules = {
        name: Scored(rule.target, sample, rule.predictions[known])
        for name, rule in contest.rules.items()
    }
    return [
        paired_tests.equal_conditional_utility(rules[name], rules[baseline], instruments[known])
        for name in others
    ]


def _unknown(contest: Contest, known: Array) -> list[Caveat]:
    if not known.any():
        raise InputError("No scored row has a value for all that is given.")
    if known.all():
        return []
    count = len(np.unique(contest.at[~known]))
    return [Caveat(f"{count:,} of the scored rows lack a given value, and are not in the tests.")]


def _instruments(contest: Contest, given: Any) -> Array:
    """A column for each number, and for each level of a factor but its first."""
    if isinstance(given, np.ndarray) and given.ndim == 2:
        parts = list(given.T)
    elif isinstance(given, pd.DataFrame):
        parts = [column for _, column in given.items()]
    elif isinstance(given, list | tuple) and not any(isinstance(x, int | float) for x in given):
        parts = list(given)
    else:
        parts = [given]
    columns = [_columns(contest, part) for part in parts]
    _check_count(sum(each.shape[1] for each in columns))
    return np.column_stack([np.empty((len(contest.at), 0)), *columns])


def _columns(contest: Contest, given: Any) -> Array:
    source = contest.source
    if source.foresees(given):
        raise InputError(
            f"given={given!r:.60} uses the outcome or a later period, but the test needs what is "
            "known when deciding. Use an earlier value, with lag()."
        )
    if isinstance(given, str):
        foresight.check_horizon(source.schema.response, [source.expression(given)], contest.horizon)
    values = source.values(given, "given").iloc[contest.at].infer_objects()
    if values.dtype.kind == "M":
        values = (values - values.min()).dt.total_seconds()
    if values.dtype.kind in "biuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        if np.isinf(numbers).any():
            raise InputError("given has infinite values in the scored rows.")
        return numbers[:, None]
    codes, levels = pd.factorize(values)
    _check_count(len(levels) - 1)
    # One level still gets its column, which marks the missing rows.
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(1, max(2, len(levels))))


def _check_count(count: int) -> None:
    if count > MOST_CONDITIONS:
        raise InputError(
            f"given makes {count:,} conditions, counting each level of a factor, but the limit is "
            f"{MOST_CONDITIONS}. The test has most power with a few."
        )
