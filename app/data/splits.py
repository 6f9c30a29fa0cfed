"""Splits of a dataset into what a model may know and what it should find."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates, candidates_of
from app.data.dataset import Dataset, Edges
from app.data.history import GroupQuery, History
from app.data.selection import Exclusions, Selector
from app.data.status import StatusParams
from app.numerics.arrays import Mask, Rows


class Case(NamedTuple):
    """One backer or group, and the indices of the eligible candidates that they chose next (at least one)."""

    row: int
    eligible: Mask  # (candidates,)
    relevant: Rows


def history_of(dataset: Dataset, backer_row: int) -> History:
    return History(backer_row, *dataset.backed.row(backer_row), int(dataset.backer_location[backer_row]))


def group_query_of(dataset: Dataset, group_row: int) -> GroupQuery:
    histories = (history_of(dataset, int(row)) for row in dataset.members.row(group_row))
    return GroupQuery(
        [history for history in histories if len(history.project_rows)], *dataset.chosen.row(group_row)
    )


@dataclass(frozen=True)
class Split:
    past: Dataset
    candidates: Candidates  # implied by `past` alone
    future: Dataset

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.candidates)

    def backer_cases(self, random: np.random.Generator | None = None) -> Iterator[Case]:
        """The backers with a history who back something new; in row order, or shuffled by `random`."""
        past = self.past
        for row in self._owners(past.backed, self.future.backed, random):
            eligible = self.selector.eligible(
                self.candidates.now, past.backed.row(row)[0], int(past.backer_creator[row])
            )
            yield from self._case(row, eligible, self.future.backed)

    def group_cases(self, random: np.random.Generator | None = None) -> Iterator[Case]:
        """The same for the stored groups that have a choice of their own."""
        past = self.past
        for row in self._owners(past.chosen, self.future.chosen, random):
            members = [
                (past.backed.row(one)[0], int(past.backer_creator[one])) for one in past.members.row(row)
            ]
            eligible = self.selector.eligible_for_group(
                self.candidates.now, past.chosen.row(row)[0], Exclusions.of(members)
            )
            yield from self._case(row, eligible, self.future.chosen)

    def _owners(self, before: Edges, after: Edges, random: np.random.Generator | None) -> list[int]:
        rows = np.unique(after.owner_rows()[self.selector.index_of[after.project_rows] >= 0])
        rows = rows[before.indptr[rows + 1] > before.indptr[rows]]
        return list((random.permutation(rows) if random else rows).tolist())

    def _case(self, row: int, eligible: Mask, after: Edges) -> Iterator[Case]:
        indices = self.selector.index_of[after.row(row)[0]]
        relevant = indices[(indices >= 0) & eligible[indices]]
        if len(relevant):
            yield Case(row, eligible, relevant)


def open_rows(dataset: Dataset, now: float) -> Rows:
    return np.flatnonzero(dataset.projects.is_open(slice(None), now)).astype(np.int32)


def split_at(dataset: Dataset, project_rows: Rows, now: float, until: float, params: StatusParams) -> Split:
    """The platform as of `now`, and the pledges from then to `until`. One with no time is in the past."""
    times = dataset.pledges.time
    later = times >= now
    past = replace(dataset.where(~later), reported=dataset.reported and dataset.reported.before(now))
    past = replace(past, interactions=past.interactions and past.interactions.before(now))
    return Split(past, candidates_of(past, project_rows, now, params), dataset.where(later & (times < until)))


def split_off(dataset: Dataset, project_rows: Rows, now: float, held: Mask, params: StatusParams) -> Split:
    """The platform without the pledges that are `held` out. Interactions would give those away."""
    past = replace(dataset.where(~held), interactions=None)
    return Split(past, candidates_of(past, project_rows, now, params), dataset.where(held))
