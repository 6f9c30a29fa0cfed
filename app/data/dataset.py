"""A platform's records as arrays, indexed by row. Times are epoch seconds, NaN when unknown."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from app.data.interactions import InteractionLog
from app.data.text.encoder import Texts
from app.domain.rows import ProjectRow
from app.domain.schedule import is_open, open_interval
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, inverse_index, offsets_of

UNSET: Any = None
"""The default of an array of `Projects`, which is then filled with its `missing` value."""

_OUTCOMES = {"successful": 1.0, "failed": 0.0, "canceled": 0.0}


class FromRecord(NamedTuple):
    """How an array of `Projects` is filled from the records, for fits and for serving alike."""

    read: Callable[[ProjectRow], Any]
    missing: Any = np.nan  # for a project with no record; it also gives the dtype
    vocabulary: str | None = None  # the one of `Names` that turns the values into codes


def _codes(read: Callable[[ProjectRow], str | None], vocabulary: str) -> FromRecord:
    return FromRecord(read, np.int32(UNKNOWN), vocabulary)


@dataclass(frozen=True)
class Projects:
    """One entry for each project row. Where the platform sent nothing, a code is UNKNOWN and a number NaN."""

    category: Annotated[Rows, _codes(lambda project: project.category, "categories")]
    creator: Annotated[Rows, _codes(lambda project: project.creator_id, "creators")] = UNSET
    location: Annotated[Rows, _codes(lambda project: project.location, "places")] = UNSET
    goal: Annotated[Doubles, FromRecord(lambda project: float(project.goal or 0) or None)] = UNSET
    opens: Annotated[Doubles, FromRecord(lambda project: open_interval(project)[0], np.inf)] = UNSET
    closes: Annotated[Doubles, FromRecord(lambda project: open_interval(project)[1], -np.inf)] = UNSET
    # As it was announced: looking back, `closes` would give away an early stop.
    deadline: Annotated[Doubles, FromRecord(lambda project: (project.deadline or np.inf) / 1e6, np.inf)] = (
        UNSET
    )
    outcome: Annotated[Doubles, FromRecord(lambda project: _OUTCOMES.get(project.state))] = UNSET

    def __post_init__(self) -> None:
        for name, source in PROJECT_ARRAYS.items():
            if getattr(self, name) is UNSET:
                object.__setattr__(self, name, np.full(len(self), source.missing))

    def __len__(self) -> int:
        return len(self.category)

    def is_open(self, rows: Rows | slice | int, now: float) -> Any:
        return is_open(self.opens[rows], self.closes[rows], now)

    def updated(self, size: int, rows: Sequence[int] | Rows, values: Mapping[str, Any]) -> "Projects":
        """A copy with `size` rows, and with `values`, by array name, at `rows`."""
        arrays = {
            name: np.append(getattr(self, name), np.full(size - len(self), source.missing))
            for name, source in PROJECT_ARRAYS.items()
        }
        for name, column in values.items():
            arrays[name][rows] = column
        return Projects(**arrays)


PROJECT_ARRAYS: dict[str, FromRecord] = {
    name: hint.__metadata__[0] for name, hint in Projects.__annotations__.items()
}


def project_values(records: Sequence[ProjectRow], encode: Callable[[str, list[Any]], Any]) -> dict[str, Any]:
    """For `Projects.updated`. `encode` takes a vocabulary's name and some texts, and gives their codes."""
    values = {}
    for name, (read, _, vocabulary) in PROJECT_ARRAYS.items():
        column = list(map(read, records))
        values[name] = encode(vocabulary, column) if vocabulary else column
    return values


@dataclass(frozen=True)
class Rewards:
    """One entry for each limited reward tier."""

    project_row: Rows
    limit: Doubles


@dataclass(frozen=True)
class Pledges:
    """One entry for each pledge that is not canceled. A pair may repeat."""

    backer_row: Rows  # UNKNOWN: the group's own choice, or anonymous where that is UNKNOWN too
    group_row: Rows  # UNKNOWN: credited to no group
    project_row: Rows
    reward_row: Rows  # UNKNOWN: no limited tier, or refunded
    time: Doubles
    amount: Floats  # in the project's currency; 0 when refunded, missing or in another currency
    weight: Floats  # toward counting as one backer; see amounts.py

    def __len__(self) -> int:
        return len(self.project_row)

    def where(self, keep: Mask | Offsets) -> "Pledges":
        chosen = np.flatnonzero(keep) if keep.dtype == np.bool_ else keep  # quicker than a mask for each
        return Pledges(*(getattr(self, field.name).take(chosen) for field in fields(self)))


@dataclass(frozen=True)
class Reported:
    """By how much the platform's own totals exceed the pledges up to their time; 0 where it sent none."""

    pledged: Doubles  # (projects,)
    pledged_at: Doubles
    claimed: Doubles  # (limited tiers,)
    claimed_at: Doubles

    def before(self, time: float) -> "Reported":
        """Later totals would tell how a campaign went on."""
        pledged, claimed = self.pledged * (self.pledged_at < time), self.claimed * (self.claimed_at < time)
        return replace(self, pledged=pledged, claimed=claimed)


def backing_keys(backer_rows: Rows, group_rows: Rows, project_rows: Rows) -> Offsets:
    """Equal for pledges that make one backing. Each anonymous pledge is a backing of its own."""
    others = np.where(group_rows >= 0, -2 - group_rows, np.arange(len(group_rows)) - 2**31)
    return np.asarray(np.where(backer_rows >= 0, backer_rows, others) << 32 | project_rows)


class Backings(NamedTuple):
    """One entry for each project and backer, or group that chose it, whatever the number of pledges."""

    backer_rows: Rows  # UNKNOWN: a group, or anonymous
    project_rows: Rows
    times: Doubles  # of the first pledge, so a renewal is no new backer; NaN if any has no time
    weights: Doubles  # at most 1

    @classmethod
    def of(
        cls, backer_rows: Rows, group_rows: Rows, project_rows: Rows, times: Doubles, weights: Doubles
    ) -> "Backings":
        order = np.argsort(pairs := backing_keys(backer_rows, group_rows, project_rows), kind="stable")
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        earliest, total = np.minimum.reduceat(times[order], firsts), np.add.reduceat(weights[order], firsts)
        return cls(backer_rows[order[firsts]], project_rows[order[firsts]], earliest, np.minimum(total, 1.0))


@dataclass(frozen=True)
class Edges:
    """The distinct projects of each backer (or group), ascending, with the latest time of each."""

    indptr: Offsets  # (owners + 1,)
    project_rows: Rows
    times: Doubles

    @classmethod
    def of(cls, owner_rows: Rows, project_rows: Rows, times: Doubles, owners: int) -> "Edges":
        """Group pledges by owner, leaving out those whose owner is UNKNOWN."""
        known = owner_rows >= 0
        first = len(known) - np.count_nonzero(known)
        # Pledges read from SQL are in this order, after those with no backer, so they need no copy or sort.
        order: Any = slice(first, None) if known[first:].all() else known
        owner_rows, project_rows, times = owner_rows[order], project_rows[order], times[order]
        goes_back = (owner_rows[1:] == owner_rows[:-1]) & (project_rows[1:] < project_rows[:-1])
        if goes_back.any() or (owner_rows[1:] < owner_rows[:-1]).any():
            order = np.argsort(owner_rows.astype(np.int64) << 32 | project_rows)
            owner_rows, project_rows, times = owner_rows[order], project_rows[order], times[order]
        is_new = np.ones(len(times), bool)
        is_new[1:] = (owner_rows[1:] != owner_rows[:-1]) | (project_rows[1:] != project_rows[:-1])
        indptr, repeats = offsets_of(owner_rows[is_new], owners), np.flatnonzero(~is_new)
        np.fmax.at(latest := times[is_new], repeats - np.arange(1, len(repeats) + 1), times[repeats])
        return cls(indptr, project_rows[is_new].astype(np.int32, copy=False), latest)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def owner_rows(self) -> Rows:
        """The owner of each edge."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.indptr))

    def row(self, owner_row: int) -> tuple[Rows, Doubles]:
        start, stop = self.indptr[owner_row], self.indptr[owner_row + 1]
        return self.project_rows[start:stop], self.times[start:stop]


@dataclass(frozen=True)
class Members:
    """The backers of each stored group, ascending."""

    indptr: Offsets  # (groups + 1,)
    backer_rows: Rows

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def row(self, group_row: int) -> Rows:
        return self.backer_rows[self.indptr[group_row] : self.indptr[group_row + 1]]


@dataclass(frozen=True)
class Dataset:
    """Everything a fit may learn from. Project rows are in the order of their ids."""

    projects: Projects
    rewards: Rewards
    pledges: Pledges
    members: Members
    backer_location: Rows  # (backers,)
    backer_creator: Rows  # (backers,) the creator code of a backer who also runs projects, else UNKNOWN
    backer_social: Mask  # (backers,) has linked a social profile
    reported: Reported | None = None
    texts: Texts | None = None
    interactions: InteractionLog | None = None  # the latest

    @property
    def backer_count(self) -> int:
        return len(self.backer_location)

    @cached_property
    def backed(self) -> Edges:
        """Backer to project: the graph that PersonalRank walks."""
        pledges = self.pledges
        return Edges.of(pledges.backer_row, pledges.project_row, pledges.time, self.backer_count)

    @cached_property
    def chosen(self) -> Edges:
        """Group to project: a group's own choices and the pledges credited to it."""
        pledges = self.pledges
        return Edges.of(pledges.group_row, pledges.project_row, pledges.time, len(self.members))

    def backings(self, project_rows: Rows) -> Backings:
        """Of these projects, by owner and then by project."""
        chosen = np.zeros(len(self.projects), bool)
        chosen[project_rows] = True
        pledges = self.pledges.where(chosen[self.pledges.project_row])
        rows = pledges.backer_row, pledges.group_row, pledges.project_row
        return Backings.of(*rows, pledges.time, pledges.weight.astype(np.float64))

    def where(self, keep: Mask) -> "Dataset":
        """The same platform, rows unchanged, with only some of its pledges."""
        return replace(self, pledges=self.pledges.where(keep))

    def compacted(self) -> "Dataset":
        """Without the backers who have neither a pledge nor a group, so that a sample costs what it holds."""
        is_kept = np.zeros(self.backer_count + 1, bool)  # the last entry is for groups' own choices
        is_kept[self.pledges.backer_row] = is_kept[self.members.backer_rows] = True
        kept, log = np.flatnonzero(is_kept[:-1]), self.interactions
        rows = inverse_index(len(is_kept), kept.astype(np.int32))
        if log:  # the others become people who are no backers
            known = rows[np.minimum(log.person_rows, self.backer_count)]
            log = log._replace(person_rows=np.where(known >= 0, known, log.person_rows + np.int32(len(kept))))
        return replace(
            self,
            pledges=replace(self.pledges, backer_row=rows[self.pledges.backer_row]),
            members=replace(self.members, backer_rows=rows[self.members.backer_rows]),
            backer_location=self.backer_location[kept],
            backer_creator=self.backer_creator[kept],
            backer_social=self.backer_social[kept],
            interactions=log,
        )


@dataclass(frozen=True)
class RowMaps:
    """For each row of an earlier dataset, its row in the current one, or UNKNOWN."""

    backers: Rows
    projects: Rows
    groups: Rows
