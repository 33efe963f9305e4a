"""Intervals for a rule's mean utility, and for its lead over other rules on the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from musvmstat.core.arrays import Array
from musvmstat.core.averages import average
from musvmstat.inference.sampling import count_rows, units
from musvmstat.inference.scored import Scored

FEW_DISAGREEMENTS = 30


class Interval(NamedTuple):
    estimate: float
    se: float
    lower: float
    upper: float


def mean_utility(rule: Scored, level: float) -> Interval:
    tail = (1 - level) / 2
    mean, se, half = _student(rule.payoffs, rule, tail)
    if np.ptp(rule.payoffs) == 0 and np.isfinite(se):
        half = _unseen(rule, tail) if rule.target.actions else np.nan
    return Interval(mean, se, mean - half, mean + half)


def difference(rule: Scored, other: Scored, tail: float) -> Interval:
    """The paired difference in mean utility. Each end errs with probability `tail`."""
    mean, se, half = _student(rule.payoffs - other.payoffs, rule, tail)
    differ = disagreements(rule, other)
    if rule.target.actions and count_rows(rule.sample, differ) < FEW_DISAGREEMENTS:
        # So few rows say little about their variance, but their stakes are known.
        half = np.max([half, _hoeffding(rule, other, tail), _unseen(rule, tail)])
    elif not differ.any():
        half = np.nan
    return Interval(mean, se if differ.any() else np.nan, mean - half, mean + half)


def gain(rule: Scored, constants: Sequence[Scored], level: float) -> Interval:
    """The lead over the best constant, which is the smallest of the leads over each.

    Only the bound for the truly best constant has to hold below, but all have to hold above.
    """
    tail = (1 - level) / 2
    leads = [difference(rule, constant, tail) for constant in constants]
    uppers = [difference(rule, constant, tail / len(constants)).upper for constant in constants]
    smallest = min(leads, key=lambda lead: lead.estimate)
    return smallest._replace(lower=min(lead.lower for lead in leads), upper=min(uppers))


def disagreements(rule: Scored, other: Scored) -> Array:
    return rule.predictions != other.predictions


def _student(values: Array, rule: Scored, tail: float) -> tuple[float, float, float]:
    """The mean, its standard error, and the half-width of its t interval."""
    mean, se, dof = average(values, rule.sample)
    return mean, se, float(-stdtrit(dof, tail) * se)


def _hoeffding(rule: Scored, other: Scored, tail: float) -> float:
    """Given its covariates, a row's difference takes one of two values that are b(x) apart."""
    b = np.ptp(rule.by_outcome - other.by_outcome, axis=0)
    ranges = np.bincount(units(rule.sample), rule.share * b)
    return float(np.sqrt(-np.log(tail) / 2 * (ranges @ ranges)))


def _unseen(rule: Scored, tail: float) -> float:
    """The rule of three: the largest loss, times the rate at which an event may go unseen."""
    shares = np.bincount(units(rule.sample), rule.share)
    largest = np.ptp(rule.alternatives, axis=1).max()
    return float(largest * (1 - tail ** (shares @ shares)))
