"""Replaying visits: each with the candidates and the backer's history as they stood just before it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from app.data.candidates import Candidates, backer_sums, funding_of, funds_of
from app.data.dataset import Dataset
from app.data.history import History
from app.data.selection import Selector
from app.data.splits import Split, split_at
from app.data.status import StatusParams, decay, sigma
from app.data.visits import RECENT_VISITS, recent_log, visits_of
from app.numerics.arrays import UNKNOWN, Doubles, Mask, Rows

VisitKind = Literal["first", "returning", "next"]
"""The backer has never pledged; they have; or they have just made the first pledge of this visit."""


class VisitCase(NamedTuple):
    kind: VisitKind
    visit: int
    history: History
    candidates: Candidates
    eligible: Mask
    relevant: Rows  # the eligible candidates that the backer went on to back in this visit; at least one


def _with_launch_times(dataset: Dataset) -> Dataset:
    """Where a project has no launch time, only its first pledge shows that it existed."""
    projects, pledges = dataset.projects, dataset.pledges
    if (dated := projects.opens > -np.inf).all():
        return dataset
    first = np.full(len(projects), np.inf)
    np.minimum.at(first, pledges.project_row, np.nan_to_num(pledges.time, nan=-np.inf, neginf=-np.inf))
    return replace(dataset, projects=replace(projects, opens=np.where(dated, projects.opens, first)))


class Replay:
    """The latest `most` visits up to `now`, and those before them that their features need."""

    def __init__(self, dataset: Dataset, now: float, most: int, params: StatusParams) -> None:
        self.dataset, self._params = _with_launch_times(dataset), params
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

    def cases(self, split: Split, numbers: Iterable[int], random: np.random.Generator) -> Iterator[VisitCase]:
        """Up to two for each of these visits, which begin within the split's future, in order of time."""
        status, selector = _Status(self.dataset, split), Selector(split.candidates)
        for visit in numbers:
            start, offset = float(self.start_times[visit]), int(self.visits.log_offsets[visit])
            candidates = replace(status.before(start), visits=self.visits.before(start))
            backer_row = int(self.backer_rows[visit])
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
                if len(relevant := indices[(indices >= 0) & eligible[indices]]):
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
        return History(backer_row, np.array(rows, np.int32), times, home)


class _Status:
    """A split's candidates, moved forward through its future."""

    def __init__(self, dataset: Dataset, split: Split) -> None:
        self._dataset, self._candidates = dataset, (candidates := split.candidates)
        self._funds, pledges = funds_of(split.past), split.future.pledges
        self._pledges = pledges.where(np.argsort(pledges.time, kind="stable"))
        backings = dataset.backings(candidates.project_rows)
        later = np.flatnonzero(backings.times >= candidates.now)
        later = later[np.argsort(backings.times[later], kind="stable")]
        self._backings = candidates.index_of[backings.project_rows[later]], backings.weights[later]
        self._times, self._pledged, self._backed = backings.times[later], 0, 0

    def before(self, time: float) -> Candidates:
        """From the pledges before `time`, which never goes back. What launches just then is not yet open."""
        then, now = self._candidates, float(np.nextafter(time, -np.inf))
        new = slice(self._backed, int(np.searchsorted(self._times, time)))
        sums = backer_sums(self._backings[0][new], self._backings[1][new], self._times[new], len(then), now)
        paid = slice(self._pledged, int(np.searchsorted(self._pledges.time, time)))
        (pledged, claimed), tiers = self._funds, self._pledges.reward_row[paid]
        np.add.at(pledged, self._pledges.project_row[paid], self._pledges.amount[paid])
        np.add.at(claimed, tiers[tiers >= 0], 1.0)
        self._backed, self._pledged = new.stop, paid.stop
        funded, sold_out = funding_of(self._dataset, self._funds)
        self._candidates = replace(
            then,
            now=now,
            sigma=sigma(funded[then.project_rows], sold_out[then.project_rows], then.params),
            backers=then.backers + sums[0],
            weighted_backers=then.weighted_backers + sums[1],
            momentum=then.momentum * decay(np.array([then.now]), now) + sums[2:],
        )
        return self._candidates
