"""LLVM intrinsics for kernels: rows of BLOCK numbers as single vectors, and a cache hint."""

from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.numerics.arrays import Floats

BLOCK = 64  # columns solved together, so that each edge costs a few vector instructions


def aligned_zeros(rows: int, real: type[np.floating[Any]]) -> Floats:
    """Shape (rows, BLOCK), starting on a cache line so that no vector straddles two."""
    flat = np.zeros((rows + 1) * BLOCK, real)
    skip = -flat.ctypes.data % 64 // flat.itemsize
    return cast(Floats, flat[skip : skip + rows * BLOCK].reshape(rows, BLOCK))


def _add_lanes(typing_context: Any, target: Any, row: Any, factor: Any, source: Any, source_row: Any) -> Any:
    """`target[row] += factor * source[source_row]` for C arrays of BLOCK columns, as one vector operation.

    As a loop it is compiled with overlap checks that cost more than the sum.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, word = ir.VectorType(context.get_value_type(target.dtype), BLOCK), ir.IntType(32)

        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, values[at]).data
            return builder.gep(builder.bitcast(data, lanes.as_pointer()), [values[at + 1]])

        first = builder.insert_element(lanes(None), values[2], word(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(word, BLOCK)(None))
        added = builder.fmul(factors, builder.load(address(3), align=4), flags=["fast"])
        builder.store(builder.fadd(builder.load(address(0), align=4), added, flags=["fast"]), address(0), 4)
        return context.get_dummy_value()

    return types.void(target, types.intp, target.dtype, source, types.intp), generate


def _stack_lanes(typing_context: Any, like: Any) -> Any:
    """A pointer to one row of `like`'s type on the stack, where the compiler can move it to registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = context.get_value_type(like.dtype)
        return builder.bitcast(
            cgutils.alloca_once(builder, ir.VectorType(number, BLOCK)), number.as_pointer()
        )

    return types.CPointer(like.dtype)(like), generate


add_lanes, stack_lanes = intrinsic(_add_lanes), intrinsic(_stack_lanes)


def _prefetch(typing_context: Any, table: Any, row: Any, column: Any) -> Any:
    """Start loading `table[row, column]`. It changes nothing, and cannot fault."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        place = [context.cast(builder, values[at], signature.args[at], types.intp) for at in (1, 2)]
        pointer = cgutils.get_item_pointer(context, builder, table, array, place)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = word(0), word(3), word(1)
        builder.call(
            function, [builder.bitcast(pointer, cgutils.voidptr_t), for_reading, keep_close, is_data]
        )
        return context.get_dummy_value()

    return types.void(table, row, column), generate


prefetch = intrinsic(_prefetch)
