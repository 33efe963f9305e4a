"""A smooth criterion for choosing among rules. This is our extension; see docs/tuning.md.

Held-out utility moves only when a score changes sign, so it is noisy. Under the weights psi the
log-odds of y = 1 are those of P(x) minus those of c(x), whose sign is the best action. So a score
is good if some positive multiple of it predicts y well under those weights.
"""

import numpy as np
from scipy.special import expit, log_expit

from musvmstat.core.arrays import Array, row_blocks
from musvmstat.core.rules import cutoff_index
from musvmstat.core.sample import Sample
from musvmstat.core.target import Target

_MAX_STEPS = 20
_DECREMENT = 1e-10


def row_deviances(scores: Array, sample: Sample, target: Target) -> Array:
    """Each row's part in the binomial deviance of each candidate, at the candidate's best scale.

    `scores` has a row a candidate, and NaN in the columns of rows that were never held out.
    """
    own, choices, rows = target.binary_choices(scores, sample)
    deviances = np.where(np.isnan(scores), np.nan, 0.0)
    for total, parts in zip(deviances, _deviances(own, choices), strict=True):
        total += np.bincount(rows, parts, len(sample))
    return deviances


def _deviances(scores: Array, sample: Sample) -> Array:
    scored = ~np.isnan(scores[0])
    y, psi, weights = sample.y[scored], sample.psi[scored], sample.weights[scored]
    if not scored.any():
        return scores
    relative_psi = psi / (np.average(psi, weights=weights) or 1.0)
    w = relative_psi * weights / weights.sum()
    deviances = np.full(scores.shape, np.nan)
    for block in row_blocks(*scores.shape):
        margins = y * scores[block][:, scored]
        fitted = log_expit(_best_scales(margins, w)[:, None] * margins)
        deviances[block, scored] = -2 * relative_psi * fitted
    return deviances


def plain_deviances(scores: Array, sample: Sample) -> Array:
    """Each row's part in the deviance of the probabilities that logistic scores stand for."""
    return -2 * log_expit(sample.y * (scores + cutoff_index(sample, "logit")))


def _best_scales(margins: Array, w: Array) -> Array:
    """Newton's method from 0, where the curvature is largest, so that no step overshoots."""
    scales = np.zeros(len(margins))
    for _ in range(_MAX_STEPS):
        wrong = expit(-scales[:, None] * margins)
        pull = wrong * margins
        slope, curvature = pull @ w, (pull * (margins - pull)) @ w
        steps = np.divide(slope, curvature, out=np.zeros(len(scales)), where=curvature > 0)
        steps = np.maximum(steps, -scales)
        scales += steps
        if (steps * slope).max() < _DECREMENT:
            break
    return scales
