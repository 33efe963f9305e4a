"""An upper Cholesky factor R, in the leading m x m corner of its array, as columns come and go.

The solves take four rows at a time: rows are short, and a loop's overhead outweighs its work.
"""

import math

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.compiled import compiled, subroutine
from musvmstat.solvers.kernel.primitives import Pointer, larger, row_of, start_of

_RIDGE = 1e-13


@subroutine
def pivot(remainder: float, diagonal: float) -> float:
    """R's diagonal entry. A tiny ridge keeps it positive where the matrix is singular."""
    return math.sqrt(larger(remainder, 0.0) + _RIDGE * diagonal)


@subroutine
def solve_transposed(R: Array, m: int, x: Pointer) -> None:
    """Overwrite x with the solution of R'u = x."""
    head = m % 4
    for i in range(head):
        r0 = row_of(R, i)
        x[i] = x0 = x[i] / r0[i]
        for j in range(i + 1, m):
            x[j] -= x0 * r0[j]
    for i in range(head, m, 4):
        i1, i2, i3 = i + 1, i + 2, i + 3
        r0, r1, r2, r3 = row_of(R, i), row_of(R, i1), row_of(R, i2), row_of(R, i3)
        x[i] = x0 = x[i] / r0[i]
        x[i1] = x1 = (x[i1] - x0 * r0[i1]) / r1[i1]
        x[i2] = x2 = (x[i2] - x0 * r0[i2] - x1 * r1[i2]) / r2[i2]
        x[i3] = x3 = (x[i3] - x0 * r0[i3] - x1 * r1[i3] - x2 * r2[i3]) / r3[i3]
        for j in range(i + 4, m):
            x[j] -= x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]


@subroutine
def solve(R: Array, m: int, y: Pointer, x: Pointer) -> None:
    """Fill x with the solution of Rx = y."""
    head = m % 4
    for i in range(m - 4, head - 1, -4):
        i1, i2, i3 = i + 1, i + 2, i + 3
        r0, r1, r2, r3 = row_of(R, i), row_of(R, i1), row_of(R, i2), row_of(R, i3)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(i + 4, m):
            known = x[j]
            s0 += r0[j] * known
            s1 += r1[j] * known
            s2 += r2[j] * known
            s3 += r3[j] * known
        x[i3] = x3 = (y[i3] - s3) / r3[i3]
        x[i2] = x2 = (y[i2] - s2 - x3 * r2[i3]) / r2[i2]
        x[i1] = x1 = (y[i1] - s1 - x3 * r1[i3] - x2 * r1[i2]) / r1[i1]
        x[i] = (y[i] - s0 - x3 * r0[i3] - x2 * r0[i2] - x1 * r0[i1]) / r0[i]
    for i in range(head - 1, -1, -1):
        r0, s0 = row_of(R, i), 0.0
        for j in range(i + 1, m):
            s0 += r0[j] * x[j]
        x[i] = (y[i] - s0) / r0[i]


@subroutine
def delete_column(R: Array, m: int, k: int, y: Pointer, w: Pointer, v: Pointer) -> None:
    """Remove column k by Givens rotations, which also turn y and w, two solutions of R'u = x.

    v is scratch space.
    """
    for i in range(k):
        row = row_of(R, i)
        for j in range(k, m - 1):
            row[j] = row[j + 1]
    row = row_of(R, k)
    for j in range(k, m):
        v[j] = row[j]
    y_left, w_left = y[k], w[k]
    for i in range(k + 1, m):
        row, above = row_of(R, i), row_of(R, i - 1)
        scale = 1.0 / math.sqrt(row[i] * row[i] + v[i] * v[i])
        c, s = row[i] * scale, v[i] * scale
        for j in range(i, m):
            below, left = row[j], v[j]
            above[j - 1] = c * below + s * left
            v[j] = c * left - s * below
        y[i - 1], y_left = c * y[i] + s * y_left, c * y_left - s * y[i]
        w[i - 1], w_left = c * w[i] + s * w_left, c * w_left - s * w[i]


@compiled
def factor_panel(
    Q: Array, z: Array, shift: float, free: Array, start: int, earlier: Array, R: Array
) -> None:
    """Some rows of the factor of (Q + zz' + shift)[free, free], from row `start`.

    `earlier` has a row for each, and holds what the rows of R above the panel account for.
    """
    m = len(free)
    z, free = start_of(z), start_of(free)
    for k in range(len(earlier)):
        i = start + k
        q, z_i, row, known = row_of(Q, free[i]), z[free[i]], row_of(R, i), row_of(earlier, k)
        for j in range(i, m):
            row[j] = q[free[j]] + z_i * z[free[j]] + shift - known[j - start]
        head = start + k % 4
        for p in range(start, head):
            r0 = row_of(R, p)
            x0 = r0[i]
            for j in range(i, m):
                row[j] -= x0 * r0[j]
        for p in range(head, i, 4):
            r0, r1, r2, r3 = row_of(R, p), row_of(R, p + 1), row_of(R, p + 2), row_of(R, p + 3)
            x0, x1, x2, x3 = r0[i], r1[i], r2[i], r3[i]
            for j in range(i, m):
                row[j] -= x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]
        root = pivot(row[i], q[free[i]] + z_i * z_i + shift)
        inverse = 1.0 / root
        for j in range(i, m):
            row[j] *= inverse
        row[i] = root
