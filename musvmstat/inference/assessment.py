"""From scored rows to the table of `evaluate` and `validate`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from musvmstat.core.averages import average, clusterings
from musvmstat.core.errors import InputError
from musvmstat.core.sample import Sample
from musvmstat.inference import arguments, caveats, intervals
from musvmstat.inference.arguments import Pair
from musvmstat.inference.caveats import Caveat
from musvmstat.inference.guarantees import FiniteSample, loss_bound
from musvmstat.inference.ledger import Ledger
from musvmstat.inference.sampling import count_rows, departures
from musvmstat.inference.scored import Scored
from musvmstat.inference.seed_effect import seed_effect
from musvmstat.training.study import Study

Verdict = Literal["better", "worse", "undecided", "untestable"]

# From this many periods, an error along time can be set beside the clustered one.
_MANY_PERIODS = 10
_MUCH_WIDER = 2
_GIVEN_PERIODS = (
    "The intervals are conditional on the periods that were scored: they allow for drawing other "
    "units, not for shocks that a whole period shares."
)


@dataclass(frozen=True, eq=False)
class Assessment:
    """The table that users get, with what a report needs to explain it."""

    table: pd.DataFrame
    level: float
    ledger: Ledger
    finite_sample: bool  # whether the gain's interval holds at any sample size
    method: str  # sentences that say which rows were scored, and how errors were estimated
    caveats: tuple[Caveat, ...]

    @property
    def rule(self) -> Scored:
        return self.ledger.rule

    @property
    def constant(self) -> str:
        """The name of the best constant rule on these rows."""
        return self.ledger.best_constant

    @property
    def nobs(self) -> int:
        """The number of rows scored, each counted once."""
        return count_rows(self.ledger.sample)

    @property
    def repeats(self) -> int:
        return len(self.ledger.earlier)

    @property
    def verdict(self) -> Verdict:
        """How the rule stands against the best constant rule."""
        return verdict(*self.table.loc["gain", ["lower", "upper"]])

    def announced(self) -> pd.DataFrame:
        """The table alone. Having no `method` beside it, it notes what it is conditional on."""
        notes = list(self.caveats)
        if _is_given_periods(self.ledger.sample):
            notes.append(Caveat(_GIVEN_PERIODS, warning=False))
        return caveats.announce(self.table, notes)


def verdict(lower: float, upper: float) -> Verdict:
    """What the interval for a difference shows. A missing interval shows nothing, not a tie."""
    if np.isnan(lower) or np.isnan(upper):
        return "untestable"
    if lower > 0:
        return "better"
    return "worse" if upper < 0 else "undecided"


def assess(
    ledger: Ledger,
    level: float,
    method: str,
    finite: FiniteSample | None = None,
    earlier: Iterable[Caveat] = (),
) -> Assessment:
    """`earlier` are the caveats from reading and scoring the rows."""
    notes = [*earlier, *caveats.few_units(ledger.sample), *_shared_shocks(ledger)]
    if finite is not None and ledger.uncovered:
        finite = None
        notes.append(
            Caveat(
                f"The finite-sample bound does not cover {' or '.join(ledger.uncovered)}, so "
                "psi_max was not used: the gain has the usual large-sample interval, which allows "
                "for them."
            )
        )
    rule, name = ledger.rule, ledger.best_constant
    best = ledger.constants[name]
    if finite is None:
        advice = "Score more rows." if ledger.uncovered else "Score more rows, or give psi_max=."
        notes += caveats.few_errors(rule, best, "The interval", advice)
        notes += caveats.few_disagreements(rule, best, f'The rule and "{name}"')
    else:
        errors = caveats.few_errors(rule, best, "The large-sample interval", "The gain's holds.")
        notes += [note._replace(warning=False) for note in errors]
        method += f" {finite.method}"
    if ledger.own_payoffs:
        notes += caveats.free_gain(list(ledger.constants.values()))
    table = interval_table(ledger, level, finite)
    if finite is not None:
        table.attrs["loss_bound"] = loss_bound(ledger, finite.limits, 1 - level)
    method += describe_errors(ledger.sample)
    return Assessment(table, level, ledger, finite is not None, method, tuple(notes))


def interval_table(ledger: Ledger, level: float, finite: FiniteSample | None) -> pd.DataFrame:
    rows = {
        "mean_utility": intervals.mean_utility(ledger.rule, level),
        "gain": intervals.gain(ledger.rule, list(ledger.constants.values()), level),
    }
    ends = {} if finite is None else finite.ends(ledger, (1 - level) / 2)
    for name, (lower, upper) in ends.items():
        estimate = rows[name].estimate
        rows[name] = rows[name]._replace(lower=min(lower, estimate), upper=max(upper, estimate))
    return pd.DataFrame(rows.values(), index=list(rows))


def largest_seed_effect(ledger: Ledger) -> float:
    """The seed's effect on the mean utility or on the gain, in standard errors."""
    effects = [seed_effect(values, ledger.sample) for values in (ledger.rule.payoffs, ledger.gains)]
    return float(np.max(effects))


def read_psi_max(study: Study, psi_max: Any) -> Pair | None:
    if psi_max is None:
        return None
    if not study.target.actions:
        words = study.target.words
        raise InputError(
            f"psi_max does not apply to a {words.prediction} fit, whose loss is unbounded."
        )
    return arguments.pair("psi_max", psi_max)


def constant_names(study: Study) -> list[str]:
    return study.target.baseline_names(study.action_names)


def describe_errors(sample: Sample) -> str:
    """Sentences with a leading space, or nothing for independent rows of equal weight."""
    found, codes = departures(sample), clusterings(sample)
    text = " Means are weighted." if "sampling weights" in found else ""
    if not codes and sample.periods is not None:
        return f"{text} Standard errors allow for autocorrelation (equal-weighted cosine)."
    if "clusters" in found or sample.periods is not None:
        text += f" Standard errors are clustered{' in two ways' if len(codes) > 1 else ''}."
    if _is_given_periods(sample):
        text += f" {_GIVEN_PERIODS}"
    return text


def _is_given_periods(sample: Sample) -> bool:
    """Whether this is a panel none of whose clusterings keeps each period together."""
    periods, codes = sample.periods, clusterings(sample)
    if periods is None or not codes:
        return False
    count = len(np.unique(periods))
    return all(np.unique([periods, each], axis=1).shape[1] > count for each in codes)


def _shared_shocks(ledger: Ledger) -> Iterator[Caveat]:
    sample = ledger.sample
    if sample.periods is None or not _is_given_periods(sample):
        return
    if len(np.unique(sample.periods)) < _MANY_PERIODS:
        return
    along_time = average(ledger.rule.payoffs, replace(sample, has_units=False)).se
    clustered = average(ledger.rule.payoffs, sample).se
    if along_time > _MUCH_WIDER * clustered:
        yield Caveat(
            f"Units share each period's luck: the mean's standard error is {along_time:.2g} across "
            f"periods, against {clustered:.2g} across clusters. For an interval that speaks of "
            "other periods, name the time column as a second cluster=."
        )
