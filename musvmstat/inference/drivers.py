"""What a report says of the covariates: their importance, and a few cases explained."""

from typing import NamedTuple

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.errors import InputError
from musvmstat.inference import importance
from musvmstat.inference.mixtures import Pool
from musvmstat.inference.shapley import shares, spread
from musvmstat.training.study import Study

_CASES = 3


class Drivers(NamedTuple):
    covariates: tuple[str, ...]
    lost: Array  # the payoff that each covariate's shuffling loses
    se: Array
    obstacle: str  # why those two are empty
    cases: Pool
    scores: Array  # of the cases
    parts: Array  # of those scores: a column for each covariate, and one for the payoffs


def drivers(study: Study, shown: Study) -> Drivers:
    """On the rows of `shown`, which is the fit itself or the fit with new rows."""
    pool = Pool(study.model.encoder, shown.rows.frame, shown.sample)
    lost, se, obstacle = np.empty(0), np.empty(0), ""
    try:
        if shown is study:
            lost, se = importance.cross_validated(study)
        else:
            lost, se = importance.on_new_rows(study, pool)
    except InputError as error:
        obstacle = str(error)
    scores, weights = study.rule.score(pool.sample), 1.0 * study.target.learnable(pool.sample)
    chosen = spread(scores, weights, _CASES)[0] if weights.any() else np.empty(0, int)
    cases = pool.take(chosen)
    parts = shares(study, cases).parts
    return Drivers(pool.covariates, lost, se, obstacle, cases, scores[chosen], parts)
