"""How the solver's loops are compiled, and what they share.

The loops allocate nothing and see one signature each, so that the first compile is short. They
index slices from zero, because only then can the compiler vectorise them.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from musvmstat.core.arrays import Array

# Sums may be reordered; infinities and signed zeros keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    # Else a loop has a copy in each caller, with sums in another order, and which copy runs
    # depends on whether the code was just compiled or came from the cache.
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts: on short rows they cost more than the arithmetic
}

# Multiply-adds after which a loop returns to Python, where Ctrl-C is seen.
CHUNK = 2e8

_INDEX_BITS = 2**20 - 1
NO_KEY = -(2**63)


def compiled(function: Callable[..., Any], nogil: bool = True) -> Any:
    try:
        return numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)
    except RuntimeError:  # no folder can hold the cache
        return numba.njit(nogil=nogil, **_OPTIONS)(function)


def brief(function: Callable[..., Any]) -> Any:
    """For one pass over the rows, which takes less time than winning the GIL back would."""
    return compiled(function, nogil=False)


@compiled
def key(value: float, index: int) -> Any:
    """An integer that sorts as `value` does and carries `index`: an argmax that vectorises."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & (2**63 - 1))) & ~_INDEX_BITS) | index


@compiled
def index_of(packed: int) -> int:
    return packed & _INDEX_BITS


@compiled
def subtract_rows(Q: Array, rows: Array, weights: Array, count: int, out: Array) -> None:
    """out -= the sum of weights[k] Q[rows[k]] over k < count."""
    whole = count - count % 4
    for k in range(0, whole, 4):
        q0, q1, q2, q3 = Q[rows[k]], Q[rows[k + 1]], Q[rows[k + 2]], Q[rows[k + 3]]
        w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(len(out)):
            out[j] -= w0 * q0[j] + w1 * q1[j] + w2 * q2[j] + w3 * q3[j]
    for k in range(whole, count):
        q0, w0 = Q[rows[k]], weights[k]
        for j in range(len(out)):
            out[j] -= w0 * q0[j]


@compiled
def subtract_product(
    Q: Array, z: Array, rows: Array, weights: Array, count: int, out: Array
) -> None:
    """As `subtract_rows`, for Q + zz'."""
    subtract_rows(Q, rows, weights, count, out)
    pull = 0.0
    for k in range(count):
        pull += weights[k] * z[rows[k]]
    for j in range(len(out)):
        out[j] -= pull * z[j]


@compiled
def multiply(Q: Array, a: Array, out: Array, weights: Array, rows: Array) -> None:
    """out = Qa for a symmetric Q, from the rows where a is not zero."""
    count = np.int64(0)  # a literal would compile `subtract_rows` twice
    for i in range(len(a)):
        out[i], rows[count], weights[count] = 0.0, i, -a[i]
        count += a[i] != 0.0
    subtract_rows(Q, rows, weights, count, out)
