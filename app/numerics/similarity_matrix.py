"""Project-to-candidate similarity matrices: dense within a memory budget, else pruned to top-k rows."""

from dataclasses import dataclass

import numpy as np

from app.numerics.arrays import Floats, Rows, kernel
from app.numerics.intrinsics import prefetch

DENSE_BYTES, MOST_BYTES = 32 << 20, 256 << 20
MOST_KEPT, LEAST_KEPT, KEPT_PER_EDGE = 256, 16, 16
PREFETCH_ROWS, PREFETCH_ENTRIES = 8, 256


def matrix_bytes(projects: int, edges: int, most_kept: int = MOST_KEPT) -> int:
    """The budget of a matrix fitted to a graph. Once it is large, it follows the edges and not the width."""
    wanted = min(8 * KEPT_PER_EDGE * edges, 8 * most_kept * projects, MOST_BYTES)
    return max(wanted, 8 * LEAST_KEPT * projects, DENSE_BYTES)


@kernel()
def fetch_rows(values: Floats, indices: Rows, rows: Rows) -> None:
    """Prefetch the start of the first few rows, so that their cache misses in `add_row` overlap."""
    for row in rows[:PREFETCH_ROWS]:
        for entry in range(0, min(values.shape[1], PREFETCH_ENTRIES) if row < len(values) else 0, 16):
            prefetch(values, row, entry)
            if len(indices):
                prefetch(indices, row, entry)


@kernel()
def _row_at(values: Floats, rows: Rows, at: int) -> tuple[int, np.float32]:
    """With the factor 1. Past the end of either array, it is the nearest row with the factor 0."""
    row = rows[min(at, len(rows) - 1)]
    return min(row, len(values) - 1), np.float32(at < len(rows) and row < len(values))


@kernel(fastmath=True)
def add_row(values: Floats, indices: Rows, row: int, weight: float, scores: Floats) -> None:
    """Add a multiple of one row of a `SimilarityMatrix` to `scores`."""
    factor = np.float32(weight)
    if len(indices):
        for entry in range(values.shape[1]):
            scores[np.uint32(indices[row, entry])] += factor * values[row, entry]
    else:
        for index in range(values.shape[1]):
            scores[index] += factor * values[row, index]


@kernel(fastmath={"contract"})
def sum_of_rows(values: Floats, indices: Rows, rows: Rows, sums: Floats) -> None:
    """Set `sums`. Dense rows are read four at a time, which doubles the rate at which memory gives them."""
    for index in range(len(sums)):
        sums[index] = 0.0
    for at in range(0, len(rows) if len(values) else 0, 1 if len(indices) else 4):
        if len(indices):
            if rows[at] < len(values):
                add_row(values, indices, rows[at], 1.0, sums)
            continue
        (a, of_a), (b, of_b) = _row_at(values, rows, at), _row_at(values, rows, at + 1)
        (c, of_c), (d, of_d) = _row_at(values, rows, at + 2), _row_at(values, rows, at + 3)
        for index in range(values.shape[1]):
            pair = of_a * values[a, index] + of_b * values[b, index]
            sums[index] += pair + of_c * values[c, index] + of_d * values[d, index]


@kernel()
def add_row_to_others(
    values: Floats, indices: Rows, row: int, weight: float, scores: Floats, own: int
) -> None:
    """`add_row`, skipping `own`: the candidate index of the row's own project, or UNKNOWN."""
    before = scores[own] if own >= 0 else np.float32(0)
    add_row(values, indices, row, weight, scores)
    if own >= 0:
        scores[own] = before


@kernel()
def _add_rows(values: Floats, indices: Rows, rows: Rows, weights: Floats, scores: Floats) -> None:
    for at, row in enumerate(rows):
        if 0 <= row < len(values):
            add_row(values, indices, row, weights[at], scores)


@kernel()
def _column(values: Floats, indices: Rows, index: int) -> Floats:
    column = np.zeros(len(values), np.float32)
    for row in range(len(values)):
        for entry in range(values.shape[1]):
            if indices[row, entry] == index:
                column[row] += values[row, entry]
    return column


@kernel()
def _keep_largest(
    values: Floats, indices: Rows, least: Floats, rows: Rows, columns: Rows, block: Floats
) -> None:
    """Merge a block into the top k of its rows, each a min-heap. `least` holds the heaps' tops together.

    `columns` has the block's shape, or is one row for all of it.
    """
    kept, step = values.shape[1], int(len(columns) > 1)
    for line, row in enumerate(rows):
        for offset in range(block.shape[1]):
            value, at = block[line, offset], 0
            if value <= least[row]:
                continue
            while 2 * at + 1 < kept:
                child = 2 * at + 1
                child += child + 1 < kept and values[row, child + 1] < values[row, child]
                if value <= values[row, child]:
                    break
                values[row, at], indices[row, at] = values[row, child], indices[row, child]
                at = child
            values[row, at], indices[row, at] = value, columns[line * step, offset]
            least[row] = values[row, 0]


@dataclass(frozen=True)
class SimilarityMatrix:
    """Rows are the fitted projects and columns the fitted candidates. Anything newer reads as zero."""

    values: Floats  # (projects, width), or (projects, kept) when pruned
    indices: Rows  # (projects, kept) the column of each value; no rows when dense
    width: int

    @staticmethod
    def zeros(projects: int = 0, width: int = 0, max_bytes: int = DENSE_BYTES) -> "SimilarityMatrix":
        """Dense if that fits `max_bytes`, else pruned to as many entries per row as fit."""
        if projects * width * 4 <= max_bytes:
            values = np.zeros((projects, width), np.float32)
            return SimilarityMatrix(values, np.zeros((0, width), np.int32), width)
        kept = max(max_bytes // (projects * 8), 1)
        # Zeros pad a short row. Their indices differ, because additions to one address are serialised.
        indices = np.tile(np.arange(kept, dtype=np.int32), (projects, 1))
        return SimilarityMatrix(np.zeros((projects, kept), np.float32), indices, width)

    def add_rows(self, project_rows: Rows, weights: Floats, scores: Floats) -> None:
        """Add the weighted rows to `scores`, a float32 array over the current candidates."""
        if len(scores) < self.width or len(weights) != len(project_rows):
            raise ValueError("scores must cover the matrix's columns, and each row needs one weight")
        _add_rows(self.values, self.indices, project_rows, np.asarray(weights, np.float32), scores)

    def column(self, index: int) -> Floats:
        """One candidate's entry in every fitted row; shape (projects,)."""
        if index >= self.width:
            return np.zeros(len(self.values), np.float32)
        if len(self.indices):
            return _column(self.values, self.indices, index)
        return self.values[:, index].copy()

    def entries(self, project_rows: Rows, indices: Rows) -> Floats:
        """The block of these rows and columns; shape (rows, indices)."""
        block = np.zeros((len(project_rows), len(indices)), np.float32)
        known = np.flatnonzero(project_rows < len(self.values))
        fitted = np.flatnonzero(indices < self.width)
        if not len(self.indices):
            block[np.ix_(known, fitted)] = self.values[np.ix_(project_rows[known], indices[fitted])]
            return block
        for at in known:
            dense = np.zeros(self.width, np.float32)
            add_row(self.values, self.indices, project_rows[at], 1.0, dense)
            block[at, fitted] = dense[indices[fitted]]
        return block


class MatrixWriter:
    """Fills a matrix of zeros with values that are not negative. Each entry is given at most once."""

    def __init__(self, matrix: SimilarityMatrix) -> None:
        self._matrix, self._least = matrix, np.zeros(len(matrix.values), np.float32)

    def put_block(self, columns: Rows, block: Floats, rows: Rows | None = None) -> None:
        """`columns` ascend, and with no `rows` the block has them all."""
        values, indices = self._matrix.values, self._matrix.indices
        if len(indices):
            rows = np.arange(len(values), dtype=np.int32) if rows is None else rows
            _keep_largest(values, indices, self._least, rows, columns[None], block)
        elif rows is None and columns[-1] - columns[0] < len(columns):
            values[:, columns[0] : columns[-1] + 1] = block
        else:
            values[slice(None) if rows is None else rows[:, None], columns] = block

    def put_entries(self, rows: Rows, columns: Rows, entries: Floats) -> None:
        """Of a pruned matrix."""
        columns, block = columns.reshape(-1, 1), entries.reshape(-1, 1)
        _keep_largest(self._matrix.values, self._matrix.indices, self._least, rows, columns, block)
