"""EASE (Steck, 2019): a ridge regression of each project's backers on those of all the others.

Unlike a walk, it discounts projects of a history that say the same thing. It inverts a dense matrix of
projects by projects, so only a small catalogue has it.
"""

import numpy as np
from scipy.linalg import inv

from app.data.dataset import Edges
from app.models.ranker.cooccurrence import GROUP_KEPT
from app.numerics.arrays import Floats, Offsets, Rows, inverse_index, kernel
from app.numerics.intrinsics import log_ratio
from app.numerics.similarity_matrix import MatrixWriter, SimilarityMatrix, add_row, matrix_bytes

MOST_PROJECTS = 8_000  # that share a backer with another; the inverse then takes 256 MB and several seconds
RIDGE = 4.0  # times the geometric mean of a project's own mass and the mean project's
SPREAD = 0.5  # a backer of n projects counts 1 / n^SPREAD
DISCOUNT = 0.25  # a column is divided by its project's mass to this power, as popularity is a feature apart
GAIN = 3.0  # makes the feature's usual weight about 1, which is what the L2 to the prior expects


@kernel()
def _gram(indptr: Offsets, indices: Rows, count: int) -> Floats:
    gram = np.zeros((count, count), np.float32)
    for owner in range(len(indptr) - 1):
        theirs = indices[indptr[owner] : indptr[owner + 1]]
        if len(theirs) > 1:
            weight = np.float32(len(theirs) ** -SPREAD)
            for first in theirs:
                for second in theirs:
                    gram[first, second] += weight
    return gram


def fit_ease(edges: Edges, projects: int, column_rows: Rows) -> SimilarityMatrix:
    """The positive coefficients, from the backers of several projects. Empty past `MOST_PROJECTS`."""
    lengths = np.diff(edges.indptr)
    rows = np.flatnonzero(np.bincount(edges.project_rows[np.repeat(lengths > 1, lengths)]))
    if not 0 < len(rows) <= MOST_PROJECTS:
        return SimilarityMatrix.zeros()
    index_of = inverse_index(projects, rows.astype(np.int32))
    gram = _gram(edges.indptr, index_of[edges.project_rows], len(rows))
    mass = gram.diagonal() / gram.diagonal().mean()
    np.fill_diagonal(gram, gram.diagonal() + RIDGE * gram.diagonal().mean() * np.sqrt(mass))
    inverse = inv(gram.T, overwrite_a=True, check_finite=False, assume_a="pos").T
    inverse /= -inverse.diagonal() * mass**DISCOUNT
    budget = matrix_bytes(projects, len(edges.project_rows), GROUP_KEPT)
    matrix = SimilarityMatrix.zeros(projects, len(column_rows), budget)
    writer, columns = MatrixWriter(matrix), np.flatnonzero(index_of[column_rows] >= 0).astype(np.int32)
    for first in range(0, len(columns), 256):
        some = columns[first : first + 256]
        block = np.ascontiguousarray(inverse[:, index_of[column_rows[some]]].clip(0.0))
        writer.put_block(some, block, rows.astype(np.int32))
    return matrix


@kernel(fastmath={"contract", "reassoc"})
def add_ease(
    out: Floats, weight: float, values: Floats, indices: Rows, history: Rows, index_of: Rows
) -> bool:
    """Add log(1 + x / rms(x)), where x is the sum of a history's rows, if they reach any candidate."""
    sums, squares = np.zeros(len(out), np.float32), np.float32(0)
    for row in history:
        if row < len(values):
            add_row(values, indices, row, 1.0, sums)
    for row in history:
        if index_of[row] >= 0:
            sums[index_of[row]] = 0.0
    for index in range(len(sums)):
        squares += sums[index] * sums[index]
    if not squares > 1e-20:
        return False
    floor, factor = np.float32(np.sqrt(squares / len(sums))), np.float32(GAIN * weight)
    for index in range(len(sums)):
        out[index] += factor * log_ratio(sums[index] + floor, floor)
    return True
