"""Tests of whether two rules earn the same: on average, or given what was known when deciding."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from musvmstat.core.arrays import Array
from musvmstat.core.averages import average, joint_averages
from musvmstat.inference import intervals
from musvmstat.inference.sampling import count_rows
from musvmstat.inference.scored import Scored

# Below this share of the largest, a direction of the moments is a combination of the others.
_RANK_TOLERANCE = 1e-10
_LEAST_P = 1e-30


class PairedTest(NamedTuple):
    statistic: float
    df: float
    p_value: float
    obstacle: str = ""  # why the test cannot be made, in a clause


def equal_utility(rule: Scored, other: Scored) -> PairedTest:
    """Diebold and Mariano's t test. It rejects where `intervals.difference` excludes 0."""
    gaps = rule.payoffs - other.payoffs
    mean, se, dof = average(gaps, rule.sample)
    if not gaps.any():
        return PairedTest(0.0, dof, 1.0)
    if np.isnan(se):
        return _impossible("there is no standard error")
    with np.errstate(divide="ignore"):
        statistic = float(np.float64(mean) / se)
    p_value = 2 * float(special.stdtr(dof, -abs(statistic)))
    if _rarely_differ(rule, other):
        p_value = _where_the_interval_reaches_zero(rule, other, p_value)
    return PairedTest(statistic, dof, p_value)


def equal_conditional_utility(rule: Scored, other: Scored, instruments: Array) -> PairedTest:
    """Giacomini and White's Wald test that no instrument, nor a constant, predicts the difference.

    `instruments` has a column each. The statistic is referred to Hotelling's T-squared, which
    allows for the noise in its covariance, and is their chi-squared in large samples.
    """
    gaps = rule.payoffs - other.payoffs
    if not gaps.any():
        return PairedTest(0.0, 0, 1.0)
    if _rarely_differ(rule, other):
        return _impossible(f"the rules differ on fewer than {intervals.FEW_DISAGREEMENTS} rows")
    moments = _orthonormal(instruments, gaps, rule.share)
    means, covariance, dof = joint_averages(moments, rule.sample)
    q = len(means)
    if dof < 1:
        return _impossible("there is no standard error")
    if dof < q or np.linalg.matrix_rank(covariance, rtol=_RANK_TOLERANCE, hermitian=True) < q:
        return _impossible(f"there is too little independent data for {q} conditions at once")
    statistic = float(means @ np.linalg.solve(covariance, means))
    p_value = special.fdtrc(q, dof - q + 1, statistic * (dof - q + 1) / (dof * q))
    return PairedTest(statistic, q, float(p_value))


def _orthonormal(instruments: Array, gaps: Array, share: Array) -> Array:
    """The moments gap and gap * instrument, a row each, without those that the others imply."""
    # Only the rows with a gap count. Centring there keeps a year apart from the constant.
    among = instruments[gaps != 0]
    varying = np.ptp(among, axis=0) > 0
    centred = instruments[:, varying] - among[:, varying].mean(axis=0)
    moments = np.vstack([gaps, centred.T * gaps])
    moments /= np.sqrt(moments**2 @ share)[:, None]
    values, vectors = np.linalg.eigh((moments * share) @ moments.T)
    kept = values > _RANK_TOLERANCE * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ moments


def _rarely_differ(rule: Scored, other: Scored) -> bool:
    count = count_rows(rule.sample, intervals.disagreements(rule, other))
    return bool(rule.target.actions) and count < intervals.FEW_DISAGREEMENTS


def _where_the_interval_reaches_zero(rule: Scored, other: Scored, least: float) -> float:
    """The p-value of an interval that the stakes widen. It is at `least` that of the t test."""

    def clearance(log_p: float) -> float:
        found = intervals.difference(rule, other, np.exp(log_p) / 2)
        return max(found.lower, -found.upper)

    low = np.log(max(least, _LEAST_P))
    if clearance(0.0) <= 0:
        return 1.0
    if clearance(low) >= 0:
        return least
    return float(np.exp(optimize.brentq(clearance, low, 0.0, xtol=1e-7)))


def _impossible(obstacle: str) -> PairedTest:
    return PairedTest(np.nan, np.nan, np.nan, obstacle)
