"""Replaying visits: each with the candidates and the backer's history as they stood just before it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from app.data.candidates import Candidates, backer_sums, funding_of, funds_of
from app.data.dataset import Dataset, Pledges, backing_keys
from app.data.history import History
from app.data.interactions import Browsing, InteractionIndex, InteractionLog
from app.data.splits import Split, split_at
from app.data.status import StatusParams, decay, sigma
from app.data.visits import RECENT_VISITS, PledgeLog, Visits, recent_log, visits_of
from app.numerics.arrays import UNKNOWN, Doubles, Mask, Offsets, Rows, offsets_of, spans

VisitKind = Literal["first", "returning", "next"]
"""The backer has never pledged; they have; or they have just made the first pledge of this visit."""

LEAD = 600.0
"""Everyone opens a project just before they back it, and by then no list is needed."""


class VisitCase(NamedTuple):
    kind: VisitKind
    visit: int
    history: History
    candidates: Candidates
    eligible: Mask
    relevant: Rows  # the eligible candidates that the backer went on to back in this visit; at least one


def _with_launch_times(dataset: Dataset) -> Dataset:
    """Where a project has no launch time, only its first pledge shows that it existed.

    People meet one before that, so one with interactions is taken to have been there all along.
    """
    projects, pledges = dataset.projects, dataset.pledges
    if (dated := projects.opens > -np.inf).all():
        return dataset
    first = np.full(len(projects), np.inf)
    np.minimum.at(first, pledges.project_row, np.nan_to_num(pledges.time, nan=-np.inf, neginf=-np.inf))
    if log := dataset.interactions:
        first[log.events["project"]] = -np.inf
    return replace(dataset, projects=replace(projects, opens=np.where(dated, projects.opens, first)))


class Replay:
    """The latest `most` visits up to `now`, and those before them that their features need.

    The service also sees the start of other backers' unfinished visits. Only an `exact` replay does, as it
    takes a new index of the visits each time.
    """

    def __init__(
        self, dataset: Dataset, now: float, most: int, params: StatusParams, *, exact: bool = False
    ) -> None:
        self.dataset, self._params, self._exact = _with_launch_times(dataset), params, exact
        self._browsing = dataset.interactions and MovingInteractions(dataset.interactions)
        self._log = recent_log(dataset, now, most + RECENT_VISITS)
        self.visits = visits_of(self._log, most + RECENT_VISITS)
        self.start_times: Doubles = self._log.times[self.visits.log_offsets]
        self.backer_rows: Rows = self._log.owners[self.visits.log_offsets]
        self.is_first: Mask = self.visits.log_offsets == np.searchsorted(self._log.owners, self.backer_rows)
        self.order = np.argsort(self.start_times, kind="stable")[-most:]
        """The numbers of the visits that can be replayed, by the time of their first pledge."""

    def split(self, start: float, until: float) -> Split:
        """What a fit at `start` knows. Its candidates are those open at any time until then."""
        projects = self.dataset.projects
        rows = np.flatnonzero((projects.opens < until) & (projects.closes > start)).astype(np.int32)
        return split_at(self.dataset, rows, start, until, self._params)

    def of_kind(self, kind: VisitKind) -> Mask:
        """The visits that can give such a case."""
        return np.diff(self.visits.indptr) > 1 if kind == "next" else self.is_first == (kind == "first")

    def candidates_before(self, split: Split, times: Iterable[float]) -> Iterator[Candidates]:
        """The split's candidates just before each of these times, which ascend within its future."""
        status = MovingStatus(self.dataset, split)
        for time in times:
            attention = (
                self._browsing.attention(split.candidates.project_rows, time) if self._browsing else None
            )
            yield replace(status.before(time), visits=self._visits_before(time), attention=attention)

    def _visits_before(self, time: float) -> Visits:
        ended, log = self.visits.before(time), self._log
        if not self._exact or not len(begun := np.flatnonzero(self.start_times[ended.stop :] < time)):
            return ended
        recent = self.backer_rows[max(ended.stop - RECENT_VISITS, 0) : ended.stop]
        is_recent = np.zeros(self.dataset.backer_count, bool)
        is_recent[recent] = is_recent[self.backer_rows[ended.stop + begun]] = True
        theirs = spans(self._log_indptr, np.flatnonzero(is_recent).astype(np.int32))
        theirs = theirs[log.times[theirs] < time]
        return visits_of(PledgeLog._make(column[theirs] for column in log))

    @cached_property
    def _log_indptr(self) -> Offsets:
        return offsets_of(self._log.owners, self.dataset.backer_count)

    def cases(self, split: Split, numbers: list[int], random: np.random.Generator) -> Iterator[VisitCase]:
        """Up to two for each of these visits, which begin within the split's future, in order of time."""
        selector, states = split.selector, self.candidates_before(split, self.start_times[numbers].tolist())
        for visit, candidates in zip(numbers, states, strict=True):
            backer_row, offset = int(self.backer_rows[visit]), int(self.visits.log_offsets[visit])
            first = int(np.searchsorted(self._log.owners, backer_row))
            latest = dict(zip(*(column[first:offset].tolist() for column in self._log[1:3]), strict=True))
            backed = self.visits.project_rows[self.visits.indptr[visit] : self.visits.indptr[visit + 1]]
            kinds: list[VisitKind] = ["returning" if latest else "first"]
            for kind in [*kinds, "next"] if len(backed) > 1 else kinds:
                if kind == "next":
                    latest[self._first_project(offset, random)] = candidates.now
                history = self._history(backer_row, latest)
                creator = int(self.dataset.backer_creator[backer_row])
                eligible = selector.eligible(candidates.now, history.project_rows, creator)
                indices = selector.index_of[backed]
                indices = indices[indices >= 0]
                if len(relevant := indices[eligible[indices]]):
                    yield VisitCase(kind, visit, history, candidates, eligible, relevant)

    def _first_project(self, offset: int, random: np.random.Generator) -> int:
        """The pledges of one checkout share a time, and then any of them may have been picked first."""
        owners, project_rows, times, _ = self._log
        stop = offset + 1
        while stop < len(owners) and (owners[stop], times[stop]) == (owners[offset], times[offset]):
            stop += 1
        return int(project_rows[random.integers(offset, stop)])

    def _history(self, backer_row: int, latest: dict[int, float]) -> History:
        rows = sorted(latest)
        times = np.array([latest[row] if latest[row] > -np.inf else np.nan for row in rows], float)
        home = int(self.dataset.backer_location[backer_row]) if rows else UNKNOWN
        browsing = self._browsing.of(backer_row) if self._browsing else None
        return History(backer_row, np.array(rows, np.int32), times, home, browsing)


class MovingInteractions:
    """The interactions as they stood `LEAD` before a time."""

    def __init__(self, log: InteractionLog) -> None:
        self._log, self._micros = log, np.ascontiguousarray(log.events["micros"])
        self._index, self._now, self._done = InteractionIndex(0.0), np.inf, 0

    def attention(self, project_rows: Rows, time: float) -> Doubles:
        """It moves to that time, which is quick if it is a little later than the last."""
        if (now := time - LEAD) < self._now:
            self._index, self._done = InteractionIndex(now), 0
        new = slice(self._done, int(self._micros.searchsorted(round(now * 1e6))))
        if new.start < new.stop:
            self._index.add(self._log.person_rows[new].tolist(), self._log.events[new], now)
        self._now, self._done = now, new.stop
        return self._index.attention(project_rows, now)

    def of(self, backer_row: int) -> Browsing | None:
        return Browsing(events, self._now) if len(events := self._index.events(backer_row).copy()) else None


def _backing_steps(pledges: Pledges, wanted: Mask) -> tuple[Mask, Doubles, Doubles]:
    """Whether each wanted pledge starts a backing, the weight that it adds, and the backing's start.

    `pledges` are in order of time. The steps add up to `Backings`, but no weight counts before its time.
    """
    pairs = backing_keys(pledges.backer_row, pledges.group_row, pledges.project_row)
    order = np.argsort(pairs, kind="stable")
    is_first = np.diff(pairs[order], prepend=-1) != 0
    first, weights = np.flatnonzero(is_first)[np.cumsum(is_first) - 1], pledges.weight[order].astype(float)
    earlier = np.cumsum(weights) - weights
    added = np.clip(1.0 - (earlier - earlier[first]), 0.0, weights)
    back = np.argsort(order)[wanted]
    return is_first[back], added[back], pledges.time[order][first][back]


class MovingStatus:
    """A split's candidates, moved forward through its future."""

    def __init__(self, dataset: Dataset, split: Split) -> None:
        self._dataset, self._candidates = dataset, (candidates := split.candidates)
        self._funds, self._done = funds_of(replace(split.past, reported=None)), 0
        future, pledges = split.future.pledges, dataset.pledges
        # Of the earlier pledges, only those of the same backers can be a backing's start.
        is_active = np.zeros(dataset.backer_count + 1, bool)  # the last entry is for groups' own choices
        is_active[future.backer_row] = True
        pledges = pledges.where(
            is_active[pledges.backer_row] & (candidates.index_of[pledges.project_row] >= 0)
        )
        pledges = pledges.where(np.argsort(np.nan_to_num(pledges.time, nan=-np.inf), kind="stable"))
        later = pledges.time >= candidates.now
        self._pledges, self._steps = pledges.where(later), _backing_steps(pledges, later)

    def before(self, time: float) -> Candidates:
        """From the pledges before `time`, which never goes back. What launches just then is not open."""
        then, now, pledges = self._candidates, float(np.nextafter(time, -np.inf)), self._pledges
        new = slice(self._done, int(np.searchsorted(pledges.time, time)))
        rows, tiers, (is_first, weights, starts) = (
            pledges.project_row[new],
            pledges.reward_row[new],
            self._steps,
        )
        indices, (pledged, claimed), self._done = then.index_of[rows], self._funds, new.stop
        sums = backer_sums(indices, weights[new], starts[new], len(then), now)
        np.add.at(pledged, rows, pledges.amount[new])
        np.add.at(claimed, tiers[tiers >= 0], 1.0)
        if reported := self._dataset.reported and self._dataset.reported.before(time):
            pledged, claimed = pledged + reported.pledged, claimed + reported.claimed
        funded, sold_out = funding_of(self._dataset, (pledged, claimed))
        self._candidates = moved = replace(
            then,
            now=now,
            sigma=sigma(funded[then.project_rows], sold_out[then.project_rows], then.params),
            backers=then.backers + np.bincount(indices, is_first[new], len(then)),
            weighted_backers=then.weighted_backers + sums[1],
            momentum=then.momentum * decay(np.array([then.now]), now) + sums[2:],
        )
        # The service has a status only for what is open.
        counts = "backers", "weighted_backers", "momentum"
        return replace(moved, **{name: getattr(moved, name) * moved.is_open for name in counts})
