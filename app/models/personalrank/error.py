"""How far a pruned similarity matrix is from the exact walk, measured on a sample of backers."""

from typing import Any

import numpy as np

from app.data.dataset import Dataset
from app.data.history import Histories
from app.data.splits import history_of
from app.models.personalrank.walk import WalkMatrix, WalkSystem, sum_rows
from app.numerics.arrays import Rows, inverse_index

BACKERS, TOP = 128, 20
TOLERANCE = 1e-4
TIED = 1e-3  # a score this close to the last of the exact list is as good


def walk_error(matrix: WalkMatrix, dataset: Dataset, column_rows: Rows) -> dict[str, Any] | None:
    """None where the matrix is dense, and so exact. `dataset` is the one that it was fitted to."""
    backers = np.flatnonzero(np.diff(dataset.backed.indptr))
    if not len(matrix.indices) or not len(backers):
        return None
    drawn = np.random.default_rng(0).choice(backers, min(BACKERS, len(backers)), replace=False)
    histories, count = [history_of(dataset, row) for row in drawn.tolist()], len(dataset.projects)
    system = WalkSystem.of(dataset.backed, count, matrix.damping, TOLERANCE)
    index_of, found, wanted, errors = inverse_index(count, column_rows), 0, 0, []
    for history, exact in zip(histories, sum_rows(system, Histories.of(histories), column_rows), strict=True):
        rows, ours = history.project_rows, np.zeros(len(column_rows), np.float32)
        matrix.add_rows(rows, np.ones(len(rows), np.float32), ours)
        own = index_of[rows][index_of[rows] >= 0]
        ours[own] = exact[own] = 0.0
        errors.append(float(np.abs(ours - exact).max()) * matrix.damping / len(rows))
        if size := min(TOP, int(np.count_nonzero(exact))):
            listed, last = np.argpartition(ours, -size)[-size:], np.partition(exact, -size)[-size]
            found += int(np.count_nonzero((exact[listed] >= last * (1 - TIED)) & (ours[listed] > 0)))
            wanted += size
    return {
        "backers": len(histories),
        "top_20_found": round(found / wanted, 4) if wanted else 1.0,
        "largest_score_error": float(f"{max(errors):.2g}"),
    }
