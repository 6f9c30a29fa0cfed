"""PersonalRank's project-to-project table, S = (1-d) (I - d^2 Q P)^-1, for the columns of the candidates.

P steps from a backer to their projects and Q steps back. Q P is only ever applied, never formed.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from app.models.arrays import Doubles, Floats, Offsets, Rows, kernel
from app.models.dataset import Edges
from app.models.parallel import Progress, Runner, Threads, silent
from app.models.tables import BLOCK, TABLE_BYTES, Table, fill_table, fits_dense

TOLERANCE = 1e-5
CUT_TOLERANCE = 2e-3  # a table that keeps only its largest entries needs their order, not five digits
SINGLE_PRECISION_DAMPING = 0.95  # above it the system magnifies float32 rounding past the tolerance


@dataclass(frozen=True)
class WalkTable(Table):
    """S: a row for each fitted project and a column for each fitted position.

    A backer's scores are `damping` times the mean of the rows of the projects they backed.
    """

    damping: float


@dataclass(frozen=True)
class WalkSystem:
    """A column x of S solves x = G x + f, once single-project backers are folded into the diagonal.

    G is similar to a symmetric matrix whose eigenvalues lie in [0, d^2].
    """

    starts: Offsets  # the backers of several projects, shortest history first so that branches predict
    project_rows: Rows
    degree: Doubles  # (projects,) at least 1
    gain: Doubles  # (projects,) d^2 over the folded diagonal
    restart: Doubles  # (projects,) f, at the column's own row
    damping: float
    tolerance: float

    @classmethod
    def of(cls, edges: Edges, projects: int, damping: float, tolerance: float = TOLERANCE) -> "WalkSystem":
        if not 0.0 < damping < 1.0:
            raise ValueError(f"damping must be between 0 and 1, not {damping}")
        lengths = np.diff(edges.starts)
        degree = np.maximum(np.bincount(edges.project_rows, minlength=projects), 1.0)
        loops = np.bincount(edges.project_rows[edges.starts[:-1][lengths == 1]], minlength=projects)
        diagonal = degree - damping**2 * loops
        several = np.flatnonzero(lengths > 1)
        several = several[np.argsort(lengths[several], kind="stable")]
        starts = np.concatenate(([0], np.cumsum(lengths[several])))
        picks = np.repeat(edges.starts[several] - starts[:-1], lengths[several]) + np.arange(starts[-1])
        gain, restart = damping**2 / diagonal, (1.0 - damping) * degree / diagonal
        return cls(starts, edges.project_rows[picks], degree, gain, restart, damping, tolerance)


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


add_lanes = intrinsic(_add_lanes)


@kernel(fastmath=True)
def _spread(starts: Offsets, project_rows: Rows, x: Floats, sums: Floats, total: Floats) -> None:
    """Add each backer's mean of x to every project of theirs. `total` is one row of scratch."""
    for backer in range(len(starts) - 1):
        start, stop = np.uint64(starts[backer]), np.uint64(starts[backer + 1])
        for column in range(BLOCK):
            total[0, column] = 0.0
        for edge in range(start, stop):
            add_lanes(total, 0, 1.0, x, project_rows[edge])
        share = 1.0 / (stop - start)
        for edge in range(start, stop):
            add_lanes(sums, project_rows[edge], share, total, 0)


@kernel(fastmath=True)
def _advance(gain: Doubles, x: Floats, sums: Floats, before: Floats, weight: float, stride: float) -> None:
    """Overwrite `before` with the next Chebyshev iterate (less its f), and clear `sums`."""
    real = x.dtype.type
    of_x, of_before = real(weight * (1.0 - stride)), real(1.0 - weight)
    for row in range(len(x)):
        of_sums = real(weight * stride * gain[row])
        for column in range(x.shape[1]):
            mixed = of_sums * sums[row, column] + of_x * x[row, column]
            before[row, column] = mixed + of_before * before[row, column]
            sums[row, column] = 0.0


def _aligned_zeros(rows: int, real: type[np.floating[Any]]) -> Floats:
    """Shape (rows, BLOCK), starting on a cache line so that no vector straddles two."""
    flat = np.zeros((rows + 1) * BLOCK, real)
    skip = -flat.ctypes.data % 64 // flat.itemsize
    return cast(Floats, flat[skip : skip + rows * BLOCK].reshape(rows, BLOCK))


def _solve(system: WalkSystem, rows: Rows, columns: NDArray[np.integer], restarts: Doubles) -> Floats:
    """Chebyshev iteration, given the entries of f that are not 0; shape (projects, BLOCK)."""
    radius = system.damping**2
    stride, spread = 2.0 / (2.0 - radius), radius / (2.0 - radius)
    rate = radius / (1.0 + math.sqrt(1.0 - radius)) ** 2
    steps = max(2, math.ceil(math.log(system.tolerance / 2.0) / math.log(max(rate, 1e-9))))

    real = np.float32 if system.damping <= SINGLE_PRECISION_DAMPING else np.float64
    x, before, sums, total = (_aligned_zeros(count, real) for count in (*[len(system.gain)] * 3, 1))
    x[rows, columns] = restarts
    weight = 1.0
    for step in range(steps):
        _spread(system.starts, system.project_rows, x, sums, total)
        _advance(system.gain, x, sums, before, weight, stride)
        before[rows, columns] += weight * stride * restarts
        x, before = before, x
        weight = 1.0 / (1.0 - spread**2 * (weight / 4.0 if step else 0.5))
    return x


def solve_columns(system: WalkSystem, column_rows: Rows) -> Floats:
    """The columns of S for up to BLOCK projects; shape (projects, len(column_rows))."""
    x = _solve(system, column_rows, np.arange(len(column_rows)), system.restart[column_rows])
    return np.maximum(x[:, : len(column_rows)], 0.0, dtype=np.float32)


def sum_rows(system: WalkSystem, histories: Edges, column_rows: Rows) -> Floats:
    """Each history's sum of rows of S, with no table; shape (histories, columns).

    degree(i) S[i, v] = degree(v) S[v, i], so a sum of rows is one solve, as a column is.
    """
    owners, sums = histories.owner_rows(), np.empty((len(histories), len(column_rows)), np.float32)

    def solve_block(system: WalkSystem, first: int) -> None:
        stop = min(first + BLOCK, len(histories))
        edges = slice(histories.starts[first], histories.starts[stop])
        rows = histories.project_rows[edges]
        x = _solve(system, rows, owners[edges] - first, system.restart[rows] / system.degree[rows])
        sums[first:stop] = np.maximum(x[column_rows, : stop - first].T, 0.0) * system.degree[column_rows]

    list(Threads().map(solve_block, system, range(0, len(histories), BLOCK)))
    return sums


def fit_walk(
    edges: Edges,
    projects: int,
    column_rows: Rows,
    damping: float,
    *,
    runner: Runner | None = None,
    progress: Progress = silent,
    max_bytes: int = TABLE_BYTES,
) -> WalkTable:
    """Solve the columns of `column_rows`. Past `max_bytes`, each row keeps only its largest entries."""
    tolerance = TOLERANCE if fits_dense(projects, len(column_rows), max_bytes) else CUT_TOLERANCE
    system = WalkSystem.of(edges, projects, damping, tolerance)
    report = partial(progress, "walk")
    table = fill_table(solve_columns, system, projects, column_rows, max_bytes, runner, report)
    return WalkTable(table.values, table.positions, table.width, damping)
