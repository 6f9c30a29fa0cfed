"""EASE (Steck, 2019): a ridge regression of each project's backers on those of all the others.

Unlike a walk, it discounts projects of a history that say the same thing. It inverts a matrix of projects
by projects, so only a small catalogue has it.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import inv

from app.data.dataset import Edges
from app.models.personalrank.walk import GraphSystem, conjugate_gradients, of_several
from app.models.ranker.cooccurrence import GROUP_KEPT
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, inverse_index, kernel
from app.numerics.intrinsics import BLOCK, log_ratio
from app.numerics.similarity_matrix import MatrixWriter, SimilarityMatrix, add_row, matrix_bytes

MOST_PROJECTS = 8_000  # that share a backer with another; the inverse then takes 256 MB and several seconds
ITERATED_COST = 80  # of one edge for one column, in steps of the dense inverse
TOLERANCE = 1e-5
RIDGE = 4.0  # times the geometric mean of a project's own mass and the mean project's
SPREAD = 0.5  # a backer of n projects counts 1 / n^SPREAD
DISCOUNT = 0.25  # a column is divided by its project's mass to this power, as popularity is a feature apart
GAIN = 3.0  # makes the feature's usual weight about 1, which is what the L2 to the prior expects


@kernel()
def _gram(indptr: Offsets, indices: Rows, weights: Doubles, count: int) -> Floats:
    gram = np.zeros((count, count), np.float32)
    for owner in range(len(indptr) - 1):
        theirs, weight = indices[indptr[owner] : indptr[owner + 1]], np.float32(weights[owner])
        for first in theirs:
            for second in theirs:
                gram[first, second] += weight
    return gram


def _inverse_columns(system: GraphSystem, columns: Rows) -> Callable[[Rows], Floats]:
    """A dense inverse costs the cube of the projects, and iterating costs the edges for each column."""
    count = len(system.diagonal)
    if ITERATED_COST * len(columns) * len(system.project_rows) < count**3:
        return lambda some: conjugate_gradients(system, some, np.arange(len(some)), np.ones(len(some)))[0][
            :, : len(some)
        ]
    gram = _gram(system.indptr, system.project_rows, system.weights, count)
    np.fill_diagonal(gram, 1 / system.scale)
    inverse = inv(gram.T, overwrite_a=True, check_finite=False, assume_a="pos").T
    return lambda some: inverse[:, some]


def fit_ease(edges: Edges, projects: int, column_rows: Rows) -> SimilarityMatrix:
    """The positive coefficients, from the backers of several projects. Empty past `MOST_PROJECTS`."""
    indptr, linked = of_several(edges)
    rows = np.flatnonzero(np.bincount(linked)).astype(np.int32)
    if not 0 < len(rows) <= MOST_PROJECTS:
        return SimilarityMatrix.zeros()
    index_of, lengths = inverse_index(projects, rows), np.diff(indptr)
    linked, weights = index_of[linked], lengths**-SPREAD
    own = np.bincount(linked, np.repeat(weights, lengths))
    mass = own / own.mean()
    ridge = RIDGE * own.mean() * np.sqrt(mass)
    columns = np.flatnonzero(index_of[column_rows] >= 0).astype(np.int32)
    inverse = _inverse_columns(
        GraphSystem(indptr, linked, weights, ridge, 1 / (own + ridge), TOLERANCE), columns
    )
    budget = matrix_bytes(projects, len(edges.project_rows), GROUP_KEPT)
    writer = MatrixWriter(matrix := SimilarityMatrix.zeros(projects, len(column_rows), budget))
    for first in range(0, len(columns), BLOCK):
        some = columns[first : first + BLOCK]
        block = inverse(theirs := index_of[column_rows[some]])
        block = block / (-block[theirs, np.arange(len(some))] * mass[theirs] ** DISCOUNT).astype(np.float32)
        writer.put_block(some, np.ascontiguousarray(block.clip(0.0)), rows)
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
