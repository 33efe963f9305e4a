"""An upper Cholesky factor R, in the leading m x m corner of its array, as columns come and go.

The solves take four rows at a time: rows are short, and a loop's overhead outweighs its work.
"""

import math

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.compiled import compiled

_RIDGE = 1e-13


@compiled
def pivot(remainder: float, diagonal: float) -> float:
    """R's diagonal entry. A tiny ridge keeps it positive where the matrix is singular."""
    return math.sqrt(max(remainder, 0.0) + _RIDGE * diagonal)


@compiled
def solve_transposed(R: Array, m: int, x: Array) -> None:
    """Overwrite x with the solution of R'u = x."""
    head = m % 4
    for i in range(head):
        x[i] /= R[i, i]
        x0, r0, rest = x[i], R[i, i + 1 : m], x[i + 1 : m]
        for j in range(len(rest)):
            rest[j] -= x0 * r0[j]
    for i in range(head, m, 4):
        i1, i2, i3, after = i + 1, i + 2, i + 3, i + 4
        x0 = x[i] / R[i, i]
        x1 = (x[i1] - x0 * R[i, i1]) / R[i1, i1]
        x2 = (x[i2] - x0 * R[i, i2] - x1 * R[i1, i2]) / R[i2, i2]
        x3 = (x[i3] - x0 * R[i, i3] - x1 * R[i1, i3] - x2 * R[i2, i3]) / R[i3, i3]
        x[i], x[i1], x[i2], x[i3] = x0, x1, x2, x3
        r0, r1, r2, r3 = R[i, after:m], R[i1, after:m], R[i2, after:m], R[i3, after:m]
        rest = x[after:m]
        for j in range(len(rest)):
            rest[j] -= x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]


@compiled
def solve(R: Array, m: int, y: Array, x: Array) -> None:
    """Fill x with the solution of Rx = y."""
    head = m % 4
    for i in range(m - 4, head - 1, -4):
        i1, i2, i3, after = i + 1, i + 2, i + 3, i + 4
        r0, r1, r2, r3 = R[i, after:m], R[i1, after:m], R[i2, after:m], R[i3, after:m]
        rest = x[after:m]
        s0 = s1 = s2 = s3 = 0.0
        for j in range(len(rest)):
            s0 += r0[j] * rest[j]
            s1 += r1[j] * rest[j]
            s2 += r2[j] * rest[j]
            s3 += r3[j] * rest[j]
        x3 = (y[i3] - s3) / R[i3, i3]
        x2 = (y[i2] - s2 - x3 * R[i2, i3]) / R[i2, i2]
        x1 = (y[i1] - s1 - x3 * R[i1, i3] - x2 * R[i1, i2]) / R[i1, i1]
        x[i] = (y[i] - s0 - x3 * R[i, i3] - x2 * R[i, i2] - x1 * R[i, i1]) / R[i, i]
        x[i1], x[i2], x[i3] = x1, x2, x3
    for i in range(head - 1, -1, -1):
        r0, rest = R[i, i + 1 : m], x[i + 1 : m]
        s0 = 0.0
        for j in range(len(rest)):
            s0 += r0[j] * rest[j]
        x[i] = (y[i] - s0) / R[i, i]


@compiled
def delete_column(R: Array, m: int, k: int, y: Array, w: Array, spare: Array) -> None:
    """Remove column k by Givens rotations, which also turn y and w, two solutions of R'u = x."""
    for i in range(k):
        row = R[i, k:m]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    row, v = R[k, k:m], spare[k:m]
    for j in range(len(row)):
        v[j] = row[j]
    y_left, w_left = y[k], w[k]
    for i in range(k + 1, m):
        row, above, v = R[i, i:m], R[i - 1, i - 1 : m - 1], spare[i:m]
        scale = 1.0 / math.sqrt(row[0] * row[0] + v[0] * v[0])
        c, s = row[0] * scale, v[0] * scale
        for j in range(len(row)):
            below, left = row[j], v[j]
            above[j] = c * below + s * left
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
    for k in range(len(earlier)):
        i = start + k
        q, z_i, row = Q[free[i]], z[free[i]], R[i, i:m]
        columns, known = free[i:], earlier[k, k:]
        for j in range(len(row)):
            row[j] = q[columns[j]] + z_i * z[columns[j]] + shift - known[j]
        head = start + k % 4
        for p in range(start, head):
            r0 = R[p, i:m]
            x0 = r0[0]
            for j in range(len(row)):
                row[j] -= x0 * r0[j]
        for p in range(head, i, 4):
            r0, r1, r2, r3 = R[p, i:m], R[p + 1, i:m], R[p + 2, i:m], R[p + 3, i:m]
            x0, x1, x2, x3 = r0[0], r1[0], r2[0], r3[0]
            for j in range(len(row)):
                row[j] -= x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]
        root = pivot(row[0], q[free[i]] + z_i * z_i + shift)
        inverse = 1.0 / root
        for j in range(len(row)):
            row[j] *= inverse
        row[0] = root
