"""A cache hint for kernels, whose tables on a large platform are far larger than the processor's caches."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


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
