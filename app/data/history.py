"""What a backer or a group has backed: the query that a model scores."""

from collections.abc import Sequence
from typing import NamedTuple, overload

import numpy as np

from app.data.interactions import Browsing
from app.domain.options import Aggregation as Aggregation
from app.numerics.arrays import Doubles, Offsets, Rows, joined


class History(NamedTuple):
    """One backer as of now, pledges newer than the fit included."""

    backer_row: int  # in the fitted dataset; UNKNOWN for a newcomer or an anonymous visitor
    project_rows: Rows  # distinct and ascending; each is below len(candidates.projects)
    times: Doubles
    location: int
    browsing: Browsing | None = None


class Histories(Sequence[History]):
    """Many histories in CSR form, without their browsing."""

    __slots__ = ("backer_rows", "indptr", "locations", "project_rows", "times")

    def __init__(
        self, backer_rows: Rows, indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows
    ) -> None:
        self.backer_rows, self.locations = backer_rows, locations
        self.indptr, self.project_rows, self.times = indptr, project_rows, times

    @classmethod
    def of(cls, histories: Sequence[History]) -> "Histories":
        """`histories` must not be empty."""
        if isinstance(histories, Histories):
            return histories
        rows, project_rows, times, locations, _ = zip(*histories, strict=True)
        edges = *joined(project_rows), np.concatenate(times)
        return cls(np.array(rows, np.int32), *edges, np.array(locations, np.int32))

    def __len__(self) -> int:
        return len(self.backer_rows)

    @overload
    def __getitem__(self, at: int) -> History: ...
    @overload
    def __getitem__(self, at: slice) -> "Histories": ...
    def __getitem__(self, at: int | slice) -> "History | Histories":
        """Negative indices are not supported. A slice shares `project_rows` and `times`."""
        if isinstance(at, slice):
            indptr = self.indptr[at.start : None if at.stop is None else at.stop + 1]
            return Histories(self.backer_rows[at], indptr, self.project_rows, self.times, self.locations[at])
        edges = slice(self.indptr.item(at), self.indptr.item(at + 1))
        return History(
            self.backer_rows.item(at), self.project_rows[edges], self.times[edges], self.locations.item(at)
        )

    def with_history(self) -> "Histories":
        known = self.indptr[1:] > self.indptr[:-1]
        if np.count_nonzero(known) == len(known):
            return self
        indptr = np.append(self.indptr[:-1][known], self.indptr[-1])
        return Histories(
            self.backer_rows[known], indptr, self.project_rows, self.times, self.locations[known]
        )


class GroupQuery(NamedTuple):
    """A group as of now. Members are in the order of their ids, and each has a history."""

    members: Sequence[History]
    project_rows: Rows  # the group's own choices, distinct and ascending; empty for an ad-hoc group
    times: Doubles
    aggregation: Aggregation = "product"
