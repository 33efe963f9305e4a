"""The Gaussian kernel's matrix in one vectorised pass, exact to rounding for any tau."""

import math

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.kernel.compiled import compiled
from musvmstat.solvers.kernel.primitives import larger, row_of, smaller, start_of

_LOG2_E = 1 / math.log(2)
_LOG_2 = math.log(2)
_NEGLIGIBLE = 70.0  # exp(-70) is 4e-31; smaller values become 0, so no product is subnormal
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))


@compiled
def exponentiate(values: Array) -> None:
    """Replace exponents, which are at most 0 but for rounding, by their exponentials."""
    n, values = len(values), start_of(values)
    for j in range(n):
        t = smaller(larger(-values[j], 0.0), _NEGLIGIBLE)
        halvings = np.int64(t * _LOG2_E + 0.5)
        u, series = halvings * _LOG_2 - t, 0.0
        for coefficient in _TAYLOR:
            series = series * u + coefficient
        power = np.int64((1023 - halvings) << 52).view(np.float64)
        values[j] = series * power if t < _NEGLIGIBLE else 0.0


@compiled
def fill_exponents(A: Array, B_columns: Array, tau: float, out: Array) -> None:
    """out[i, j] = -tau |A[i] - B[j]|^2, where `B_columns` is B transposed."""
    n = out.shape[1]
    for i in range(len(A)):
        point, row = row_of(A, i), row_of(out, i)
        for j in range(n):
            row[j] = 0.0
        for k in range(len(B_columns)):
            b, x = row_of(B_columns, k), point[k]
            for j in range(n):
                row[j] -= tau * ((b[j] - x) * (b[j] - x))
