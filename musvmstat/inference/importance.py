"""What a rule would lose, out of sample, if a covariate told it nothing."""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.core.averages import averages
from musvmstat.core.parallel import generator, one_blas_thread
from musvmstat.inference.mixtures import Pool, covariate_names
from musvmstat.inference.refits import refits
from musvmstat.training.model import Model
from musvmstat.training.study import Study

_SHUFFLED_ROWS = 10_000  # small samples are shuffled several times, up to about this many rows
_MOST_SHUFFLES = 20
_SHUFFLE_STREAM = 211


def on_new_rows(study: Study, cases: Pool) -> tuple[Array, Array]:
    """Each covariate's mean loss of payoff, and its standard error."""
    lost = _losses(study.model, cases, cases, _shuffles(len(cases)), study.spec.seed)
    return averages(lost, cases.sample)[:2] if len(lost) else (lost[:, 0], lost[:, 0])


def cross_validated(study: Study) -> tuple[Array, Array]:
    """The same, where each training row is scored by a rule that was fitted without it."""
    return study.once("importance", lambda: _cross_validated(study))


def _cross_validated(study: Study) -> tuple[Array, Array]:
    lost = np.full((len(covariate_names(study.schema)), len(study.rows)), np.nan)
    if not len(lost):
        return lost[:, 0], lost[:, 0]
    folds = refits(study)
    scored = np.concatenate([unseen for _, unseen in folds])
    donor_rows = study.rows.take(scored)
    for number, (model, unseen) in enumerate(folds):
        donors = Pool(model.encoder, donor_rows.frame, model.encoder.encode(donor_rows))
        cases = donors.take(np.flatnonzero(np.isin(scored, unseen)))
        seed = study.spec.seed + number
        lost[:, unseen] = _losses(model, cases, donors, _shuffles(len(scored)), seed)
    return averages(lost, study.sample)[:2]


def _shuffles(row_count: int) -> int:
    return int(np.clip(_SHUFFLED_ROWS // row_count, 1, _MOST_SHUFFLES))


def _losses(model: Model, cases: Pool, donors: Pool, shuffles: int, seed: int) -> Array:
    """By covariate and case. A case keeps its own payoffs, and with them its cutoff."""
    own, weights = np.tile(np.arange(len(cases)), shuffles), donors.sample.weights
    donor = generator(seed, _SHUFFLE_STREAM).choice(
        len(donors), len(own), p=weights / weights.sum()
    )
    lost = np.empty((len(cases.covariates), len(cases)))
    with one_blas_thread():
        earned = model.target.payoff(model.rule.score(cases.sample), cases.sample)
        for j, shuffled in enumerate(np.eye(cases.part_count, dtype=bool)[:-1]):
            keeps = np.broadcast_to(~shuffled, (len(own), cases.part_count))
            scores = model.rule.score(cases.mix(own, donors, donor, keeps))
            payoffs = model.target.payoff(scores.reshape(shuffles, -1), cases.sample)
            lost[j] = (earned - payoffs).mean(axis=0)
    return lost
