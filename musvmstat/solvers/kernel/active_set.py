"""An active-set method for  min a'Qa / 2 - p'a,  lo <= a <= hi,  sum(a) = 0;  h is p - Qa.

It is hard because a smooth kernel makes Q singular to working precision. The free rows F keep a
Cholesky factor R of Q[F, F] + shift + a tiny ridge. The shift, added to every entry, changes
nothing where sum(a) = 0. The ridge only shortens steps, never moves the optimum: along a flat
direction the step is huge, and a bound ends it.

With w = R^-T 1 and h[F] = R'y + level, where y is orthogonal to w, Newton's step is R^-1 y.
"""

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.cholesky import delete_column, pivot, solve, solve_transposed
from musvmstat.solvers.kernel.compiled import (
    CHUNK,
    NO_KEY,
    compiled,
    index_of,
    key,
    subroutine,
    subtract_product,
)
from musvmstat.solvers.kernel.primitives import Pointer, larger, row_of, smaller, start_of

FLOAT_ROWS, INTEGER_ROWS = 6, 3  # of the work arrays
_WORTH_ENTERING = 0.3  # of the worst violation


@subroutine
def _append(
    Q: Array, z: Pointer, shift: float, R: Array, free: Pointer, m: int, j: int, column: Pointer
) -> None:
    """Make row j the m-th free row, leaving R's new column in `column` too."""
    q = row_of(Q, j)
    for k in range(m):
        column[k] = q[free[k]] + z[j] * z[free[k]] + shift
    solve_transposed(R, m, column)
    square = 0.0
    for k in range(m):
        row_of(R, k)[m] = column[k]
        square += column[k] * column[k]
    diagonal = q[j] + z[j] * z[j] + shift
    row_of(R, m)[m] = column[m] = pivot(diagonal - square, diagonal)
    free[m] = j


@subroutine
def _remove(
    R: Array, free: Pointer, m: int, k: int, y: Pointer, w: Pointer, spare: Pointer
) -> None:
    delete_column(R, m, k, y, w, spare)
    for i in range(k, m - 1):
        free[i] = free[i + 1]


@subroutine
def _violation(excess: float, a: float, lo: float, hi: float) -> float:
    return larger(excess if a < hi else 0.0, -excess if a > lo else 0.0)


@subroutine
def _price(
    h: Pointer, level: float, a: Pointer, lo: Pointer, hi: Pointer, is_free: Pointer, n: int,
    keys: Pointer, count: int,
) -> None:  # fmt: skip
    """Put in `keys` the worst violator in each of `count` stretches of the n rows."""
    for k in range(count):
        best = NO_KEY
        for j in range(k * n // count, (k + 1) * n // count):
            violation = _violation(h[j] - level, a[j], lo[j], hi[j])
            best = larger(best, key(0.0 if is_free[j] else violation, j))
        keys[k] = best


@compiled
def active_set(
    Q: Array,
    z: Array,
    shift: float,
    lo: Array,
    hi: Array,
    a: Array,
    h: Array,
    tolerance: float,
    R: Array,
    free: Array,
    m: int,
    most_free: int,
    floats: Array,
    integers: Array,
) -> tuple[bool, int, float]:
    """Improve a and h in place, until more than `most_free` rows are free or a chunk is spent.

    Returns whether no violation exceeds `tolerance`, the number of free rows, and the work done.
    """
    n = len(a)
    z, lo, hi = start_of(z), start_of(lo), start_of(hi)
    a, h, free = start_of(a), start_of(h), start_of(free)
    y, w, step = row_of(floats, 0), row_of(floats, 1), row_of(floats, 2)
    column, before, moved = row_of(floats, 3), row_of(floats, 4), row_of(floats, 5)
    is_free, touched, keys = row_of(integers, 0), row_of(integers, 1), row_of(integers, 2)
    work = 0.0

    # Another method may have moved a since the factor was last used.
    for k in range(m - 1, -1, -1):
        if not lo[free[k]] < a[free[k]] < hi[free[k]]:
            _remove(R, free, m, k, y, w, column)
            work += m * (m - k)
            m -= 1
            if work > CHUNK:
                return False, m, work
    for j in range(n):
        is_free[j] = 0
    for k in range(m):
        is_free[free[k]] = 1
    for j in range(n):
        if not is_free[j] and (lo[j] < a[j] < hi[j] or (m == 0 and j == n - 1)):
            _append(Q, z, shift, R, free, m, j, column)
            is_free[j] = 1
            m += 1
            work += m * m / 2
            if work > CHUNK:
                return False, m, work

    level = h[free[0]]
    for k in range(m):
        y[k], w[k] = h[free[k]] - level, 1.0
    solve_transposed(R, m, y)
    solve_transposed(R, m, w)

    candidates, worst = 0, 0.0
    while True:
        # Updating all of h costs n m, so a few candidates enter between updates.
        n_touched = m
        for k in range(m):
            touched[k], before[k] = free[k], a[free[k]]
        stationary = candidates > 0
        while True:
            while not stationary:
                wy = ww = 0.0
                for k in range(m):
                    wy += w[k] * y[k]
                    ww += w[k] * w[k]
                level += wy / ww
                for k in range(m):
                    y[k] -= wy / ww * w[k]
                if m == 1:
                    break
                solve(R, m, y, step)
                length, blocker = 1.0, m
                for k in range(m):
                    i = free[k]
                    room = (hi[i] if step[k] > 0 else lo[i]) - a[i]
                    if abs(room) < length * abs(step[k]):
                        length, blocker = room / step[k], k
                for k in range(m):
                    i = free[k]
                    a[i] = smaller(larger(a[i] + length * step[k], lo[i]), hi[i])
                    y[k] *= 1.0 - length
                work += m * m + 500
                if blocker == m:
                    break
                i = free[blocker]
                a[i], is_free[i] = hi[i] if step[blocker] > 0 else lo[i], 0
                _remove(R, free, m, blocker, y, w, column)
                m -= 1
                if work > CHUNK:
                    break

            best = 0
            for k in range(candidates):
                if keys[k] > keys[best]:
                    best = k
            if (
                candidates == 0
                or keys[best] < key(larger(tolerance, _WORTH_ENTERING * worst), 0)
                or work > CHUNK
            ):
                break
            j, keys[best] = index_of(keys[best]), NO_KEY
            q, excess = row_of(Q, j), h[j] - level
            for k in range(n_touched):
                i = touched[k]
                excess -= (q[i] + z[j] * z[i]) * (a[i] - before[k])
            stationary = _violation(excess, a[j], lo[j], hi[j]) <= larger(
                tolerance, _WORTH_ENTERING * worst
            )
            if not stationary:
                _append(Q, z, shift, R, free, m, j, column)
                wy = ww = 0.0
                for k in range(m):
                    wy += column[k] * y[k]
                    ww += column[k] * w[k]
                y[m], w[m] = (excess - wy) / column[m], (1.0 - ww) / column[m]
                touched[n_touched], before[n_touched], is_free[j] = j, a[j], 1
                n_touched += 1
                m += 1

        for k in range(n_touched):
            moved[k] = a[touched[k]] - before[k]
        subtract_product(Q, z, touched, moved, n_touched, h)
        work += n * (n_touched + 4)
        candidates = smaller(smaller(4 + m // 4, n), len(R) - m if len(R) < n else n)
        _price(h, level, a, lo, hi, is_free, n, keys, candidates)
        top = NO_KEY
        for k in range(candidates):
            top = larger(top, keys[k])
        j = index_of(top)
        worst = 0.0 if is_free[j] else _violation(h[j] - level, a[j], lo[j], hi[j])
        if work > CHUNK or m > most_free:
            return False, m, work
        if worst <= 1.001 * tolerance:  # keys round their values down
            return True, m, work
