"""The Gaussian kernel's matrix in one vectorised pass, exact to rounding for any tau."""

import math

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.compiled import compiled

_LOG2_E = 1 / math.log(2)
_LOG_2 = math.log(2)
_NEGLIGIBLE = 70.0  # exp(-70) is 4e-31; smaller values become 0, so no product is subnormal
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@compiled
def fill_gaussian(A: Array, B_columns: Array, tau: float, out: Array) -> None:
    """out[i, j] = exp(-tau |A[i] - B[j]|^2), where `B_columns` is B transposed."""
    d, n = B_columns.shape
    whole = d - d % 4
    for i in range(len(A)):
        x, row = A[i], out[i]
        for j in range(n):
            row[j] = 0.0
        for k in range(0, whole, 4):
            b0, b1, b2, b3 = B_columns[k], B_columns[k + 1], B_columns[k + 2], B_columns[k + 3]
            x0, x1, x2, x3 = x[k], x[k + 1], x[k + 2], x[k + 3]
            for j in range(n):
                d0, d1, d2, d3 = b0[j] - x0, b1[j] - x1, b2[j] - x2, b3[j] - x3
                row[j] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
        for k in range(whole, d):
            b0, x0 = B_columns[k], x[k]
            for j in range(n):
                row[j] += (b0[j] - x0) * (b0[j] - x0)
        for j in range(n):
            t = min(tau * row[j], _NEGLIGIBLE)
            halvings = np.int64(t * _LOG2_E + 0.5)
            u, series = halvings * _LOG_2 - t, 0.0
            for coefficient in _TAYLOR:
                series = series * u + coefficient
            power = np.int64((1023 - halvings) << 52).view(np.float64)
            row[j] = series * power if t < _NEGLIGIBLE else 0.0


@compiled
def add_outer(u: Array, v: Array, out: Array) -> None:
    for i in range(len(u)):
        row, u_i = out[i], u[i]
        for j in range(len(v)):
            row[j] += u_i * v[j]
