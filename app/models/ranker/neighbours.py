"""Session-based nearest neighbours: what the latest visits of backers like this one chose.

The work follows the links of the history's projects, whatever the number of candidates.
"""

import numpy as np

from app.data.visits import RECENT_VISITS, VISIT_GAP, Visits
from app.models.priors import first_at_least
from app.numerics.arrays import Doubles, Floats, Offsets, Rows, kernel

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


@kernel()
def _find(visits: Neighbourhood, history: Rows, times: Doubles, now: float) -> tuple[Rows, Floats]:
    """The visits that the history leads to, and four measures of each one's likeness to it."""
    stop, link_indptr, links = visits[0], visits[5], visits[6]
    room, cutoff = min(len(history), MOST_PROJECTS) * MOST_LINKS, _cutoff(times)
    found, likeness = np.empty(room, np.int32), np.empty((room, 4), np.float32)
    slots, count, used = np.zeros(RECENT_VISITS, np.int16), 0, 0  # by age: 1 more than its place in `found`
    for entry, row in enumerate(history):
        if row + 1 >= len(link_indptr) or times[entry] < cutoff or used == MOST_PROJECTS:
            continue
        used += 1
        last = first_at_least(links, 2 * stop, link_indptr[row], link_indptr[row + 1])
        first = first_at_least(
            links, 2 * (stop - RECENT_VISITS), max(link_indptr[row], last - MOST_LINKS), last
        )
        is_current, reach = now - times[entry] < VISIT_GAP, np.float32(1 / (last - first + 1))
        for link in links[first:last]:
            age, is_in_visit = stop - 1 - (link >> 1), link & 1
            if not slots[age]:
                found[count], slots[age] = link >> 1, count + 1
                for measure in range(4):
                    likeness[count, measure] = 0.0
                count += 1
            slot = slots[age] - 1
            likeness[slot, _SHARED] += 1
            likeness[slot, _TOGETHER] += is_in_visit
            likeness[slot, _CURRENT] += is_in_visit * is_current
            likeness[slot, _REACH] += reach
    return found[:count], likeness


@kernel(inline="always")
def _vote(votes: Floats, likeness: Floats, slot: int, age: int, size: np.float32, history_size: int) -> None:
    root = np.sqrt(size)
    votes[SAME_VISIT] = likeness[slot, _TOGETHER] * SLOW[age] / size
    votes[OVERLAP] = likeness[slot, _SHARED] ** 2 * SLOW[age] / (root * history_size)
    votes[RECENT_WALK] = likeness[slot, _REACH] * FAST[age] / history_size
    votes[THIS_VISIT] = likeness[slot, _CURRENT] * SLOW[age] / np.sqrt(root)
    votes[THIS_VISIT_RECENT] = likeness[slot, _CURRENT] * FAST[age] / np.sqrt(root)


@kernel(fastmath=True)
def neighbour_votes(
    visits: Neighbourhood, history: Rows, times: Doubles, now: float, index_of: Rows, slots: Rows
) -> tuple[Rows, Floats]:
    """The candidates that get votes, and those votes, shape (candidates, VOTES), in whole independent ones.

    `slots` is scratch over the candidates, all zeros before and after.
    """
    stop, history_sizes, indptr, project_rows, weights = visits[:5]
    found, likeness = _find(visits, history, times, now)
    room = 0
    for visit in found:
        room += indptr[visit + 1] - indptr[visit]
    indices = np.empty(min(room, len(slots)), np.int32)
    totals, votes = np.zeros((len(indices), VOTES), np.float32), np.empty(VOTES, np.float32)
    moments, count = np.zeros((2, VOTES), np.float32), 0
    for row in history:  # the backer's own visits are neighbours too
        if index_of[row] >= 0:
            slots[index_of[row]] = -1
    for slot, visit in enumerate(found):
        size = np.float32(indptr[visit + 1] - indptr[visit])
        _vote(votes, likeness, slot, stop - 1 - visit, size, history_sizes[visit])
        for kind in range(VOTES):
            votes[kind] *= votes[kind] > 1e-12
            moments[0, kind] += votes[kind] * size
            moments[1, kind] += votes[kind] * votes[kind] * size
        for entry in range(indptr[visit], indptr[visit + 1]):
            index = index_of[project_rows[entry]]
            if index >= 0 and slots[index] >= 0:
                if not slots[index]:
                    indices[count], slots[index] = index, count + 1
                    count += 1
                for kind in range(VOTES):
                    totals[slots[index] - 1, kind] += votes[kind] * weights[entry]
    for row in history:
        if index_of[row] >= 0:
            slots[index_of[row]] = 0
    for kind in range(VOTES):  # to the effective sample size
        votes[kind] = moments[0, kind] / moments[1, kind] if moments[1, kind] else 0.0
    for slot in range(count):
        slots[indices[slot]] = 0
        for kind in range(VOTES):
            totals[slot, kind] *= votes[kind]
    return indices[:count], totals[:count]
