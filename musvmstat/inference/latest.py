"""The rule's decisions for the last period whose covariates are known."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.inputs.rescoring import values_on
from musvmstat.inputs.times import period_ranks
from musvmstat.training.study import Study


class Latest(NamedTuple):
    """Arrays have an entry for each row of the period."""

    time: Any
    scores: Array
    predictions: Array
    probabilities: Array | None


def latest(study: Study, frame: pd.DataFrame | None) -> Latest | None:
    """In `frame`, whose last outcomes may still be unknown, or else in the training rows."""
    name = study.schema.time
    if name is None:
        return None
    if frame is not None:
        # A row that was left out of the fit may hold what the rule cannot read.
        with suppress(InputError):
            return _latest(study, name, frame)
    return _latest(study, name, None)


def _latest(study: Study, name: str, frame: pd.DataFrame | None) -> Latest:
    rows, sample = study.read(frame, outcome=False)
    times = values_on(study.schema, rows, frame, name, "time")
    ranks = period_ranks(times)
    last = np.flatnonzero(ranks == ranks.max())
    sample, rule = sample.take(last), study.rule
    scores = rule.score(sample)
    probabilities = None if rule.scale is None else rule.probability(sample)
    return Latest(times.iloc[last[0]], scores, study.target.predict(scores, sample), probabilities)
