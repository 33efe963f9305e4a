"""Intervals for a rule's mean utility, and for its lead over other rules on the same rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from musvmstat.core.arrays import Array
from musvmstat.core.averages import average
from musvmstat.core.parallel import generator
from musvmstat.core.sample import losses
from musvmstat.inference import betting
from musvmstat.inference.arguments import Pair
from musvmstat.inference.sampling import count_rows, units
from musvmstat.inference.scored import Scored

FEW_DISAGREEMENTS = 30
_BETTING_STREAM = 102


class Interval(NamedTuple):
    estimate: float
    se: float
    lower: float
    upper: float


def mean_utility(rule: Scored, level: float) -> Interval:
    tail = (1 - level) / 2
    mean, se, half = _student(rule.payoffs, rule, tail)
    if np.ptp(rule.payoffs) == 0 and np.isfinite(se):
        half = _unseen(rule, tail) if rule.is_decision else np.nan
    return Interval(mean, se, mean - half, mean + half)


def difference(rule: Scored, other: Scored, tail: float) -> Interval:
    """The paired difference in mean utility. Each end errs with probability `tail`."""
    mean, se, half = _student(rule.payoffs - other.payoffs, rule, tail)
    differ = disagreements(rule, other)
    if rule.is_decision and count_rows(rule.sample, differ) < FEW_DISAGREEMENTS:
        # So few rows say little about their variance, but their stakes are known.
        half = np.max([half, _hoeffding(rule, differ, tail), _unseen(rule, tail)])
    elif not differ.any():
        half = np.nan
    return Interval(mean, se if differ.any() else np.nan, mean - half, mean + half)


def gain(rule: Scored, constants: Sequence[Scored], level: float) -> Interval:
    """The lead over the better constant, which is the smallest of the leads over each.

    Only the bound for the truly better constant has to hold below, but all have to hold above.
    """
    tail = (1 - level) / 2
    leads = [difference(rule, constant, tail) for constant in constants]
    uppers = [difference(rule, constant, tail / len(constants)).upper for constant in constants]
    smallest = min(leads, key=lambda lead: lead.estimate)
    return smallest._replace(lower=min(lead.lower for lead in leads), upper=min(uppers))


def certain_gain(
    rule: Scored, constants: Sequence[Scored], level: float, psi_max: Pair, seed: int
) -> Interval:
    """The gain, with an interval that holds in finite samples of independent, equal rows."""
    tail, usual = (1 - level) / 2, gain(rule, constants, level)
    order = generator(seed, _BETTING_STREAM).permutation(len(rule.sample))
    lower = upper = np.inf
    for constant in constants:
        D = (rule.payoffs - constant.payoffs)[order]
        # Leaving "always -1" wins a row's psi(1, x) or loses its psi(-1, x); "always +1" mirrors.
        win, loss = psi_max if constant.predictions[0] < 0 else psi_max[::-1]
        lower = min(lower, betting.lower_bound(D, -loss, win, tail))
        upper = min(upper, -betting.lower_bound(-D, -win, loss, tail / len(constants)))
    return usual._replace(lower=min(lower, usual.estimate), upper=max(upper, usual.estimate))


def disagreements(rule: Scored, other: Scored) -> Array:
    return rule.predictions != other.predictions


def _student(values: Array, rule: Scored, tail: float) -> tuple[float, float, float]:
    """The mean, its standard error, and the half-width of its t interval."""
    mean, se, dof = average(values, rule.sample)
    return mean, se, float(-stdtrit(dof, tail) * se)


def _hoeffding(rule: Scored, differ: Array, tail: float) -> float:
    """Given its covariates, a row's difference takes one of two values that are b(x) apart."""
    b = np.add(*losses(rule.sample.payoff_table))
    ranges = np.bincount(units(rule.sample), rule.share * b * differ)
    return float(np.sqrt(-np.log(tail) / 2 * (ranges @ ranges)))


def _unseen(rule: Scored, tail: float) -> float:
    """The rule of three: the largest loss, times the rate at which an event may go unseen."""
    shares = np.bincount(units(rule.sample), rule.share)
    largest = np.abs(losses(rule.sample.payoff_table)).max()
    return float(largest * (1 - tail ** (shares @ shares)))
