"""A finite-sample bound on a mean, by betting (Waudby-Smith and Ramdas, 2024).

A gambler bets that each value exceeds theta. If the mean is at most theta, the wealth is a
non-negative supermartingale, which reaches 1/delta with probability at most delta (Ville).
"""

import numpy as np

from musvmstat.core.arrays import Array

_LARGEST_STAKE = 0.75  # of the wealth, so that one loss never ruins the gambler
_BISECTIONS = 36


def lower_bound(D: Array, lo: float, hi: float, delta: float) -> float:
    """Below the mean with probability 1 - delta, for i.i.d. D in [lo, hi].

    The order of D must be unrelated to its values.
    """
    Z, M = np.clip((D - lo) / (hi - lo), 0, 1), len(D)
    t = np.arange(1, M + 1)
    u = (0.5 + np.cumsum(Z)) / (t + 1)
    v = (0.25 + np.cumsum((Z - u) ** 2)) / (t + 1)
    goal = -np.log(delta)
    bets = np.sqrt(2 * goal / (M * np.r_[0.25, v[:-1]]))
    rejected, standing = 0.0, 1.0
    for _ in range(_BISECTIONS):
        theta = (rejected + standing) / 2
        wealth = np.cumsum(np.log1p(np.minimum(bets, _LARGEST_STAKE / theta) * (Z - theta)))
        rejected, standing = (theta, standing) if wealth.max() >= goal else (rejected, theta)
    return lo + (hi - lo) * rejected
