"""LLVM intrinsics for kernels: SIMD on rows of BLOCK numbers, prefetch, borrowing and a fast logarithm."""

from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.numerics.arrays import Floats, kernel

BLOCK = 64  # columns solved together, so that each edge costs a few SIMD instructions


def aligned_zeros(rows: int, dtype: type[np.floating[Any]]) -> Floats:
    """Shape (rows, BLOCK), starting on a cache line so that no vector straddles two."""
    flat = np.zeros((rows + 1) * BLOCK, dtype)
    skip = -flat.ctypes.data % 64 // flat.itemsize
    return cast(Floats, flat[skip : skip + rows * BLOCK].reshape(rows, BLOCK))


def _simd_axpy(typing_context: Any, target: Any, row: Any, factor: Any, source: Any, source_row: Any) -> Any:
    """`target[row] += factor * source[source_row]` for C arrays of BLOCK columns, as one SIMD operation.

    A plain loop is compiled with aliasing checks that cost more than the sum.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, int32 = ir.VectorType(context.get_value_type(target.dtype), BLOCK), ir.IntType(32)

        def address(at: int) -> Any:
            data = context.make_array(signature.args[at])(context, builder, args[at]).data
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [args[at + 1]])

        first = builder.insert_element(vector(None), args[2], int32(0))
        broadcast = builder.shuffle_vector(first, first, ir.VectorType(int32, BLOCK)(None))
        product = builder.fmul(broadcast, builder.load(address(3), align=4), flags=["fast"])
        builder.store(builder.fadd(builder.load(address(0), align=4), product, flags=["fast"]), address(0), 4)
        return context.get_dummy_value()

    return types.void(target, types.intp, target.dtype, source, types.intp), codegen


def _bits_above(typing_context: Any, values: Any, start: Any, bound: Any) -> Any:
    """A bit for each of BLOCK floats or unsigned `values` from `start` on: whether it is above `bound`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, int32 = ir.VectorType(context.get_value_type(values.dtype), BLOCK), ir.IntType(32)
        first = builder.gep(context.make_array(values)(context, builder, args[0]).data, [args[1]])
        block = builder.load(builder.bitcast(first, vector.as_pointer()), align=1)
        one = builder.insert_element(vector(None), args[2], int32(0))
        bounds = builder.shuffle_vector(one, one, ir.VectorType(int32, BLOCK)(None))
        compare = builder.fcmp_ordered if isinstance(values.dtype, types.Float) else builder.icmp_unsigned
        return builder.bitcast(compare(">", block, bounds), ir.IntType(BLOCK))

    return types.int64(values, types.intp, values.dtype), codegen


def _alloca_row(typing_context: Any, like: Any) -> Any:
    """A pointer to one row of `like`'s type on the stack, where the compiler can move it to registers."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(like.dtype)
        return builder.bitcast(
            cgutils.alloca_once(builder, ir.VectorType(element, BLOCK)), element.as_pointer()
        )

    return types.CPointer(like.dtype)(like), codegen


simd_axpy, bits_above, alloca_row = intrinsic(_simd_axpy), intrinsic(_bits_above), intrinsic(_alloca_row)


def _prefetch(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch the cache line of `matrix[row, column]`. It is only a hint, and cannot fault."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(matrix)(context, builder, args[0])
        indices = [context.cast(builder, args[at], signature.args[at], types.intp) for at in (1, 2)]
        pointer = cgutils.get_item_pointer(context, builder, matrix, array, indices)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read, locality, data_cache = int32(0), int32(3), int32(1)
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), read, locality, data_cache])
        return context.get_dummy_value()

    return types.void(matrix, row, column), codegen


def _borrowed(typing_context: Any, arrays: Any) -> Any:
    """An array, or a tuple that holds some, with no reference counts. Give it only a kernel's arguments.

    The caller keeps those alive. Otherwise each slice and call counts atomically, a sixth of a list's time.
    No view of the result may outlive them.
    """

    def uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
            return array._getvalue()
        for at, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            part = uncounted(context, builder, member, builder.extract_value(value, at))
            value = builder.insert_value(value, part, at)
        return value

    return arrays(arrays), lambda context, builder, _, args: uncounted(context, builder, arrays, args[0])


prefetch, borrowed = intrinsic(_prefetch), intrinsic(_borrowed)


@kernel()
def aligned_empty(count: int) -> Floats:
    """It starts on a cache line."""
    flat = np.empty(count + 16, np.float32)
    skip = -np.int64(flat.ctypes.data) % 64 // 4
    return flat[skip : skip + count]


@kernel(inline="always")
def log_ratio(above: np.float32, below: np.float32) -> np.float32:
    """log(above / below) to 1e-5, with one division and in a form that vectorises."""
    bits = np.float32(below).view(np.int32)
    twos = np.int32(np.int32(np.float32(above).view(np.int32) - bits + (1 << 22)) >> 23)
    near = np.int32(bits + (twos << 23)).view(np.float32)
    ratio = (above - near) / (above + near)
    square = ratio * ratio
    series = np.float32(2) + square * (np.float32(2 / 3) + square * np.float32(2 / 5))
    return ratio * series + np.float32(twos) * np.float32(0.6931471805599453)
