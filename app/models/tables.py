"""Project-to-candidate tables: dense while they fit a memory budget, else each row's largest entries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.models.arrays import Doubles, Floats, Rows, kernel
from app.models.parallel import Runner, Shared, Threads

BLOCK = 64  # columns solved together, so that each edge costs a few vector instructions
TABLE_BYTES = 1 << 30


@kernel(fastmath=True)
def add_row(values: Floats, positions: Rows, row: int, weight: float, scores: Floats) -> None:
    """Add a multiple of one row of a `Table` to `scores`."""
    factor = np.float32(weight)
    if len(positions):
        for entry in range(values.shape[1]):
            scores[np.uint32(positions[row, entry])] += factor * values[row, entry]
    else:
        for position in range(values.shape[1]):
            scores[position] += factor * values[row, position]


@kernel()
def _add_rows(values: Floats, positions: Rows, rows: Rows, weights: Floats, scores: Floats) -> None:
    for at, row in enumerate(rows):
        if 0 <= row < len(values):
            add_row(values, positions, row, weights[at], scores)


@kernel()
def _column(values: Floats, positions: Rows, position: int) -> Floats:
    column = np.zeros(len(values), np.float32)
    for row in range(len(values)):
        for entry in range(values.shape[1]):
            if positions[row, entry] == position:
                column[row] += values[row, entry]
    return column


@dataclass(frozen=True)
class Table:
    """Rows are the fitted projects and columns the fitted positions. Anything newer reads as zero."""

    values: Floats  # (projects, width), or (projects, kept) when cut
    positions: Rows  # (projects, kept) the column of each value; no rows when dense
    width: int

    @staticmethod
    def empty() -> "Table":
        return Table(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32), 0)

    def add_rows(self, project_rows: Rows, weights: Floats, scores: Floats) -> None:
        """Add the weighted rows to `scores`, a float32 array over the positions of a bound board."""
        if len(scores) < self.width or len(weights) != len(project_rows):
            raise ValueError("scores must cover the table's columns, and each row needs one weight")
        _add_rows(self.values, self.positions, project_rows, np.asarray(weights, np.float32), scores)

    def column(self, position: int) -> Floats:
        """One position's entry in every fitted row; shape (projects,)."""
        if position >= self.width:
            return np.zeros(len(self.values), np.float32)
        if len(self.positions):
            return _column(self.values, self.positions, position)
        return self.values[:, position].copy()

    def column_sums(self) -> Doubles:
        if len(self.positions):
            return np.bincount(self.positions.ravel(), self.values.ravel(), self.width).astype(np.float64)
        return np.asarray(self.values.sum(axis=0, dtype=np.float64))

    def entries(self, project_rows: Rows, positions: Rows) -> Floats:
        """The block of these rows and columns; shape (rows, positions)."""
        block = np.zeros((len(project_rows), len(positions)), np.float32)
        known, fitted = (
            np.flatnonzero(project_rows < len(self.values)),
            np.flatnonzero(positions < self.width),
        )
        if not len(self.positions):
            block[np.ix_(known, fitted)] = self.values[np.ix_(project_rows[known], positions[fitted])]
            return block
        for at in known:
            whole = np.zeros(self.width, np.float32)
            add_row(self.values, self.positions, project_rows[at], 1.0, whole)
            block[at, fitted] = whole[positions[fitted]]
        return block


@kernel()
def _keep_largest(values: Floats, positions: Rows, first: int, block: Floats) -> None:
    """Offer a block of columns to each row, which is a heap with its smallest entry first."""
    kept = values.shape[1]
    for row in range(len(block)):
        heap, columns = values[row], positions[row]
        for offset in range(block.shape[1]):
            value, at = block[row, offset], 0
            if value <= heap[0]:
                continue
            while 2 * at + 1 < kept:
                child = 2 * at + 1
                child += child + 1 < kept and heap[child + 1] < heap[child]
                if value <= heap[child]:
                    break
                heap[at], columns[at] = heap[child], columns[child]
                at = child
            heap[at], columns[at] = value, first + offset


def fits_dense(projects: int, width: int, max_bytes: int) -> bool:
    return projects * width * 4 <= max_bytes


def fill_table(
    solve: Callable[[Shared, Rows], Floats],
    shared: Shared,
    projects: int,
    column_rows: Rows,
    max_bytes: int,
    runner: Runner | None,
    report: Callable[[float], None],
) -> Table:
    """Solve blocks of columns, none of them negative. Past `max_bytes`, each row keeps only its largest."""
    width = len(column_rows)
    dense = fits_dense(projects, width, max_bytes)
    values = np.zeros((projects, width if dense else max(max_bytes // (projects * 8), 1)), np.float32)
    # Zeros pad a short row. Their positions differ, because additions to one address wait for each other.
    positions = np.tile(np.arange(values.shape[1], dtype=np.int32), (0 if dense else projects, 1))
    firsts = range(0, width, BLOCK)
    blocks = (runner or Threads()).map(
        solve, shared, (column_rows[first : first + BLOCK] for first in firsts)
    )
    for first, block in zip(firsts, blocks, strict=True):
        if dense:
            values[:, first : first + block.shape[1]] = block
        else:
            _keep_largest(values, positions, first, block)
        report((first + block.shape[1]) / width)
    return Table(values, positions, width)
