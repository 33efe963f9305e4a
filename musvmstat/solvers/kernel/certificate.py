"""The duality gap of a kernel rule, summed from terms that are each at least 0."""

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.compiled import brief
from musvmstat.solvers.kernel.primitives import larger, smaller, start_of

_AT_BOUND = 1e-10  # of the box's width
_ROUNDING = 1e-13  # of the largest multiplier


@brief
def remove_rounding(a: Array, lo: Array, hi: Array) -> None:
    """Put on its bound whatever only rounding keeps from it, and restore sum(a) = 0.

    The row with most room takes up the sum's error, so that rows at their bounds stay there.
    """
    n, largest = len(a), 0.0
    a, lo, hi = start_of(a), start_of(lo), start_of(hi)
    for i in range(n):
        largest = larger(largest, abs(a[i]))
    total, most, row = 0.0, 0.0, 0
    for i in range(n):
        room = smaller(a[i] - lo[i], hi[i] - a[i])
        if room < smaller(_ROUNDING * largest, _AT_BOUND * (hi[i] - lo[i])):
            a[i] = lo[i] if a[i] - lo[i] < hi[i] - a[i] else hi[i]
        elif room > most:
            most, row = room, i
        total += a[i]
    if abs(total) < most:
        a[row] -= total


@brief
def measure(
    r: Array,
    lo: Array,
    hi: Array,
    z: Array,
    a: Array,
    Ka: Array,
    mu: float,
    free_intercept: bool,
    Qa: Array,
) -> tuple[float, float, float, float, float]:
    """Return kappa_0, the loss, a'Qa, the absolute gap and the worst residual of the wrong sign."""
    n = rows = len(a)
    r, lo, hi, z = start_of(r), start_of(lo), start_of(hi), start_of(z)
    a, Ka, Qa = start_of(a), start_of(Ka), start_of(Qa)
    pull = 0.0
    for i in range(n):
        pull += z[i] * a[i]
    for i in range(n):
        Qa[i] = Ka[i] + pull * z[i]
    if free_intercept:
        lowest, highest, total, weight = -np.inf, np.inf, 0.0, 0.0
        for i in range(n):
            e, width = r[i] - Qa[i] / mu, hi[i] - lo[i]
            rises, falls = a[i] < hi[i] - _AT_BOUND * width, a[i] > lo[i] + _AT_BOUND * width
            lowest = larger(lowest, e if rises else -np.inf)
            highest = smaller(highest, e if falls else np.inf)
            total += width * e if rises & falls else 0.0
            weight += width if rises & falls else 0.0
        if lowest <= highest:  # any value between them is optimal
            kappa_0 = smaller(larger(0.0, lowest), highest)
        else:
            kappa_0 = total / weight if weight > 0 else (lowest + highest) / 2
    else:
        n -= 1
        kappa_0 = -Qa[n] / mu

    loss = gap = square = worst = 0.0
    for i in range(n):
        e = r[i] - Qa[i] / mu - kappa_0
        bound = hi[i] if e > 0 else lo[i]
        loss += bound * e
        gap += (bound - a[i]) * e
        worst = larger(worst, abs(e) if bound != a[i] else 0.0)
    for i in range(rows):
        square += a[i] * Qa[i]
    return kappa_0, loss, square, gap, worst
