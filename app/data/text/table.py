"""The layout of a project's encoded text: one row of int32, so that tables are merged and compared whole."""

import numpy as np
from numpy.typing import NDArray

from app.numerics.arrays import Floats, Rows

TASTE_DIMENSIONS, EMBEDDING_DIMENSIONS, MOST_TERMS = 32, 64, 100
DIMENSIONS = TASTE_DIMENSIONS + EMBEDDING_DIMENSIONS
WEIGHT_BITS = 11
FULL_WEIGHT = (1 << WEIGHT_BITS) - 1  # stands for 1 in a term's weight
FULL_COORDINATE = 127  # and in a vector's coordinate
FULL_FRACTION = 1 << 16  # and in REACH and BIAS

IS_INDEXED = 0  # it is or may become a candidate
LENGTH = 1  # of the embedding as it was sent; 0 if none
REACH = 2  # how like it the backed projects are, over the usual; 0 if it has no terms
BIAS = 3  # its taste vector times the mean one
VECTORS = 4  # as int8: the taste vector, then the embedding
TERMS = VECTORS + DIMENSIONS // 4  # each shifted left, with its weight; the heaviest first, and then zeros
WIDTH = TERMS + MOST_TERMS


def blank(count: int) -> Rows:
    return np.zeros((count, WIDTH), np.int32)


def taste_of(table: Rows) -> NDArray[np.int8]:
    """A view, shape (projects, TASTE_DIMENSIONS)."""
    return table[:, VECTORS:TERMS].view(np.int8)[:, :TASTE_DIMENSIONS]


def embeddings_of(table: Rows) -> NDArray[np.int8]:
    """A view, shape (projects, EMBEDDING_DIMENSIONS)."""
    return table[:, VECTORS:TERMS].view(np.int8)[:, TASTE_DIMENSIONS:]


def terms_of(table: Rows) -> tuple[Rows, Floats]:
    """The terms and their weights, each of shape (projects, up to MOST_TERMS). Padding weighs 0."""
    entries = table[:, TERMS:]
    entries = entries[:, : np.count_nonzero(entries.any(axis=0))]
    return entries >> WEIGHT_BITS, (entries & FULL_WEIGHT).astype(np.float32) / np.float32(FULL_WEIGHT)


def has_content(table: Rows) -> NDArray[np.bool_]:
    return np.asarray((table[:, TERMS] != 0) | (table[:, LENGTH] != 0))
