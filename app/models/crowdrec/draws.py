"""Random draws for kernels. They come from a counter, so that a seed gives one result on any thread."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.numerics.arrays import Floats, kernel
from app.numerics.intrinsics import BLOCK, aligned_zeros

LANES = 16  # topics that `draw_topic` weighs as one vector
FUSED = ("contract",)


@kernel(inline="always")
def uniforms(counter: int) -> tuple[float, float]:
    """Two independent numbers in (0, 1): the halves of SplitMix64's output at that position."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    high, low = np.int64(bits >> np.uint64(32)), np.int64(bits & np.uint64(0xFFFFFFFF))
    return (high + 0.5) * 2.0**-32, (low + 0.5) * 2.0**-32


def _draw_topic(
    typing_context: Any, counts: Any, row: Any, table: Any, first: Any, psi: Any, uniform: Any
) -> Any:
    """A column drawn in proportion to `counts[row] * table[first] + psi * table[first + 1]`.

    Both tables are float32 and a multiple of LANES wide, and `table[0]` is scratch. With the weights folded
    into rows of LANES, a lane is drawn by its sum and then a row within it, so there is no scalar running
    sum and no branch to mispredict. About one draw in ten million rounds to a column of weight 0.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(32)
        floats, words = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(word, LANES)
        arrays = {at: context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2)}
        width, zeros = builder.extract_value(arrays[2].shape, 1), floats(None)
        index = width.type
        folds = builder.udiv(width, index(LANES))

        def fold(array: int, row: Any, at: Any) -> Any:
            start = builder.bitcast(arrays[array].data, floats.as_pointer())
            return builder.gep(start, [builder.add(builder.mul(row, folds), at)])

        def spread(value: Any) -> Any:
            return builder.shuffle_vector(builder.insert_element(zeros, value, word(0)), zeros, words(None))

        def shifted(vector: Any, by: int) -> Any:
            return builder.shuffle_vector(zeros, vector, words([LANES - by + lane for lane in range(LANES)]))

        sums, above = (cgutils.alloca_once_value(builder, kind(None)) for kind in (floats, words))
        rows = (0, values[1]), (2, values[3]), (2, builder.add(values[3], index(1)))
        with cgutils.for_range(builder, folds) as loop:
            count, slope, floor = (builder.load(fold(*one, loop.index), align=4) for one in rows)
            terms = builder.fmul(count, slope, flags=FUSED), builder.fmul(spread(values[4]), floor)
            builder.store(builder.fadd(builder.load(sums), builder.fadd(*terms, flags=FUSED)), sums)
            builder.store(builder.load(sums), fold(2, index(0), loop.index), align=4)
        running = builder.load(sums)
        for step in range(LANES.bit_length() - 1):
            running = builder.fadd(running, shifted(running, 1 << step))
        total = builder.shuffle_vector(running, zeros, words([LANES - 1] * LANES))
        point = builder.fmul(total, spread(values[5]))
        passed = builder.bitcast(builder.fcmp_ordered("<", running, point), ir.IntType(LANES))
        lane, left = builder.zext(builder.ctpop(passed), word), builder.fsub(point, shifted(running, 1))
        with cgutils.for_range(builder, builder.sub(folds, index(1))) as loop:
            is_above = builder.fcmp_ordered("<", builder.load(fold(2, index(0), loop.index), align=4), left)
            builder.store(builder.add(builder.load(above), builder.zext(is_above, words)), above)
        return builder.add(builder.mul(builder.extract_element(builder.load(above), lane), word(LANES)), lane)

    return types.uint32(counts, types.intp, table, types.intp, types.float32, types.float32), generate


draw_topic = intrinsic(_draw_topic)


def padded_zeros(rows: int, topics: int) -> Floats:
    """A table for `draw_topic`, starting on a cache line so that no vector straddles two."""
    width = -(-topics // LANES) * LANES
    return aligned_zeros(rows * width // BLOCK + 1, np.float32).ravel()[: rows * width].reshape(rows, width)
