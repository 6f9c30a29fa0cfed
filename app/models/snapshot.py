"""The result of training: the platform as of one revision, and the models fitted to it."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace

import numpy as np

from app.data.dataset import Edges, Members, Projects, RowMaps
from app.data.stored_rows import StoredRows
from app.data.vocabulary import Names, Vocabulary
from app.domain.schedule import is_open_or_scheduled
from app.models.personalrank.walk import WalkMatrix
from app.models.registry import Models
from app.numerics.arrays import UNKNOWN, Mask, Offsets, Rows


@dataclass(frozen=True)
class Snapshot:
    revision: int
    names: Names
    projects: Projects  # one that is not live closes at -inf, so no clock can make it open
    columns: Rows  # the project rows of the candidates that the models were fitted with
    backed: Edges
    chosen: Edges
    members: Members
    backer_location: Rows
    models: Models | None
    stored: StoredRows | None = None  # for the next fit alone

    @classmethod
    def empty(cls) -> "Snapshot":
        """What serves before any training. Every record is a change since it."""
        rows, times, indptr = np.empty(0, np.int32), np.empty(0), np.zeros(1, np.int64)
        edges = Edges(indptr, rows, times)
        names, projects = Names(*[Vocabulary.of([])] * len(fields(Names))), Projects(rows)
        return cls(0, names, projects, rows, edges, edges, Members(indptr, rows), rows, None)

    @property
    def walk(self) -> WalkMatrix | None:
        return self.models.walk if self.models else None

    def rows_in(self, names: Names) -> RowMaps:
        ours = self.names
        return RowMaps(
            ours.backers.rows_in(names.backers),
            ours.projects.rows_in(names.projects),
            ours.groups.rows_in(names.groups),
        )

    def forget(self, backer_ids: Collection[str]) -> "Snapshot":
        """Without those backers' ids, pledges, places, memberships and topics. Other rows stay."""
        names, projects = self.names, self.projects
        backer_rows, creators = _rows_of(backer_ids, names.backers), _rows_of(backer_ids, names.creators)
        if not len(backer_rows) and not len(creators):
            return self
        erased = np.zeros(len(self.backer_location), bool)
        erased[backer_rows] = True
        backed = self.backed
        edges, members = ~erased[backed.owner_rows()], ~erased[self.members.backer_rows]
        still_used = np.concatenate((self.backer_location[~erased], projects.location, [UNKNOWN]))
        return replace(
            self,
            names=replace(
                names,
                backers=names.backers.without(backer_rows),
                creators=names.creators.without(creators),
                places=names.places.without(np.setdiff1d(self.backer_location[erased], still_used)),
            ),
            projects=replace(
                projects,
                creator=np.where(np.isin(projects.creator, creators), np.int32(UNKNOWN), projects.creator),
            ),
            backed=Edges(
                _masked_indptr(backed.indptr, edges), backed.project_rows[edges], backed.times[edges]
            ),
            members=Members(_masked_indptr(self.members.indptr, members), self.members.backer_rows[members]),
            backer_location=np.where(erased, np.int32(UNKNOWN), self.backer_location),
            models=self.models and self.models.forget(backer_rows),
            stored=None,
        )


def _rows_of(ids: Collection[str], names: Vocabulary) -> Rows:
    return np.array(sorted(set(map(names.row, ids)) - {UNKNOWN}), np.int32)


def _masked_indptr(indptr: Offsets, keep: Mask) -> Offsets:
    return np.append(0, np.cumsum(keep))[indptr]


def candidate_rows(projects: Projects, now: float) -> Rows:
    """The projects that are open, or will open by the clock alone."""
    return np.flatnonzero(is_open_or_scheduled(projects.opens, projects.closes, now)).astype(np.int32)
