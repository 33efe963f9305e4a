"""The training rows that were left out for a missing covariate, beside those that were used."""

from typing import NamedTuple

import numpy as np
from scipy import special

from musvmstat.training.study import Study

_LEVEL = 0.05


class Dropped(NamedTuple):
    nobs: int
    share: float  # of the rows that missing="model" would use
    mean: float  # of their outcomes; for two outcomes, the share of +1
    mean_of_used: float
    differ: bool  # whether the two means are further apart than chance would put them


def dropped_rows(study: Study) -> Dropped | None:
    if study.rows.dropped is None:
        return None
    (count, mean), y = study.rows.dropped, study.rows.y
    if study.schema.levels:
        mean, y = (mean + 1) / 2, (y + 1) / 2
        # The binomial tails, since a few rows of a rare outcome are far from normal.
        positives = round(count * mean)
        rate = (positives + y.sum()) / (count + len(y))
        at_most = special.bdtr(positives, count, rate)
        tail = min(at_most, special.bdtrc(positives - 1, count, rate))
        if min(rate, 1 - rate) * min(count, len(y)) >= 5:
            tail = _normal_tail(mean - y.mean(), rate * (1 - rate), count, len(y))
    else:
        tail = _normal_tail(mean - y.mean(), y.var(), count, len(y))
    return Dropped(count, count / (count + len(y)), mean, float(y.mean()), bool(tail < _LEVEL / 2))


def _normal_tail(difference: float, variance: float, first: int, second: int) -> float:
    se = np.sqrt(variance * (1 / first + 1 / second))
    return float(special.ndtr(-abs(difference) / se)) if se else float(difference == 0)
