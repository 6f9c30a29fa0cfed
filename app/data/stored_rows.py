"""The rows of the two large tables as a fit read them, so that the next fit reads only what has changed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.vocabulary import Vocabulary
from app.numerics.arrays import Offsets

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class StoredTable:
    """A table in segments, each the rows of one range of revisions.

    A row that changes takes a new revision, so a segment can only lose rows. One that still has as many is
    therefore as it was.
    """

    query: str = ""  # a digest of the database's id, its schema and the SQL that gave the columns
    # (segments, 3), ascending: the revision before its first, its last, and its rows before any filter
    segments: Offsets = field(default_factory=lambda: np.empty((0, 3), np.int64))
    columns: Columns = field(default_factory=dict)  # "segment" holds the number of each row's


@dataclass(frozen=True)
class StoredRows:
    """Ids are rows of the snapshot's `Names`, or of the two vocabularies here."""

    pledges: StoredTable
    backers: StoredTable
    rewards: Vocabulary
    currencies: Vocabulary


def narrowed(integers: NDArray[Any]) -> NDArray[Any]:
    """In the smallest signed type that holds them."""
    largest = max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
    return integers.astype(np.min_scalar_type(-largest - 1), copy=False)
