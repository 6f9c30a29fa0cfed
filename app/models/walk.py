"""PersonalRank's project-to-project table, S = (1-d) (I - d^2 Q P)^-1, for the columns of the candidates.

P steps from a backer to their projects and Q steps back. Q P is only ever applied, never formed.
"""

import math
from dataclasses import dataclass

import numpy as np

from app.models.arrays import Doubles, Floats, Offsets, Rows, kernel
from app.models.dataset import Edges
from app.models.parallel import Progress, Runner, Threads, silent
from app.models.tables import TABLE_BYTES, Table, TableBuilder

BLOCK = 64  # columns solved together, so that each edge costs a few vector instructions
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
    gain: Doubles  # (projects,) d^2 over the folded diagonal
    restart: Doubles  # (projects,) f, at the column's own row
    damping: float
    tolerance: float

    @classmethod
    def of(cls, edges: Edges, projects: int, damping: float, tolerance: float = TOLERANCE) -> "WalkSystem":
        if not 0.0 < damping < 1.0:
            raise ValueError(f"damping must be between 0 and 1, not {damping}")
        lengths = np.diff(edges.starts)
        degree = np.maximum(np.bincount(edges.project_rows, minlength=projects), 1)
        loops = np.bincount(edges.project_rows[edges.starts[:-1][lengths == 1]], minlength=projects)
        diagonal = degree - damping**2 * loops
        several = np.flatnonzero(lengths > 1)
        several = several[np.argsort(lengths[several], kind="stable")]
        starts = np.concatenate(([0], np.cumsum(lengths[several])))
        picks = np.repeat(edges.starts[several] - starts[:-1], lengths[several]) + np.arange(starts[-1])
        gain, restart = damping**2 / diagonal, (1.0 - damping) * degree / diagonal
        return cls(starts, edges.project_rows[picks], gain, restart, damping, tolerance)


@kernel(fastmath=True)
def _spread(starts: Offsets, project_rows: Rows, x: Floats, sums: Floats) -> None:
    """Add each backer's mean of x to every project of theirs."""
    width = x.shape[1]
    mean = np.empty(width, x.dtype)
    for backer in range(len(starts) - 1):
        start, stop = np.uint64(starts[backer]), np.uint64(starts[backer + 1])
        share = x.dtype.type(1.0 / (stop - start))
        mean[:] = 0.0
        for edge in range(start, stop):
            row = np.uint32(project_rows[edge])
            for column in range(width):
                mean[column] += share * x[row, column]
        for edge in range(start, stop):
            row = np.uint32(project_rows[edge])
            for column in range(width):
                sums[row, column] += mean[column]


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


def solve_columns(system: WalkSystem, column_rows: Rows) -> Floats:
    """The columns of S for some projects, by Chebyshev iteration; shape (projects, len(column_rows))."""
    radius = system.damping**2
    stride, spread = 2.0 / (2.0 - radius), radius / (2.0 - radius)
    rate = radius / (1.0 + math.sqrt(1.0 - radius)) ** 2
    steps = max(2, math.ceil(math.log(system.tolerance / 2.0) / math.log(max(rate, 1e-9))))

    real = np.float32 if system.damping <= SINGLE_PRECISION_DAMPING else np.float64
    x, before, sums = np.zeros((3, len(system.gain), BLOCK), real)
    own = column_rows, np.arange(len(column_rows))
    x[own] = system.restart[column_rows]
    weight = 1.0
    for step in range(steps):
        _spread(system.starts, system.project_rows, x, sums)
        _advance(system.gain, x, sums, before, weight, stride)
        before[own] += weight * stride * system.restart[column_rows]
        x, before = before, x
        weight = 1.0 / (1.0 - spread**2 * (weight / 4.0 if step else 0.5))
    return np.maximum(x[:, : len(column_rows)], 0.0, dtype=np.float32)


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
    builder = TableBuilder(projects, len(column_rows), max_bytes)
    system = WalkSystem.of(edges, projects, damping, TOLERANCE if builder.is_dense else CUT_TOLERANCE)
    firsts = range(0, len(column_rows), BLOCK)
    blocks = (column_rows[first : first + BLOCK] for first in firsts)
    for first, block in zip(firsts, (runner or Threads()).map(solve_columns, system, blocks), strict=True):
        builder.add_columns(first, block)
        progress("walk", (first + block.shape[1]) / len(column_rows))
    return WalkTable(builder.values, builder.positions, len(column_rows), damping)
