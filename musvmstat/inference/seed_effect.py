"""How far the seed moves a mean over orderings, and how many orderings make that harmless."""

from collections.abc import Callable

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.averages import average
from musvmstat.core.sample import Sample

# The seed's standard deviation may be this share of the standard error.
TOLERATED = 0.35
# The effect is itself estimated from few orderings, so the search aims below what is tolerated.
_AIM = 0.3
FEWEST_REPEATS, MOST_REPEATS = 3, 40


def seed_effect(values: Array, sample: Sample) -> float:
    """The standard deviation that the seed gives the mean of `values`, over its standard error.

    It is NaN until some row is scored twice, and 0 for a mean that has no error to compare with.
    """
    if sample.orderings is None or sample.cases is None:
        return np.nan
    se = average(values, sample).se
    if not se > 0:
        return 0.0
    _, case, times = np.unique(sample.cases, return_inverse=True, return_counts=True)
    if times.max() == 1:
        return np.nan
    share = sample.weights / sample.weights.sum()
    # How a row's value differs between orderings, corrected for its own part in the row's mean.
    spare = np.maximum(times - 1, 1)[case]
    changes = share * (values - (np.bincount(case, values) / times)[case])
    by_row = np.sum(changes**2 * times[case] / spare)
    # An ordering's rules are good or bad for many rows at once, which only its total shows.
    totals = np.bincount(sample.orderings, changes)
    by_ordering = totals @ totals * times.sum() / max(np.sum(times - 1), 1)
    uneven_counts = np.var(times) / np.mean(times) ** 2
    return float(np.sqrt(max(by_row, by_ordering) / se**2 + uneven_counts))


def enough_repeats(effect_of: Callable[[int], float], most: int = MOST_REPEATS) -> int:
    """The first number of orderings tried at which `effect_of` is small enough, or else `most`.

    Orderings are added to those already walked, so no work is lost on the way.
    """
    repeats = min(FEWEST_REPEATS, most)
    while repeats < most and not (effect := effect_of(repeats)) <= _AIM:
        growth = np.fmin((effect / _AIM) ** 2, 2)  # an unknown effect doubles them
        repeats = min(int(np.ceil(repeats * growth)), most)
    return repeats
