"""Bare pointers, max and min for the compiled loops: numba's own take much longer to compile.

A slice, or an index that might be negative, makes numba emit dozens of instructions for LLVM to
remove again. A pointer is indexed as an array is, from zero, and takes two. Neither checks bounds.
numba compiles a function for max or min, where one comparison will do.
"""

from typing import Any, TypeAlias

from numba import extending
from numba.core import types

Pointer: TypeAlias = Any
_intrinsic: Any = extending.intrinsic  # callers leave out the first argument, the typing context


@_intrinsic
def start_of(_: Any, vector: Any) -> Any:
    """A pointer to the first entry of a contiguous vector."""
    if vector.layout != "C":
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return context.make_array(vector)(context, builder, values[0]).data

    return types.CPointer(vector.dtype)(vector), emit


@_intrinsic
def row_of(_: Any, matrix: Any, i: Any) -> Any:
    """A pointer to the first entry of row i of a matrix that is stored by rows."""
    if matrix.layout != "C":
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(matrix)(context, builder, values[0])
        width = builder.extract_value(array.shape, 1)
        return builder.gep(array.data, [builder.mul(values[1], width)])

    return types.CPointer(matrix.dtype)(matrix, types.intp), emit


def _selector(comparison: str) -> Any:
    @_intrinsic
    def select(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered if kind == types.float64 else builder.icmp_signed
            return builder.select(compare(comparison, values[1], values[0]), values[1], values[0])

        return kind(kind, kind), emit

    return select


larger, smaller = _selector(">"), _selector("<")
