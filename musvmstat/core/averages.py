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
    (mean,), (se,), dof = averages(values[None], sample)
    return Average(float(mean), float(se), dof)


def averages(values: Array, sample: Sample) -> tuple[Array, Array, int]:
    """The parts of `average` for each row of a matrix, whose NaNs fill whole columns."""
    kept = ~np.isnan(values[0]) & (sample.weights > 0)
    unknown = np.full(len(values), np.nan)
    if not kept.any():
        return unknown, unknown, 0
    influence = values.compress(kept, axis=1).astype(float, copy=False)
    share = sample.weights[kept] / sample.weights[kept].sum()
    # Not a matrix product, whose rounding could differ between equal rows.
    means = np.vecdot(influence, share)
    influence -= means[:, None]
    influence *= share
    units = sample.periods if sample.periods is not None else sample.clusters
    if units is not None:
        unit = np.unique(units[kept], return_inverse=True)[1]
        influence = np.array([np.bincount(unit, row) for row in influence])
    count = influence.shape[1]
    if count < 2:
        return means, unknown, 0
    if sample.periods is not None:
        return means, *_cosine_errors(influence)
    return means, np.sqrt(np.vecdot(influence, influence) * count / (count - 1)), count - 1


def _cosine_errors(influence: Array) -> tuple[Array, int]:
    """The equal-weighted cosine (EWC) estimator of Lazarus, Lewis, Stock and Watson (2018)."""
    from scipy.fft import dct

    T = influence.shape[1]
    nu = max(1, int(0.4 * T ** (2 / 3)))
    A = dct(influence, norm="ortho")[:, 1 : nu + 1]
    return np.sqrt(T * np.mean(A**2, axis=1)), nu
