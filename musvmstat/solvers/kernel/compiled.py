"""How the solver's loops are compiled, and what they share.

The loops allocate nothing, see one signature each and index bare pointers, so that the first
compile is short. An index into an array could be negative, which also hinders vectorising.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from musvmstat.core.arrays import Array
from musvmstat.solvers.compilation import compile_cached
from musvmstat.solvers.kernel.pipeline import LoopCompiler, compile_into_callers
from musvmstat.solvers.kernel.primitives import Pointer, row_of, start_of

# Sums may be reordered; infinities and signed zeros keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # there are no array expressions to fuse
    "_nrt": False,  # no reference counts: on short rows they cost more than the arithmetic
}

# Multiply-adds after which a loop returns to Python, where Ctrl-C is seen.
CHUNK = 2e8

_INDEX_BITS = 2**20 - 1
NO_KEY = -(2**63)


def compiled(function: Callable[..., Any], nogil: bool = True) -> Any:
    """Compile a loop that only Python calls.

    Were another loop to call it, it would have two copies, with sums in different orders, and
    which copy runs would depend on whether the code came from the cache.
    """
    return compile_cached(function, nogil=nogil, pipeline_class=LoopCompiler, **_OPTIONS)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a loop that only other loops call."""
    return compile_into_callers(function, **_OPTIONS)


def brief(function: Callable[..., Any]) -> Any:
    """Compile a loop that keeps the GIL: one pass over the rows is quicker than winning it back."""
    return compiled(function, nogil=False)


@subroutine
def key(value: float, index: int) -> Any:
    """An integer that sorts as `value` does and carries `index`: an argmax that vectorises."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & (2**63 - 1))) & ~_INDEX_BITS) | index


@subroutine
def index_of(packed: int) -> int:
    """The index that `key` packed."""
    return packed & _INDEX_BITS


@subroutine
def subtract_rows(Q: Array, rows: Pointer, weights: Pointer, count: int, out: Pointer) -> None:
    """out -= the sum of weights[k] Q[rows[k]] over k < count."""
    n, whole = len(Q), count - count % 4
    for k in range(0, whole, 4):
        q0, q1 = row_of(Q, rows[k]), row_of(Q, rows[k + 1])
        q2, q3 = row_of(Q, rows[k + 2]), row_of(Q, rows[k + 3])
        w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for j in range(n):
            out[j] -= w0 * q0[j] + w1 * q1[j] + w2 * q2[j] + w3 * q3[j]
    for k in range(whole, count):
        q0, w0 = row_of(Q, rows[k]), weights[k]
        for j in range(n):
            out[j] -= w0 * q0[j]


@subroutine
def subtract_product(
    Q: Array, z: Pointer, rows: Pointer, weights: Pointer, count: int, out: Pointer
) -> None:
    """out -= the same weighted sum of rows as in `subtract_rows`, of Q + zz' in place of Q."""
    subtract_rows(Q, rows, weights, count, out)
    pull = 0.0
    for k in range(count):
        pull += weights[k] * z[rows[k]]
    for j in range(len(Q)):
        out[j] -= pull * z[j]


@compiled
def multiply(Q: Array, a: Array, out: Array, weights: Array, rows: Array) -> None:
    """out = Qa for a symmetric Q, from the rows where a is not zero."""
    a, out, weights, rows = start_of(a), start_of(out), start_of(weights), start_of(rows)
    count = 0
    for i in range(len(Q)):
        out[i], rows[count], weights[count] = 0.0, i, -a[i]
        count += a[i] != 0.0
    subtract_rows(Q, rows, weights, count, out)
