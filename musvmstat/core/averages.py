"""Weighted means with standard errors that respect clusters and time."""

from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.sample import Sample


class Average(NamedTuple):
    mean: float
    se: float  # NaN with fewer than two independent units
    dof: int  # of the t distribution that goes with `se`


def average(values: Array, sample: Sample) -> Average:
    """The mean of one value a row, leaving out the rows where it is NaN (never scored).

    Rows are independent unless the sample has periods, or else clusters.
    """
    kept = ~np.isnan(values) & (sample.weights > 0)
    if not kept.any():
        return Average(np.nan, np.nan, 0)
    values, weights = values[kept], sample.weights[kept]
    share = weights / weights.sum()
    mean = float(share @ values)
    influence = share * (values - mean)
    units = sample.periods if sample.periods is not None else sample.clusters
    if units is not None:
        influence = np.bincount(np.unique(units[kept], return_inverse=True)[1], influence)
    count = len(influence)
    if count < 2:
        return Average(mean, np.nan, 0)
    if sample.periods is not None:
        return Average(mean, *_cosine_error(influence))
    return Average(mean, float(np.sqrt(influence @ influence * count / (count - 1))), count - 1)


def _cosine_error(influence: Array) -> tuple[float, int]:
    """The equal-weighted cosine (EWC) estimator of Lazarus, Lewis, Stock and Watson (2018)."""
    from scipy.fft import dct

    T = len(influence)
    nu = max(1, int(0.4 * T ** (2 / 3)))
    A = dct(influence, norm="ortho")[1 : nu + 1]
    return float(np.sqrt(T * np.mean(A**2))), nu
