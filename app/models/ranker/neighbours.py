"""Session-based nearest neighbours: what the latest visits of backers like this one chose.

The work follows the links of the history's projects, whatever the number of candidates.
"""

import numba
import numpy as np

from app.data.visits import RECENT_VISITS, VISIT_GAP, Visits
from app.models.priors import first_at_least
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, kernel
from app.numerics.intrinsics import alloca_row

MOST_PROJECTS, MOST_LINKS = 32, 128  # the latest of a history, and of each of its projects
SLOW, FAST = (np.exp2(-np.arange(RECENT_VISITS) / half_life).astype(np.float32) for half_life in (1_024, 128))

# The ways in which a visit votes; see `_vote`.
SAME_VISIT, OVERLAP, RECENT_WALK, THIS_VISIT, THIS_VISIT_RECENT = range(VOTES := 5)
_SHARED, _TOGETHER, _CURRENT, _REACH = range(4)

Neighbourhood = tuple[int, Rows, Offsets, Rows, Floats, Offsets, Rows]


def neighbourhood_of(visits: Visits) -> Neighbourhood:
    entries = visits.indptr, visits.project_rows, visits.weights
    return visits.stop, visits.history_sizes, *entries, visits.link_indptr, visits.links


@kernel()
def _cutoff(times: Doubles) -> float:
    """The time from which on a history has about MOST_PROJECTS."""
    if len(times) <= MOST_PROJECTS:
        return -np.inf
    latest = np.full(MOST_PROJECTS, -np.inf)
    for time in times:
        oldest = latest.argmin()
        if time > latest[oldest]:
            latest[oldest] = time
    return float(latest.min())


@kernel(inline="always")
def _latest_links(links: Rows, first: int, last: int, stop: int) -> Rows:
    """Of one project's. A look at either end usually saves a bisection."""
    if first < last and links[last - 1] >= 2 * stop:
        last = first_at_least(links, 2 * stop, first, last)
    first, oldest = max(first, last - MOST_LINKS), 2 * (stop - RECENT_VISITS)
    if first < last and links[first] < oldest:
        first = first_at_least(links, oldest, first, last)
    return links[first:last]


@kernel()
def _find(visits: Neighbourhood, history: Rows, times: Doubles, now: float) -> tuple[Rows, Floats]:
    """The visits that the history leads to, and four measures of each one's likeness to it."""
    stop, link_indptr, links = visits[0], visits[5], visits[6]
    room, cutoff = min(len(history), MOST_PROJECTS) * MOST_LINKS + 1, _cutoff(times)
    found, likeness = np.empty(room, np.int32), np.empty((room, 4), np.float32)
    slots, count, used = np.zeros(RECENT_VISITS, np.int16), 0, 0  # by age: 1 more than its place in `found`
    for entry, row in enumerate(history):
        if row + 1 >= len(link_indptr) or times[entry] < cutoff or used == MOST_PROJECTS:
            continue
        used += 1
        latest = _latest_links(links, link_indptr[row], link_indptr[row + 1], stop)
        is_current, reach = np.float32(now - times[entry] < VISIT_GAP), np.float32(1 / (len(latest) + 1))
        for link in latest:  # with no branch, which could not be predicted
            age, is_in_visit, free = np.uint32(stop - 1 - (link >> 1)), np.float32(link & 1), np.uint32(count)
            found[free], held = link >> 1, slots[age]
            for measure in range(4):
                likeness[free, measure] = 0.0
            count += held == 0
            slot = np.uint32((held if held else count) - 1)
            slots[age] = slot + 1
            likeness[slot, _SHARED] += np.float32(1)
            likeness[slot, _TOGETHER] += is_in_visit
            likeness[slot, _CURRENT] += is_in_visit * is_current
            likeness[slot, _REACH] += reach
    return found[:count], likeness


@kernel(inline="always")
def _vote(votes: Floats, likeness: Floats, age: np.uint32, size: np.float32, history: np.float32) -> None:
    root, slow, fast = np.sqrt(size), SLOW[age], FAST[age]
    votes[SAME_VISIT] = likeness[_TOGETHER] * slow / size
    votes[OVERLAP] = likeness[_SHARED] ** 2 * slow / (root * history)
    votes[RECENT_WALK] = likeness[_REACH] * fast / history
    current = likeness[_CURRENT] / np.sqrt(root) if likeness[_CURRENT] else np.float32(0)
    votes[THIS_VISIT], votes[THIS_VISIT_RECENT] = current * slow, current * fast


@kernel(fastmath=True)
def neighbour_votes(
    visits: Neighbourhood, history: Rows, times: Doubles, now: float, index_of: Rows, slots: Rows
) -> tuple[Rows, Floats]:
    """The candidates that get votes, and those votes, shape (candidates, VOTES), in whole independent ones.

    `slots` is scratch over the candidates, all zeros before and after.
    """
    stop, history_sizes, indptr, project_rows, weights = visits[:5]
    found, likeness = _find(visits, history, times, now)
    room = 1
    for visit in found:
        room += indptr[np.uint32(visit + 1)] - indptr[np.uint32(visit)]
    indices = np.empty(min(room, len(slots) + 1), np.int32)
    totals, count = np.zeros((len(indices), VOTES), np.float32), 0
    votes = numba.carray(alloca_row(weights), VOTES)
    sums, squares = numba.carray(alloca_row(weights), VOTES), numba.carray(alloca_row(weights), VOTES)
    for kind in range(VOTES):
        sums[kind] = squares[kind] = 0.0
    for row in history:  # the backer's own visits are neighbours too
        if index_of[row] >= 0:
            slots[index_of[row]] = -1
    for slot, visit in enumerate(found):
        first, last = np.uint64(indptr[np.uint32(visit)]), np.uint64(indptr[np.uint32(visit + 1)])
        size, history_size = np.float32(np.int32(last - first)), np.float32(history_sizes[np.uint32(visit)])
        _vote(votes, likeness[slot], np.uint32(stop - 1 - visit), size, history_size)
        for kind in range(VOTES):
            votes[kind] = votes[kind] if votes[kind] > np.float32(1e-12) else np.float32(0)
            sums[kind] += votes[kind] * size
            squares[kind] += votes[kind] * votes[kind] * size
        for entry in range(first, last):
            index, weight = index_of[np.uint32(project_rows[entry])], weights[entry]
            if index < 0 or slots[np.uint32(index)] < 0:
                continue
            indices[np.uint32(count)], held = index, slots[np.uint32(index)]
            count += held == 0
            place = np.uint32((held if held else count) - 1)
            slots[np.uint32(index)] = place + 1
            for kind in range(VOTES):
                totals[place, kind] += votes[kind] * weight
    for row in history:
        if index_of[row] >= 0:
            slots[index_of[row]] = 0
    for kind in range(VOTES):  # to the effective sample size
        votes[kind] = sums[kind] / squares[kind] if squares[kind] else 0.0
    for slot in range(count):
        slots[np.uint32(indices[slot])] = 0
        for kind in range(VOTES):
            totals[slot, kind] *= votes[kind]
    return indices[:count], totals[:count]
