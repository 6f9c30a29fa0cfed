"""PersonalRank's project-to-project table, S = (1-d) (I - d^2 Q P)^-1, for the columns of the candidates.

P steps from a backer to their projects and Q steps back. Q P is only ever applied, never formed.
"""

from dataclasses import dataclass

import numpy as np
from numba import carray
from numpy.typing import NDArray

from app.data.dataset import Edges
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows, kernel
from app.numerics.intrinsics import BLOCK, add_lanes, aligned_zeros, prefetch, stack_lanes
from app.numerics.parallel import Progress, Runner, Threads, silent
from app.numerics.similarity_matrix import TABLE_BYTES, SimilarityMatrix

TOLERANCE = 1e-6  # of the residual, relative to the first
CUT_TOLERANCE = 3e-4  # a table that keeps only its largest entries needs their order, not five digits
MOST_STEPS = 1_000
AHEAD = 12  # edges, by which rows are fetched before they are needed
SOLVED = 1e-30  # a column with a smaller squared residual stands still
SINGLE_PRECISION_DAMPING = 0.95  # above it the system magnifies float32 rounding past the tolerance


@dataclass(frozen=True)
class WalkMatrix(SimilarityMatrix):
    """S: a row for each fitted project and a column for each fitted position.

    A backer's scores are `damping` times the mean of the rows of the projects they backed.
    """

    damping: float


@dataclass(frozen=True)
class WalkSystem:
    """A column x of S solves (D - d^2 B' L^-1 B) x = (1-d) D e, which is symmetric and positive definite.

    B is the backers' 0/1 matrix, and L and D hold the degrees of backers and of projects. Backers of one
    project only add to the diagonal, so they are folded into it.
    """

    indptr: Offsets  # the backers of several projects, shortest history first so that branches predict
    project_rows: Rows
    degree: Doubles  # (projects,) at least 1
    diagonal: Doubles  # (projects,) D, less the folded backers
    scale: Doubles  # (projects,) the preconditioner: one over the system's whole diagonal
    damping: float
    tolerance: float

    @classmethod
    def of(cls, edges: Edges, projects: int, damping: float, tolerance: float = TOLERANCE) -> "WalkSystem":
        if not 0.0 < damping < 1.0:
            raise ValueError(f"damping must be between 0 and 1, not {damping}")
        lengths = np.diff(edges.indptr)
        degree = np.maximum(np.bincount(edges.project_rows, minlength=projects), 1.0)
        loops = np.bincount(edges.project_rows[edges.indptr[:-1][lengths == 1]], minlength=projects)
        diagonal = degree - damping**2 * loops
        several = np.flatnonzero(lengths > 1)
        several = several[np.argsort(lengths[several], kind="stable")]
        indptr = np.concatenate(([0], np.cumsum(lengths[several])))
        picks = np.repeat(edges.indptr[several] - indptr[:-1], lengths[several]) + np.arange(indptr[-1])
        rows = edges.project_rows[picks]
        returns = np.bincount(rows, np.repeat(1.0 / lengths[several], lengths[several]), projects)
        return cls(
            indptr, rows, degree, diagonal, 1.0 / (diagonal - damping**2 * returns), damping, tolerance
        )


@kernel(fastmath=True)
def _spread(indptr: Offsets, project_rows: Rows, only: Mask, x: Floats, sums: Floats) -> None:
    """Add each backer's mean of x to every project of theirs.

    `only`, unless it is empty, marks the rows of x that are not 0.
    """
    total = carray(stack_lanes(x), (1, BLOCK))
    for backer in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[backer]), np.uint64(indptr[backer + 1])
        if len(only):
            reached = False
            for edge in range(start, stop):
                reached |= only[np.uint32(project_rows[edge])]
            if not reached:
                continue
        for column in range(BLOCK):
            total[0, column] = 0.0
        for edge in range(start, stop):
            later = project_rows[np.minimum(np.int64(edge) + AHEAD, len(project_rows) - 1)]
            for column in range(0, BLOCK, 16):
                prefetch(x, later, column)
                prefetch(sums, later, column)
            add_lanes(total, 0, 1.0, x, project_rows[edge])
        share = 1.0 / (stop - start)
        for edge in range(start, stop):
            add_lanes(sums, project_rows[edge], share, total, 0)


@kernel(fastmath=True)
def _advance(
    diagonal: Doubles,
    scale: Doubles,
    square: float,
    x: Floats,
    residual: Floats,
    heading: Floats,
    sums: Floats,
    error: Floats,
) -> None:
    """The rest of a conjugate-gradient step in every column, once `sums` holds the spread of `heading`.

    `error` is each column's squared residual in the preconditioner's norm. `sums` ends cleared.
    """
    real, width = x.dtype.type, x.shape[1]
    stride, left = np.zeros(width, x.dtype), np.zeros(width, x.dtype)
    for row in range(len(x)):
        for column in range(width):
            sums[row, column] = real(diagonal[row]) * heading[row, column] - real(square) * sums[row, column]
            stride[column] += sums[row, column] * heading[row, column]
    for column in range(width):
        stride[column] = error[column] / stride[column] if stride[column] > SOLVED else 0.0
    for row in range(len(x)):
        for column in range(width):
            residual[row, column] -= stride[column] * sums[row, column]
            left[column] += real(scale[row]) * residual[row, column] * residual[row, column]
            sums[row, column] = 0.0
    for column in range(width):
        error[column], left[column] = left[column], left[column] / max(error[column], SOLVED)
    for row in range(len(x)):
        for column in range(width):
            x[row, column] += stride[column] * heading[row, column]
            heading[row, column] = (
                real(scale[row]) * residual[row, column] + left[column] * heading[row, column]
            )


@kernel(fastmath=True)
def _finish(scale: Doubles, x: Floats, residual: Floats) -> None:
    """One Jacobi step, which costs no pass over the edges and reaches one project further."""
    for row in range(len(x)):
        for column in range(x.shape[1]):
            x[row, column] = max(
                x[row, column] + x.dtype.type(scale[row]) * residual[row, column], x.dtype.type(0)
            )


def _solve(system: WalkSystem, rows: Rows, columns: NDArray[np.integer], sides: Doubles) -> Floats:
    """Conjugate gradients, given the right-hand sides' entries that are not 0; shape (projects, BLOCK)."""
    real = np.float32 if system.damping <= SINGLE_PRECISION_DAMPING else np.float64
    count = len(system.degree)
    x, residual, heading, sums = (aligned_zeros(count, real) for _ in range(4))
    residual[rows, columns], heading[rows, columns] = sides, sides * system.scale[rows]
    error = np.bincount(columns, sides**2 * system.scale[rows], BLOCK).astype(x.dtype)
    enough, only = error * system.tolerance**2, np.zeros(count, bool)
    only[rows] = True
    for step in range(MOST_STEPS):
        _spread(system.indptr, system.project_rows, only[:0] if step else only, heading, sums)
        _advance(system.diagonal, system.scale, system.damping**2, x, residual, heading, sums, error)
        if step and (error <= enough).all():
            break
    _finish(system.scale, x, residual)
    return x


def solve_columns(system: WalkSystem, column_rows: Rows) -> Floats:
    """The columns of S for up to BLOCK projects; shape (projects, len(column_rows))."""
    sides = (1.0 - system.damping) * system.degree[column_rows]
    x = _solve(system, column_rows, np.arange(len(column_rows)), sides)
    return np.ascontiguousarray(x[:, : len(column_rows)], np.float32)


def sum_rows(system: WalkSystem, histories: Edges, column_rows: Rows) -> Floats:
    """Each history's sum of rows of S, with no table; shape (histories, columns).

    degree(i) S[i, v] = degree(v) S[v, i], so a sum of rows is one solve, as a column is.
    """
    owners, sums = histories.owner_rows(), np.empty((len(histories), len(column_rows)), np.float32)

    def solve_block(system: WalkSystem, first: int) -> None:
        stop = min(first + BLOCK, len(histories))
        edges = slice(histories.indptr[first], histories.indptr[stop])
        rows = histories.project_rows[edges]
        x = _solve(system, rows, owners[edges] - first, np.full(len(rows), 1.0 - system.damping))
        sums[first:stop] = x[column_rows, : stop - first].T * system.degree[column_rows]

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
) -> WalkMatrix:
    """Solve the columns of `column_rows`. Past `max_bytes`, each row keeps only its largest entries."""
    width = len(column_rows)
    table = SimilarityMatrix.zeros(projects, width, max_bytes)
    system = WalkSystem.of(edges, projects, damping, CUT_TOLERANCE if len(table.indices) else TOLERANCE)
    firsts = range(0, width, BLOCK)
    blocks = (column_rows[first : first + BLOCK] for first in firsts)
    for first, block in zip(firsts, (runner or Threads()).map(solve_columns, system, blocks), strict=True):
        table.fill_columns(first, block)
        progress("walk", (first + block.shape[1]) / width)
    return WalkMatrix(table.values, table.indices, width, damping)
