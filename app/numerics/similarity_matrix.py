"""Project-to-candidate similarity matrices: dense within a memory budget, else pruned to top-k rows."""

from dataclasses import dataclass

import numpy as np

from app.numerics.arrays import Floats, Rows, kernel
from app.numerics.intrinsics import prefetch

MAX_MATRIX_BYTES = 1 << 30
PREFETCH_ROWS, PREFETCH_ENTRIES = 8, 256


@kernel()
def fetch_rows(values: Floats, indices: Rows, rows: Rows) -> None:
    """Prefetch the start of the first few rows, so that their cache misses in `add_row` overlap."""
    for row in rows[:PREFETCH_ROWS]:
        for entry in range(0, min(values.shape[1], PREFETCH_ENTRIES) if row < len(values) else 0, 16):
            prefetch(values, row, entry)
            if len(indices):
                prefetch(indices, row, entry)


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
def _keep_largest(values: Floats, indices: Rows, first: int, block: Floats) -> None:
    """Merge a block of columns into the top k of each row, which is a min-heap."""
    kept = values.shape[1]
    for row in range(len(block)):
        heap, columns = values[row], indices[row]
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


@dataclass(frozen=True)
class SimilarityMatrix:
    """Rows are the fitted projects and columns the fitted candidates. Anything newer reads as zero."""

    values: Floats  # (projects, width), or (projects, kept) when pruned
    indices: Rows  # (projects, kept) the column of each value; no rows when dense
    width: int

    @staticmethod
    def zeros(projects: int = 0, width: int = 0, max_bytes: int = MAX_MATRIX_BYTES) -> "SimilarityMatrix":
        """Dense if that fits `max_bytes`, else pruned to as many entries per row as fit."""
        if projects * width * 4 <= max_bytes:
            values = np.zeros((projects, width), np.float32)
            return SimilarityMatrix(values, np.zeros((0, width), np.int32), width)
        kept = max(max_bytes // (projects * 8), 1)
        # Zeros pad a short row. Their indices differ, because additions to one address are serialised.
        indices = np.tile(np.arange(kept, dtype=np.int32), (projects, 1))
        return SimilarityMatrix(np.zeros((projects, kept), np.float32), indices, width)

    def fill_columns(self, first: int, block: Floats) -> None:
        """While fitting: store a block of non-negative columns, starting at column `first`."""
        if len(self.indices):
            _keep_largest(self.values, self.indices, first, block)
        else:
            self.values[:, first : first + block.shape[1]] = block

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
