"""Sequential minimal optimisation for the problem of `active_set`: two multipliers a step.

The pair is chosen by its gain to second order (Fan, Chen and Lin, 2005). A step costs O(n), so
this wins where many rows are free and Q is well conditioned.
"""

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.compiled import NO_KEY, brief, compiled, index_of, key
from musvmstat.solvers.kernel.primitives import larger, row_of, smaller, start_of

_FLAT = 1e-15


@compiled
def smo(
    Q: Array,
    z: Array,
    diagonal: Array,
    shift: float,
    lo: Array,
    hi: Array,
    a: Array,
    h: Array,
    tolerance: float,
    steps: int,
) -> bool:
    """Improve a and h in place. Returns whether no pair's violation exceeds `tolerance`."""
    n, flat = len(a), _FLAT * shift
    z, diagonal, lo, hi = start_of(z), start_of(diagonal), start_of(lo), start_of(hi)
    a, h = start_of(a), start_of(h)
    q_i, q_j, change, pull, level = row_of(Q, 0), row_of(Q, 0), 0.0, 0.0, h[0]
    for step in range(steps + 1):
        best = NO_KEY
        for k in range(n):
            h_k = h[k] - change * (q_i[k] - q_j[k]) - pull * z[k]
            h[k] = h_k
            # Measured from the last pair's level, differences survive the key's rounding.
            best = larger(best, key(h_k - level, k) if a[k] < hi[k] else NO_KEY)
        if best == NO_KEY:
            return True
        if step == steps:
            break
        i, best = index_of(best), NO_KEY
        q_i, level, own, z_i = row_of(Q, i), h[i], diagonal[i], z[i]
        for k in range(n):
            slope = level - h[k]
            gain = (
                slope * slope / larger(own + diagonal[k] - 2.0 * q_i[k] + (z_i - z[k]) ** 2, flat)
            )
            best = larger(best, key(gain, k) if (a[k] > lo[k]) & (slope > tolerance) else NO_KEY)
        if best == NO_KEY:
            return True
        j = index_of(best)
        q_j, rise, fall = row_of(Q, j), hi[i] - a[i], a[j] - lo[j]
        curvature = larger(own + diagonal[j] - 2.0 * q_i[j] + (z_i - z[j]) ** 2, flat)
        change = smaller((level - h[j]) / curvature, smaller(rise, fall))
        pull = change * (z_i - z[j])
        a[i] = hi[i] if change == rise else smaller(a[i] + change, hi[i])
        a[j] = lo[j] if change == fall else larger(a[j] - change, lo[j])
    return False


@brief
def count_changes(a: Array, lo: Array, hi: Array, sides: Array) -> int:
    """Record in `sides` the bound that each row is at, if any, and count the rows that moved."""
    count = 0
    for k in range(len(a)):
        side = 2 * (a[k] == hi[k]) + (a[k] == lo[k])
        count += side != sides[k]
        sides[k] = side
    return count


@brief
def count_inside(a: Array, lo: Array, hi: Array) -> int:
    count = 0
    for k in range(len(a)):
        count += (lo[k] < a[k]) & (a[k] < hi[k])
    return count
