"""Bipartite SimRank (Jeh and Widom, 2002): projects are alike when their backers are, and the reverse.

With P the step from a backer to their projects and Q the step back, backers have B = c P S P' and projects
have S = c Q B Q', each with its diagonal set to 1. B is too large to hold, but it is c P S P' plus a
diagonal D, so S = c (c QP S (QP)' + Q D Q') needs only matrices of projects by projects.
"""

import numpy as np
import scipy.sparse as sp

from app.evaluation.baselines.fit_context import FitContext, interactions
from app.evaluation.baselines.item_cf import NEIGHBOURS, ItemKNN
from app.numerics.arrays import Floats, Offsets, Rows, kernel

DECAY = 0.8  # c
ITERATIONS = 5
MAX_PROJECTS = 6_000  # an iteration takes time in the cube of the projects


@kernel()
def _mean_within_histories(indptr: Offsets, project_rows: Rows, similarity: Floats) -> Floats:
    """The diagonal of P S P'."""
    means = np.zeros(len(indptr) - 1, np.float32)
    for backer in range(len(means)):
        history, total = project_rows[indptr[backer] : indptr[backer + 1]], 0.0
        for one in history:
            for other in history:
                total += similarity[one, other]
        means[backer] = total / max(len(history), 1) ** 2
    return means


def simrank_of(context: FitContext) -> Floats:
    """S, of shape (projects, projects)."""
    matrix, backed = context.cached(interactions), context.past.backed
    forward = sp.diags_array(1 / np.maximum(matrix.sum(axis=1), 1)) @ matrix
    back = (sp.diags_array(1 / np.maximum(matrix.sum(axis=0), 1)) @ matrix.T).tocsr()
    two_step = (back @ forward).toarray()
    similarity = np.eye(matrix.shape[1], dtype=np.float32)
    for _ in range(ITERATIONS):
        diagonal = 1 - DECAY * _mean_within_histories(backed.indptr, backed.project_rows, similarity)
        similarity = DECAY**2 * (two_step @ similarity @ two_step.T)
        similarity += DECAY * (back @ sp.diags_array(diagonal) @ back.T).toarray()
        np.fill_diagonal(similarity, 1.0)
    return similarity


def simrank_cf(context: FitContext, neighbours: int = NEIGHBOURS) -> ItemKNN:
    similarity = context.cached(simrank_of)
    return ItemKNN(
        context, lambda rows: similarity[np.ix_(rows, context.candidates.project_rows)], neighbours
    )
