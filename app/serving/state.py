"""The immutable state that requests are scored against, and the order of its candidates."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.data.candidates import Candidates
from app.data.selection import Selector
from app.domain.list_ids import ID_HASH_BYTES, id_hash
from app.models.registry import Scorers
from app.numerics.arrays import Floats, Rows, inverse_index
from app.serving.filters import Columns

ID_HASH = np.dtype(f"S{ID_HASH_BYTES}")  # a thousand fit in a URL, and those of open projects do not collide
LAST = 1e-30  # in a fallback's scores


@dataclass(frozen=True)
class CandidateIndex:
    """Which project is at each candidate index."""

    project_rows: Rows
    ids: list[str]  # it may go on, with those of a later state
    id_order: Rows
    hashes: NDArray[np.bytes_]  # stand for the ids in a paging cursor


@dataclass(frozen=True)
class ScoringState:
    """One consistent state of the candidates. A request reads only one.

    An amended one has projects and candidates that its scorers do not know; see `amendments.py`.
    """

    index: CandidateIndex
    candidates: Candidates
    selector: Selector
    scorers: Scorers
    status_as_of: str | None
    columns: Columns
    is_amended: bool = False

    def padded(self, scores: Floats, value: float = LAST) -> Floats:
        """A scorer's scores, and then this value for each candidate that it does not know."""
        missing = len(self.candidates) - len(scores) if self.is_amended else 0
        return np.append(scores, np.full(missing, value, np.float32)) if missing else scores


class CandidateOrder:
    """Makes the index of a fit's candidates and any newer ones. Only those are looked at one by one."""

    def __init__(self, fitted_rows: Rows, id_of: Callable[[int], str]) -> None:
        self._id_of, self._fitted_rows = id_of, fitted_rows
        self._ids = list(map(id_of, fitted_rows.tolist()))
        self._hashes = np.array(list(map(id_hash, self._ids)), ID_HASH)
        by_id = sorted(range(len(self._ids)), key=self._ids.__getitem__)
        self._sorted = list(map(self._ids.__getitem__, by_id))
        self._ranks = inverse_index(len(by_id), np.array(by_id, np.int32))
        self._newer: dict[int, tuple[str, bytes, int]] = {}  # by row, with how many fitted ids are before it
        self._index: CandidateIndex | None = None

    def _label(self, row: int) -> tuple[str, bytes, int]:
        project_id = self._id_of(row)
        return project_id, id_hash(project_id), bisect_left(self._sorted, project_id)

    def index(self, newer_rows: Rows) -> CandidateIndex:
        rows, last = np.concatenate((self._fitted_rows, newer_rows)), self._index
        if last and len(last.ids) == len(rows) and np.array_equal(rows, last.project_rows):
            return last
        self._newer = {row: self._newer.get(row) or self._label(row) for row in newer_rows.tolist()}
        ids, hashes, before = zip(*self._newer.values(), strict=True) if self._newer else ((), (), ())
        ahead = np.array(before, np.int32)
        among_newer = inverse_index(
            len(ids), np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int32)
        )
        newer_ahead = np.bincount(ahead, minlength=len(self._ids)).cumsum()[self._ranks]
        id_order = np.concatenate((self._ranks + newer_ahead, ahead + among_newer)).astype(np.int32)
        all_hashes = np.concatenate((self._hashes, np.array(hashes, ID_HASH)))
        self._index = CandidateIndex(rows, [*self._ids, *ids], id_order, all_hashes)
        return self._index
