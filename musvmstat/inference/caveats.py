"""What a reader should know before trusting an interval."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import warn
from musvmstat.core.sample import Sample, losses
from musvmstat.inference.design import units
from musvmstat.inference.intervals import FEW_DISAGREEMENTS, disagreements
from musvmstat.inference.scored import Scored
from musvmstat.training.study import Study

FEW_COSTLY_ERRORS = 10
FEW_UNITS = 10
_CHANCE_REPEATS = 10


class Caveat(NamedTuple):
    text: str  # whole sentences, in plain text
    warning: bool = True  # False: it informs, and casts no doubt on a figure


def announce(table: pd.DataFrame, caveats: Iterable[Caveat]) -> pd.DataFrame:
    """Give the warnings, and keep every caveat with the table."""
    caveats = list(caveats)
    for caveat in caveats:
        if caveat.warning:
            warn(caveat.text)
    table.attrs["notes"] = [caveat.text for caveat in caveats]
    return table


def costly_errors(rule: Scored, constant: Scored) -> float:
    """How many costly errors the mean, or else the gain over a constant rule, rests on.

    "Costly" is read from what each action taken could have lost, so that an error counts against
    the interval even if it never happened. With equal losses this is the number of errors.
    """
    psi_positive, psi_negative = losses(rule.sample.payoff_table)
    at_risk = rule.share * np.maximum(np.where(rule.predictions > 0, psi_negative, psi_positive), 0)
    wrong, differ = rule.predictions != rule.sample.y, disagreements(rule, constant)
    count = _in_costly_units(at_risk, wrong)
    if differ.sum() < FEW_DISAGREEMENTS:  # that interval does not lean on the errors seen
        return count
    return min(count, _in_costly_units(at_risk[differ], wrong[differ]))


def _in_costly_units(at_risk: Array, wrong: Array) -> float:
    """The number of errors of the size-biased mean stake that would give the same variance."""
    if not at_risk.any():
        return np.inf
    stakes = at_risk / at_risk.max()
    return float((stakes[wrong] ** 2).sum() * (stakes.sum() / (stakes @ stakes)) ** 2)


def few_errors(rule: Scored, constant: Scored, subject: str, advice: str) -> Iterator[Caveat]:
    if not rule.is_decision:
        squares = (rule.share * (rule.payoffs - rule.mean)) ** 2
        if len(squares) > FEW_UNITS and squares.max() > squares.sum() / 2:
            yield Caveat(
                f"{subject} rests on a few costly errors: one row gives over half the variance of "
                "the pinball loss, whose mean may not exist. Differences between rules are "
                "not affected by heavy tails in the outcome."
            )
    elif round(count := costly_errors(rule, constant)) < FEW_COSTLY_ERRORS:
        yield Caveat(
            f"{subject} rests on a few costly errors (about {count:.0f} in {len(rule.sample):,} "
            f"rows), so it may be too narrow and too hopeful. {advice}"
        )


def few_disagreements(rule: Scored, other: Scored, names: str) -> Iterator[Caveat]:
    count = int(disagreements(rule, other).sum())
    if count == 0:
        interval = (
            "The interval allows for a disagreement too rare to have been seen."
            if rule.is_decision
            else "There is no interval for their difference."
        )
        yield Caveat(f"{names} agree on every row. {interval}", warning=False)
    elif count < FEW_DISAGREEMENTS and rule.is_decision:
        yield Caveat(
            f"{names} differ on only {count} of the rows, so the interval for their difference "
            "comes from the stakes in those rows, not from the standard error alone.",
            warning=False,
        )


def few_units(sample: Sample) -> Iterator[Caveat]:
    count = units(sample).max() + 1
    kind = "period" if sample.periods is not None else "row"
    kind = "cluster" if kind == "row" and sample.clusters is not None else kind
    if count < 2:
        yield Caveat(f"One {kind} was scored, which gives no standard error.")
    elif count < FEW_UNITS:
        yield Caveat(f"Only {count} {kind}s were scored, too few for a reliable standard error.")


def incomplete(scored: int, given: int) -> Iterator[Caveat]:
    if scored < given:
        yield Caveat(
            f"{given - scored:,} of the {given:,} new rows have missing values and were not scored."
        )


def design_lost(study: Study, new: Sample, *, weighted: bool) -> Iterator[Caveat]:
    """Weights and clusters that a fit was given as arrays cannot follow it to new rows."""
    schema, rows = study.schema, study.rows
    if schema.weights is None and np.ptp(rows.weights) > 0 and not weighted:
        yield Caveat(
            "The fit's weights were an array, so the new rows count equally. To weight them, "
            "give weights= a column's name in the fit, or pass weights= to evaluate."
        )
    if schema.cluster is None and rows.clusters is not None and new.clusters is None:
        yield Caveat(
            "The fit's clusters were an array, so the new rows count as independent. To cluster "
            "them, give cluster= a column's name in the fit."
        )


def defined_by_sample(study: Study) -> Iterator[Caveat]:
    if study.schema.state:
        yield Caveat(
            f"The outcome, payoffs or weights use {', '.join(study.schema.state)}, which was "
            "computed once from all rows: it defines the problem, and no step relearnt it.",
            warning=False,
        )


def seen_in_training(training: Sample, new: Sample) -> Iterator[Caveat]:
    """Discrete covariates repeat by chance, so count only repeats beyond Good and Turing's rate."""
    old, fresh = _fingerprints(training), _fingerprints(new)
    values, counts = np.unique(old, return_counts=True)
    repeats = np.isin(fresh, values[counts == 1]).sum()
    by_chance = len(new) * 2 * ((counts == 2).sum() + 2) / len(training)
    if repeats > _CHANCE_REPEATS + 2 * by_chance or np.array_equal(old, fresh):
        yield Caveat(
            "The new data repeats rows that the rule was fitted to, so these figures flatter it "
            "and the intervals do not hold. Pass only other rows, or use forward validation."
        )


def _fingerprints(sample: Sample) -> Array:
    frame = pd.DataFrame(sample.X, copy=False).assign(y=sample.y)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
