"""A finite-sample bound on the average of conditional means that may drift.

Let Y_t >= 0 have the mean m_t given the past. For any gamma > 0 that is fixed in advance, the
product of (gamma + Y_t) / (gamma + m_t) is a martingale with mean 1, and so is a mixture over
gamma. Replacing each m_t by their average m can only lower it (the AM-GM inequality), so by
Markov's inequality it stays under 1 / delta at the true m with probability 1 - delta.

Like the empirical-Bernstein bound of Howard, Ramdas, McAuliffe and Sekhon (2021), its width follows
the variance. It keeps the logarithm that theirs bounds by a quadratic.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from musvmstat.core.arrays import Array

# The mixture: multiples of the guessed standard deviation, and the weight that each gets.
_MULTIPLES = np.array([2, 1, 1 / 2, 1 / 4, 1 / 8]) * 0.9
_PRIOR = np.array([0.04, 0.64, 0.2, 0.08, 0.04])
_BISECTIONS = 40


def drifting_mean_bound(
    runs: Sequence[Array], guesses: Sequence[float], lo: float, hi: float, delta: float
) -> float:
    """A value that is below the mean conditional expectation with probability 1 - delta.

    Each run is a sequence of values in [lo, hi]. The runs may depend on each other in any way, and
    the mean is over all their values. `guesses` has a standard deviation for each run, known before
    the run starts: a poor one widens the bound, and never breaks it.
    """
    scaled = [np.clip((run - lo) / (hi - lo), 0, 1) for run in runs]
    roots = [_root(Y, guess / (hi - lo), delta) for Y, guess in zip(scaled, guesses, strict=True)]
    bounds, slopes = np.array(roots).T
    # The runs' martingales average to at most 1 / delta, and the logarithm of each lies above its
    # tangent at the root. This is the least mean that those tangents allow.
    share = np.array([len(run) for run in runs]) / sum(map(len, runs))
    spent = share / slopes / np.mean(share / slopes)
    return lo + (hi - lo) * max(0.0, float(share @ (bounds - np.log(spent) / slopes)))


def _root(Y: Array, guess: float, delta: float) -> tuple[float, float]:
    """The mean at which the mixture reaches 1 / delta, and how fast its logarithm falls there."""
    n, goal = len(Y), -np.log(delta)
    # A guess of nothing would stake all on the absence of an event that is merely rare.
    gamma = max(guess, n**-0.5) * _MULTIPLES * np.sqrt(n / (2 * goal))
    gains = np.log(_PRIOR) + np.array([np.log(each + Y).sum() for each in gamma])
    rejected, standing = -gamma.min(), 1.0
    for _ in range(_BISECTIONS):
        m = (rejected + standing) / 2
        if np.logaddexp.reduce(gains - n * np.log(gamma + m)) >= goal:
            rejected = m
        else:
            standing = m
    posterior = softmax(gains - n * np.log(gamma + rejected))
    return rejected, float(posterior @ (n / (gamma + rejected)))
