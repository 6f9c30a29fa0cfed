"""PersonalRank's similarity matrix, S = (1-d) (I - d^2 Q P)^-1, for the columns of the candidates.

P steps from a backer to their projects and Q steps back. Q P is only ever applied, never formed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray
from numpy.typing import NDArray

from app.data.dataset import Edges
from app.data.history import Histories
from app.models.personalrank.push import PushGraph, push_columns
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows, kernel, owners_of, spans
from app.numerics.intrinsics import BLOCK, aligned_zeros, alloca_row, prefetch, simd_axpy
from app.numerics.parallel import Progress, Runner, Threads, silent
from app.numerics.similarity_matrix import MatrixWriter, SimilarityMatrix, matrix_bytes

EXACT_ENTRIES = 1 << 26  # projects times candidates; the dense matrix then takes 268 MB
MOST_SOLVED, PUSHED = 1_024, 256  # columns of a larger matrix that are solved, and that one shard pushes
# The fewer of the edges the pushed columns hold, the further they are pushed for the same work.
MOST_THRESHOLD, LEAST_THRESHOLD = 5e-4, 1e-4
TOLERANCE = 1e-6  # of the residual, relative to the first
PRUNED_TOLERANCE = 3e-4  # a pruned matrix needs only the order of its largest entries, not five digits
MAX_ITERATIONS = 1_000
PREFETCH_DISTANCE = 12  # in edges
CONVERGED = 1e-30  # a column with a smaller squared residual is no longer updated
SINGLE_PRECISION_DAMPING = 0.95  # above it the system magnifies float32 rounding past the tolerance


@dataclass(frozen=True)
class WalkMatrix(SimilarityMatrix):
    """S: a row for each fitted project and a column for each fitted candidate.

    A backer's scores are `damping` times the mean of the rows of the projects they backed.
    """

    damping: float


@dataclass(frozen=True)
class GraphSystem:
    """diag(diagonal) + B' diag(weights) B, which is positive definite; B is backers x projects."""

    indptr: Offsets  # the backers of several projects, shortest history first so that branches predict
    project_rows: Rows
    weights: Doubles  # (backers,)
    diagonal: Doubles  # (projects,)
    scale: Doubles  # (projects,) the Jacobi preconditioner: one over the system's whole diagonal
    tolerance: float


def of_several(edges: Edges) -> tuple[Offsets, Rows]:
    """The `indptr` and `project_rows` of a `GraphSystem`. Neighbours share a project, which stays cached."""
    lengths = np.diff(edges.indptr)
    several = np.flatnonzero(lengths > 1)
    several = several[np.lexsort((edges.project_rows[edges.indptr[several]], lengths[several]))]
    rows = edges.project_rows[spans(edges.indptr, several.astype(np.int32))]
    return np.concatenate(([0], np.cumsum(lengths[several]))), rows


@dataclass(frozen=True)
class WalkSystem(GraphSystem):
    """A column x of S solves (D - d^2 B' L^-1 B) x = (1-d) D e.

    L and D hold the degrees of backers and of projects. Backers of one project only add to the diagonal, so
    they are folded into it.
    """

    degree: Doubles  # (projects,) at least 1
    damping: float

    @classmethod
    def of(cls, edges: Edges, projects: int, damping: float, tolerance: float = TOLERANCE) -> "WalkSystem":
        if not 0.0 < damping < 1.0:
            raise ValueError(f"damping must be between 0 and 1, not {damping}")
        lengths = np.diff(edges.indptr)
        degree = np.maximum(np.bincount(edges.project_rows, minlength=projects), 1.0)
        loops = np.bincount(edges.project_rows[edges.indptr[:-1][lengths == 1]], minlength=projects)
        diagonal = degree - damping**2 * loops
        indptr, rows = of_several(edges)
        weights = -(damping**2) / (lengths := np.diff(indptr))
        scale = 1.0 / (diagonal + np.bincount(rows, np.repeat(weights, lengths), projects))
        return cls(indptr, rows, weights, diagonal, scale, tolerance, degree, damping)


@kernel(fastmath=True)
def _propagate(
    indptr: Offsets, project_rows: Rows, weights: Doubles, nonzero: Mask, x: Floats, sums: Floats
) -> None:
    """sums += B' diag(weights) B x: add each backer's weighted sum of x to each of their projects.

    `nonzero`, unless it is empty, masks the rows of x that are not 0.
    """
    total = carray(alloca_row(x), (1, BLOCK))
    for backer in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[backer]), np.uint64(indptr[backer + 1])
        if len(nonzero):
            reached = False
            for edge in range(start, stop):
                reached |= nonzero[np.uint32(project_rows[edge])]
            if not reached:
                continue
        for column in range(BLOCK):
            total[0, column] = 0.0
        for edge in range(start, stop):
            upcoming = project_rows[np.minimum(np.int64(edge) + PREFETCH_DISTANCE, len(project_rows) - 1)]
            for column in range(0, BLOCK, 16):
                prefetch(x, upcoming, column)
                prefetch(sums, upcoming, column)
            simd_axpy(total, 0, 1.0, x, project_rows[edge])
        share = weights[backer]
        for edge in range(start, stop):
            simd_axpy(sums, project_rows[edge], share, total, 0)


@kernel(fastmath=True)
def _cg_step(
    diagonal: Doubles,
    scale: Doubles,
    x: Floats,
    residual: Floats,
    direction: Floats,
    sums: Floats,
    error: Floats,
) -> None:
    """The rest of a conjugate-gradient step in every column, once `sums` holds `direction` propagated.

    `error` is each column's squared residual in the preconditioner's norm. `sums` ends cleared.
    """
    real, width = x.dtype.type, x.shape[1]
    alpha, beta = np.zeros(width, x.dtype), np.zeros(width, x.dtype)
    for row in range(len(x)):
        for column in range(width):
            sums[row, column] = real(diagonal[row]) * direction[row, column] + sums[row, column]
            alpha[column] += sums[row, column] * direction[row, column]
    for column in range(width):
        alpha[column] = error[column] / alpha[column] if alpha[column] > CONVERGED else 0.0
    for row in range(len(x)):
        for column in range(width):
            residual[row, column] -= alpha[column] * sums[row, column]
            beta[column] += real(scale[row]) * residual[row, column] * residual[row, column]
            sums[row, column] = 0.0
    for column in range(width):  # until here, beta held the new error
        error[column], beta[column] = beta[column], beta[column] / max(error[column], CONVERGED)
    for row in range(len(x)):
        for column in range(width):
            x[row, column] += alpha[column] * direction[row, column]
            preconditioned = real(scale[row]) * residual[row, column]
            direction[row, column] = preconditioned + beta[column] * direction[row, column]


@kernel(fastmath=True)
def _jacobi_step(scale: Doubles, x: Floats, residual: Floats) -> None:
    """A last step, which costs no pass over the edges and reaches one project further."""
    real = x.dtype.type
    for row in range(len(x)):
        for column in range(x.shape[1]):
            x[row, column] = max(x[row, column] + real(scale[row]) * residual[row, column], real(0))


def conjugate_gradients(
    system: GraphSystem, rows: Rows, columns: NDArray[np.integer], rhs: Doubles, real: Any = np.float32
) -> tuple[Floats, Floats]:
    """The solutions and residuals, given the non-zero entries of the right-hand sides; (projects, BLOCK)."""
    count = len(system.diagonal)
    x, residual, direction, sums = (aligned_zeros(count, real) for _ in range(4))
    residual[rows, columns], direction[rows, columns] = rhs, rhs * system.scale[rows]
    error = np.bincount(columns, rhs**2 * system.scale[rows], BLOCK).astype(x.dtype)
    target, nonzero = error * system.tolerance**2, np.zeros(count, bool)
    nonzero[rows] = True
    for step in range(MAX_ITERATIONS):
        _propagate(
            system.indptr,
            system.project_rows,
            system.weights,
            nonzero[:0] if step else nonzero,
            direction,
            sums,
        )
        _cg_step(system.diagonal, system.scale, x, residual, direction, sums, error)
        if step and (error <= target).all():
            break
    return x, residual


def _solve(system: WalkSystem, rows: Rows, columns: NDArray[np.integer], rhs: Doubles) -> Floats:
    real = np.float32 if system.damping <= SINGLE_PRECISION_DAMPING else np.float64
    x, residual = conjugate_gradients(system, rows, columns, rhs, real)
    _jacobi_step(system.scale, x, residual)
    return x


def solve_columns(system: WalkSystem, column_rows: Rows) -> Floats:
    """The columns of S for up to BLOCK projects; shape (projects, len(column_rows))."""
    rhs = (1.0 - system.damping) * system.degree[column_rows]
    x = _solve(system, column_rows, np.arange(len(column_rows)), rhs)
    return np.ascontiguousarray(x[:, : len(column_rows)], np.float32)


def sum_rows(system: WalkSystem, histories: Histories, column_rows: Rows) -> Floats:
    """Each history's sum of rows of S, without forming S; shape (histories, columns).

    degree(i) S[i, v] = degree(v) S[v, i], so a sum of rows is one solve, as a column is.
    """
    owners, sums = (
        owners_of(histories.indptr),
        np.empty((len(histories), len(column_rows)), np.float32),
    )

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
    max_bytes: int | None = None,
    most_solved: int = MOST_SOLVED,
) -> WalkMatrix:
    """The columns of `column_rows`. Past `max_bytes`, each row keeps only its largest entries.

    Solving a column takes passes over all the edges. Past `EXACT_ENTRIES`, only the `most_solved` with the
    most backers are solved, as walks from anywhere end at those, and the others are pushed.
    """
    width, runner = len(column_rows), runner or Threads()
    is_small = projects * width <= EXACT_ENTRIES
    if max_bytes is None:
        max_bytes = 4 * EXACT_ENTRIES if is_small else matrix_bytes(projects, len(edges.project_rows))
    matrix = SimilarityMatrix.zeros(projects, width, max_bytes)
    system = WalkSystem.of(edges, projects, damping, PRUNED_TOLERANCE if len(matrix.indices) else TOLERANCE)
    order = np.argsort(-system.degree[column_rows], kind="stable").astype(np.int32)
    count = width if is_small or not len(matrix.indices) else most_solved
    # A pruned matrix takes its most backed columns first, as few later entries displace theirs.
    solved = _parts(order[:count] if len(matrix.indices) else np.sort(order), BLOCK)
    pushed, writer = _parts(np.sort(order[count:]), PUSHED), MatrixWriter(matrix)
    blocks = runner.map(solve_columns, system, (column_rows[part] for part in solved))
    for done, (part, block) in enumerate(zip(solved, blocks, strict=True), 1):
        writer.put_block(part, block)
        progress("walk", done / (len(solved) + len(pushed)))
    if pushed:
        share = system.degree[column_rows[order[count:]]].sum() / system.degree.sum()
        threshold = max(MOST_THRESHOLD * float(share), LEAST_THRESHOLD)
        graph = PushGraph.of(
            system.indptr, system.project_rows, system.degree, system.diagonal, damping, threshold
        )
        found = runner.map(push_columns, graph, (column_rows[part] for part in pushed))
        for done, (part, (counts, rows, values)) in enumerate(zip(pushed, found, strict=True), 1):
            writer.put_entries(rows, np.repeat(part, counts), values)
            progress("walk", (len(solved) + done) / (len(solved) + len(pushed)))
    return WalkMatrix(matrix.values, matrix.indices, width, damping)


def _parts(indices: Rows, size: int) -> list[Rows]:
    return [np.sort(indices[first : first + size]) for first in range(0, len(indices), size)]
