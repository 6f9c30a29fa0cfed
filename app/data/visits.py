"""The platform's latest visits, indexed by project. Live features are computed from them.

A visit (a session) is one backer's pledges with gaps under VISIT_GAP. It counts only if it has a project
that is new to the backer, so renewals make none. A visit's age is the number of visits since, not a time:
the same half-lives then suit a platform with ten pledges a day and one with ten a second.
"""

from typing import NamedTuple

import numpy as np

from app.data.dataset import Dataset
from app.domain.values import CLOCK_SKEW
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows, kernel, offsets_of, stable_order

VISIT_GAP = 1_800.0
RECENT_VISITS = 8_192  # that features look back at
MOST_EARLIER = 64  # of a backer's earlier projects that lead to their visit
MOST_PLEDGES = 1_000  # an id with more is shared by guests, or a robot's, and makes no visits
LEAST_WEIGHT = 0.05  # a lighter pledge is history only, so a flood of them pushes no visit out


class PledgeLog(NamedTuple):
    """All pledges of some backers, by backer and then by time."""

    owners: Rows  # numbered in the order of their ids
    project_rows: Rows
    times: Doubles  # -inf: unknown
    weights: Floats

    @classmethod
    def of(cls, owners: Rows, project_rows: Rows, times: Doubles, weights: Floats) -> "PledgeLog":
        times = np.where(np.isnan(times), -np.inf, times)
        order = stable_order(owners, indptr := offsets_of(owners, 0))
        order = _by_time(order, indptr, project_rows, times)
        return cls(owners[order], project_rows[order], times[order], weights[order].astype(np.float32))


@kernel()
def _by_time(order: Rows, indptr: Offsets, project_rows: Rows, times: Doubles) -> Rows:
    """Sort each owner's short run by insertion, and drop those of more than MOST_PLEDGES."""
    kept = 0
    for owner in range(len(indptr) - 1):
        start = kept
        for at in range(
            indptr[owner], indptr[owner + 1] if indptr[owner + 1] - indptr[owner] <= MOST_PLEDGES else 0
        ):
            pledge, place = order[at], kept
            key = times[pledge], project_rows[pledge]
            while place > start and (times[order[place - 1]], project_rows[order[place - 1]]) > key:
                order[place] = order[place - 1]
                place -= 1
            order[place], kept = pledge, kept + 1
    return order[:kept]


class Visits(NamedTuple):
    """Oldest first. Only those before `stop` have happened, so a replay can step through one instance."""

    stop: int
    times: Doubles  # (visits,) of the last pledge
    log_offsets: Offsets  # (visits,) where its first pledge is in the log
    history_sizes: Rows  # (visits,) the backer's distinct projects, these included
    indptr: Offsets  # (visits + 1,) into the next three
    project_rows: Rows
    weights: Floats
    is_new: Mask  # to the backer
    link_indptr: Offsets  # (projects + 1,) into `links`
    links: Rows  # ascending: twice the number of a visit whose backer has the project, plus 1 if it is in it

    def before(self, time: float) -> "Visits":
        return self._replace(stop=int(np.searchsorted(self.times, time)))


@kernel()
def _find_visits(log: PledgeLog, projects: int) -> tuple[Offsets, Offsets, Rows, Mask]:
    """Each visit's start and stop in the log and its history's size; and which pledges are new."""
    owners, project_rows, times, weights = log
    starts, stops = np.empty(len(owners), np.int64), np.empty(len(owners), np.int64)
    sizes, is_new = np.empty(len(owners), np.int32), np.zeros(len(owners), np.bool_)
    last_owner = np.full(projects, -1, np.int32)
    count = start = size = 0
    counts = False
    for at, owner in enumerate(owners):
        if last_owner[project_rows[at]] != owner:
            last_owner[project_rows[at]], is_new[at] = owner, True
            size += 1
            counts |= weights[at] >= LEAST_WEIGHT and times[at] > -np.inf
        goes_on = at + 1 < len(owners) and owners[at + 1] == owner
        if not (goes_on and times[at + 1] - times[at] < VISIT_GAP):
            starts[count], stops[count], sizes[count] = start, at + 1, size
            count += counts
            start, size, counts = at + 1, size * goes_on, False
    return starts[:count], stops[:count], sizes[:count], is_new


@kernel()
def _fill_visits(log: PledgeLog, starts: Offsets, stops: Offsets, projects: int) -> tuple[Offsets, ...]:
    """The visits' entries as CSR offsets into the log; then each link's project and value."""
    owners, project_rows, _, weights = log
    indptr, entries = np.zeros(len(starts) + 1, np.int64), np.empty(len(owners), np.int64)
    linked = np.empty(len(owners) + MOST_EARLIER * len(starts), np.int64)
    links, last_visit = np.empty_like(linked), np.full(projects, -1, np.int64)
    size = link_count = 0
    for visit, start in enumerate(starts):
        for at in range(start, stops[visit]):
            if weights[at] >= LEAST_WEIGHT and last_visit[project_rows[at]] != visit:
                last_visit[project_rows[at]], entries[size] = visit, at
                linked[link_count], links[link_count] = project_rows[at], 2 * visit + 1
                size, link_count = size + 1, link_count + 1
        indptr[visit + 1], at, most = size, start - 1, link_count + MOST_EARLIER
        while at >= 0 and owners[at] == owners[start] and link_count < most:
            if last_visit[project_rows[at]] != visit:
                last_visit[project_rows[at]] = visit
                linked[link_count], links[link_count] = project_rows[at], 2 * visit
                link_count += 1
            at -= 1
    return indptr, entries[:size], linked[:link_count], links[:link_count]


def visits_of(log: PledgeLog, most: int = RECENT_VISITS) -> Visits:
    """The latest `most`. Those at one time are in the order of their backers, so every replica agrees."""
    projects = int(log.project_rows.max(initial=-1)) + 1
    starts, stops, sizes, is_new = _find_visits(log, projects)
    ends = log.times[stops - 1]
    latest = np.flatnonzero(ends >= (np.partition(ends, -most)[-most] if len(ends) > most else -np.inf))
    latest = latest[np.argsort(ends[latest], kind="stable")[-most:]]
    starts, stops = starts[latest], stops[latest]
    indptr, entries, linked, links = _fill_visits(log, starts, stops, projects)
    link_indptr = offsets_of(linked, projects)
    return Visits(
        len(latest),
        log.times[stops - 1],
        starts,
        sizes[latest],
        indptr,
        log.project_rows[entries],
        log.weights[entries],
        is_new[entries],
        link_indptr,
        links[stable_order(linked.astype(np.int32), link_indptr)].astype(np.int32),
    )


def recent_log(dataset: Dataset, now: float, visits: int = RECENT_VISITS) -> PledgeLog:
    """Of enough of the latest backers to hold that many visits, though most pledges be renewals."""
    pledges = dataset.pledges
    timed = np.flatnonzero((pledges.time <= now + CLOCK_SKEW / 1e6) & (pledges.backer_row >= 0))
    if len(timed) > (most := 16 * visits):
        timed = timed[np.argpartition(pledges.time[timed], -most)[-most:]]
    is_recent = np.zeros(dataset.backer_count + 1, bool)  # the last entry is for groups' own choices
    is_recent[pledges.backer_row[timed]] = True
    theirs = pledges.where(is_recent[pledges.backer_row] & ~(pledges.time > now + CLOCK_SKEW / 1e6))
    return PledgeLog.of(theirs.backer_row, theirs.project_row, theirs.time, theirs.weight)


@kernel()
def recent_momentum(visits: Visits, index_of: Rows, count: int, now: float, half_lives: Doubles) -> Doubles:
    """New backers by weight, for half-lives in seconds that are too short for a status to carry."""
    momentum = np.zeros((len(half_lives), count))
    for ladder, half_life in enumerate(half_lives):
        for visit in range(visits.stop - 1, max(visits.stop - RECENT_VISITS, 0) - 1, -1):
            halvings = max(now - visits.times[visit], 0.0) / half_life
            if halvings > 20:
                break
            decay = np.exp2(-halvings)
            for entry in range(visits.indptr[visit], visits.indptr[visit + 1]):
                index = index_of[visits.project_rows[entry]]
                if visits.is_new[entry] and index >= 0:
                    momentum[ladder, index] += decay * visits.weights[entry]
    return momentum
