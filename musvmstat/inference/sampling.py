"""How a sample departs from independent rows of equal weight."""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.sample import Sample


def units(sample: Sample) -> Array:
    """Each row's period, else cluster, else the row itself, numbered from 0."""
    codes = sample.periods if sample.periods is not None else sample.clusters
    return np.arange(len(sample)) if codes is None else np.unique(codes, return_inverse=True)[1]


def departures(sample: Sample) -> list[str]:
    """What the finite-sample theorems do not cover, in a sample without zero weights."""
    clustered = sample.clusters is not None and len(np.unique(sample.clusters)) < len(sample)
    found = {
        "sampling weights": np.ptp(sample.weights) > 0,
        "clusters": clustered,
        "time series": sample.periods is not None,
    }
    return [name for name, present in found.items() if present]
