"""What the pledges teach about content: a ridge regression from it to collaborative factors.

Two projects with no word in common get like taste vectors if the same people back projects like each.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from app.data.dataset import Edges, Projects
from app.data.text import table as layout
from app.data.text.encoder import unit
from app.data.text.table import EMBEDDING_DIMENSIONS, FULL_COORDINATE, TASTE_DIMENSIONS
from app.data.text.tokenizer import TERM_BITS
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, inverse_index, spans

MOST_PROJECTS, LEAST_PROJECTS, MOST_EDGES = 10_000, 20, 500_000  # that are learned from
OWNER_POWER = 0.5  # each pair of an owner's n projects counts 1 / n^OWNER_POWER
PSEUDO_SHARE = 0.6  # of the mean project's pairs, added to each one's, so that chance is no evidence
POWER_STEPS, SPARE_FACTORS = 6, 16
L2, CG_STEPS = 1.0, 20
CODE_WEIGHT = 0.35  # of the category, the creator and the place, where all the words together weigh 1
SOFT_NORM = 0.3  # a vector of this part of the usual length is weak evidence, and is scaled to 0.7


def _inputs(table: Rows, projects: Projects, project_rows: Rows, length: int) -> tuple[Offsets, Doubles]:
    """Each project's keys and their values: embedding dimensions, terms and codes. Padding is worth 0."""
    terms, weights = layout.terms_of(table)
    codes = np.column_stack(
        [one[project_rows] for one in (projects.category, projects.creator, projects.location)]
    )
    keys = [terms, (1 << TERM_BITS) + codes.clip(0).astype(np.int64) * 3 + np.arange(3)]
    values = [
        unit(weights.astype(np.float64)),
        CODE_WEIGHT * (codes >= 0) * layout.has_content(table)[:, None],
    ]
    if length:
        keys.append(np.broadcast_to(np.arange(-EMBEDDING_DIMENSIONS, 0), (len(table), EMBEDDING_DIMENSIONS)))
        values.append(layout.embeddings_of(table) / FULL_COORDINATE * (table[:, [layout.LENGTH]] == length))
    return np.hstack(keys), np.hstack(values)


def _matrix(keys: Offsets, values: Doubles, known: Offsets) -> Any:
    """Sparse, with a column for each of the `known` keys."""
    at = np.minimum(np.searchsorted(known, keys), len(known) - 1)
    kept = (known[at] == keys) & (values != 0)
    indptr = np.append(0, np.cumsum(kept.sum(axis=1)))
    return sp.csr_array((values[kept].astype(np.float32), at[kept], indptr), (len(keys), len(known)))


@dataclass(frozen=True)
class Taste:
    """With no arguments, it gives every project zeros."""

    keys: Offsets = field(default_factory=lambda: np.zeros(0, np.int64))  # ascending
    weights: Floats = field(default_factory=lambda: np.zeros((0, TASTE_DIMENSIONS), np.float32))
    length: int = 0  # of the embeddings that it reads

    def vectors(self, table: Rows, projects: Projects, project_rows: Rows) -> Doubles:
        """Shape (projects, TASTE_DIMENSIONS), none longer than 1."""
        if not len(self.keys):
            return np.zeros((len(table), TASTE_DIMENSIONS))
        inputs = _matrix(*_inputs(table, projects, project_rows, self.length), self.keys)
        found = (inputs @ self.weights).astype(np.float64)
        return np.asarray(found / np.sqrt((found**2).sum(axis=1, keepdims=True) + SOFT_NORM**2))


def _links(edges: Edges, project_rows: Rows, count: int) -> Any:
    """Owners by these projects, such that its Gram matrix counts the pairs that were backed together."""
    sizes = np.diff(edges.indptr)
    owners = np.flatnonzero(sizes > 1).astype(np.int32)
    owners = owners[:: int(sizes[owners].sum()) // MOST_EDGES + 1]
    columns = inverse_index(count, project_rows)[edges.project_rows[spans(edges.indptr, owners)]]
    rows = np.repeat(np.arange(len(owners)), sizes[owners])[columns >= 0]
    values = (sizes[owners][rows] ** (-OWNER_POWER / 2)).astype(np.float32)
    return sp.csr_array((values, (rows, columns[columns >= 0])), (len(owners), len(project_rows)))


def _factors(links: Any) -> Floats:
    """Vectors whose products give the excess of co-backing over chance, by subspace iteration."""
    own = links.power(2).sum(axis=0)
    pairs = np.maximum(links.T @ links.sum(axis=1) - own, 0)
    total = max(float(pairs.sum()), 1e-9)
    scale = ((pairs + PSEUDO_SHARE * total / len(pairs)) ** -0.5)[:, None]

    def times(basis: Floats) -> Floats:
        scaled = basis * scale
        counted = links.T @ (links @ scaled) - own[:, None] * scaled
        return np.asarray(scale * (counted - np.outer(pairs / total, pairs @ scaled)))

    shape = len(pairs), min(TASTE_DIMENSIONS + SPARE_FACTORS, len(pairs))
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(POWER_STEPS):  # the shift makes the positive eigenvalues the largest
        basis = np.linalg.qr(times(basis) + np.float32(0.05) * basis)[0]
    values, axes = np.linalg.eigh(basis.T @ times(basis))
    found = (basis @ axes * np.sqrt(values.clip(0)) * scale * total**0.5)[:, : -TASTE_DIMENSIONS - 1 : -1]
    return np.pad(found, ((0, 0), (0, TASTE_DIMENSIONS - found.shape[1])))


def _ridge(inputs: Any, targets: Floats) -> Floats:
    """Conjugate gradients on the dual problem, for all the targets at once."""
    dual, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = (residual**2).sum(axis=0)
    for _ in range(CG_STEPS):
        image = inputs @ (inputs.T @ direction) + np.float32(L2) * direction
        step = size / np.maximum((direction * image).sum(axis=0), 1e-20)
        dual, residual = dual + step * direction, residual - step * image
        size, before = (residual**2).sum(axis=0), size
        direction = residual + size / np.maximum(before, 1e-20) * direction
    return np.asarray(inputs.T @ dual)


def fit_taste(table: Rows, projects: Projects, edges: Edges, length: int) -> Taste:
    """From the projects with content that have the most backers. It reads embeddings of this `length`."""
    backers = np.bincount(edges.project_rows, minlength=len(table))
    rows = np.flatnonzero(layout.has_content(table) & (backers > 0)).astype(np.int32)
    rows = np.sort(rows[np.argsort(-backers[rows], kind="stable")[:MOST_PROJECTS]])
    links = _links(edges, rows, len(table))
    if links.sum(axis=0).astype(bool).sum() < LEAST_PROJECTS:
        return Taste()
    keys, values = _inputs(table[rows], projects, rows, length)
    known = np.unique(keys[values != 0])
    inputs = _matrix(keys, values, known)
    weights = _ridge(inputs, _factors(links))
    usual = np.sqrt(np.mean((inputs @ weights) ** 2) * TASTE_DIMENSIONS)
    return Taste(known, np.asarray(weights / usual, np.float32), length) if usual > 1e-3 else Taste()
