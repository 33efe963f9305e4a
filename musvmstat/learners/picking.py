"""Choosing among cross-validated candidates, which come simplest first."""

from typing import Literal, NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.averages import average, averages
from musvmstat.core.sample import Sample

Select = Literal["best", "1se", "deviance"]

# Equal payoffs summed in another order differ by about this much, relative to their size.
_TIE = 1e-12
# Smooth criteria closer than this, relative to their size, differ by the folds' tolerance.
SMOOTH_TIE = 1e-5


class Picks(NamedTuple):
    best: int
    one_se: int
    chosen: int


def summarize(payoffs: Array, sample: Sample) -> tuple[Array, Array]:
    """The mean and standard error of each candidate's held-out payoffs."""
    return averages(payoffs, sample)[:2]


def choose(
    payoffs: Array,
    deviances: Array | None,
    sample: Sample,
    select: Select,
    *,
    incumbent: bool,
    slack: float = 0.0,
) -> Picks:
    """Choose by `select`, on the rows whose payoffs are not NaN.

    An `incumbent` first candidate stays unless the choice earns more: by a paired standard error
    if payoffs made the choice, and by any amount if the deviance did, as a second witness. Mean
    payoffs within `slack` of each other are tied.
    """
    mean, se = summarize(payoffs, sample)
    tie = slack + _TIE * np.nanmax(np.abs(payoffs[0]))
    best = int(np.argmax(mean >= mean.max() - tie))
    one_se = int(np.argmax(mean >= mean[best] - np.nan_to_num(se[best]) - tie))
    chosen = one_se if select == "1se" else best
    if deviances is not None:
        deviance = summarize(np.where(np.isnan(payoffs), np.nan, deviances), sample)[0]
        chosen = int(np.argmax(deviance <= deviance.min() + SMOOTH_TIE))
    if incumbent:
        lead = average(payoffs[chosen] - payoffs[0], sample)
        chosen = chosen if lead.mean > tie + (lead.se if deviances is None else 0) else 0
    return Picks(best, one_se, chosen)
