"""What a member adds to a group's score for a project that they backed themselves.

It is the lesser of two values, so that the list does not show the pledge:

- leave-one-out: what the rest of their history says, which each model works out;
- neutral: the median of their scores for projects of about that size. Fitted tables hold the pledge too,
  and link the project to the rest of the history, so leaving it out of the history is not enough.

A member known only by that pledge would be left out without it, so they may lower the mean but not raise it.
Their `lone` index is that project's; anyone else's is UNKNOWN.

That bounds the score. A pledge also moves other projects, so in a small group `hold_ranks` bounds the rank.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.data.history import GroupQuery, History
from app.numerics.arrays import Floats, Mask, Rows, inverse_index, kernel
from app.numerics.topn import rounded

NEAREST = 8  # even, so that the median ties with none of them
MOST_MEMBERS, MOST_OWN = 4, 8  # for `hold_ranks`, which scores the group again for each own project
TIE = 1e-4  # scores that differ by this part are too far apart for a list to order them by id
TOTAL, LONE_TOTAL, LONE_COUNT = range(3)  # the rows of a group's sums


class Sizes(NamedTuple):
    """The open candidates in order of their number of backers."""

    index_of: Rows  # (projects,)
    ascending: Rows  # (open candidates,)
    place: Rows  # (candidates,) where each is in `ascending`, or would be if it were open

    @classmethod
    def of(cls, candidates: Candidates) -> "Sizes":
        order = np.lexsort((candidates.id_order, candidates.backers)).astype(np.int32)
        is_open, place = candidates.is_open[order], np.empty(len(candidates), np.int32)
        place[order] = np.cumsum(is_open) - is_open
        return cls(inverse_index(len(candidates.projects), candidates.project_rows), order[is_open], place)

    def around(self, indices: Rows) -> Rows:
        """What `cap_at_neutral` reads for these, unless their backer has most of those too; with repeats."""
        places = self.place[indices, None] + np.arange(-NEAREST, NEAREST + 1)
        return self.ascending.take(places, mode="clip").ravel()

    def among(self, indices: Rows, index_of: Rows) -> "Sizes":
        """For only these candidates, in their new places."""
        place = self.place.take(indices)
        is_open = self.ascending.take(place, mode="clip") == indices
        order = np.flatnonzero(is_open)[place[is_open].argsort()].astype(np.int32)
        places = place[order].searchsorted(place[~is_open])
        place[order], place[~is_open] = np.arange(len(order)), places
        return Sizes(index_of, order, place)


@kernel()
def cap_at_neutral(scores: Floats, history: Rows, sizes: Sizes, backed: Mask) -> None:
    """Lower one member's scores at their own projects to neutral, which is 0 if they backed every open one.

    `backed` is scratch over the candidates, all False before and after.
    """
    index_of, ascending, place = sizes
    nearest = np.empty(NEAREST, np.float32)
    for row in history:
        if index_of[row] >= 0:
            backed[index_of[row]] = True
    for row in history:
        own, found = index_of[row], 0
        if own < 0:
            continue
        for step in range(2 * len(ascending) + 1):
            at = place[own] + (-(step + 1 >> 1) if step & 1 else step >> 1)  # 0, -1, 1, -2, 2...
            if 0 <= at < len(ascending) and not backed[ascending[at]]:
                slot, score = found, scores[ascending[at]]
                while slot and nearest[slot - 1] > score:
                    nearest[slot] = nearest[slot - 1]
                    slot -= 1
                nearest[slot] = score
                found += 1
                if found == NEAREST:
                    break
        neutral = (nearest[found - 1 >> 1] + nearest[found >> 1]) / 2 if found else 0.0
        scores[own] = min(scores[own], neutral)
    for row in history:
        if index_of[row] >= 0:
            backed[index_of[row]] = False


@kernel()
def add_member(sums: Floats, scores: Floats, lone: int, least: bool, first: bool) -> None:
    """Take one member's scores into `sums`, which start as zeros; shape (3, candidates)."""
    total = sums[TOTAL]
    if least:
        for index in range(len(total)):
            mine, lowest = scores[index], total[index]
            total[index] = mine if first or mine < lowest else lowest
        return
    if lone >= 0:
        sums[LONE_TOTAL, lone] += scores[lone]
        sums[LONE_COUNT, lone] += 1
        scores[lone] = 0.0
    for index in range(len(total)):
        total[index] += scores[index]


@kernel()
def take_mean(sums: Floats, members: int) -> None:
    """Make `sums[TOTAL]` the mean with the lone members or without them, whichever is less."""
    total, lone_total, lone_count = sums[TOTAL], sums[LONE_TOTAL], sums[LONE_COUNT]
    count = np.float32(members)
    for index in range(len(total)):
        others = count - lone_count[index]
        of_all, of_others = (total[index] + lone_total[index]) / count, total[index] / others
        total[index] = of_others if others > 0 and of_others < of_all else of_all


def _without(query: GroupQuery, project_row: int) -> GroupQuery:
    members = []
    for backer_row, rows, times, location, _ in query.members:
        if (kept := rows != project_row).any():
            members.append(History(backer_row, rows[kept], times[kept], location))
    return query._replace(members=members)


@kernel()
def _ahead(scores: Floats, rivals: Rows, indices: Rows, id_order: Rows) -> Rows:
    """How many of the rivals a list would put before each of these candidates."""
    theirs, counts = rounded(scores, rivals), np.zeros(len(indices), np.int32)
    for place, own in enumerate(rounded(scores, indices)):
        count, order = 0, id_order[indices[place]]
        for at, rival in enumerate(rivals):
            count += (theirs[at] > own) | (theirs[at] == own) & (id_order[rival] < order)
        counts[place] = count
    return counts


def _below(score: float) -> float:
    return score - TIE * abs(score)


def holds_ranks(query: GroupQuery) -> bool:
    return 0 < len(query.members) <= MOST_MEMBERS


def hold_ranks(
    score: Callable[[GroupQuery], Floats | None], query: GroupQuery, candidates: Candidates, sizes: Sizes
) -> Floats | None:
    """`score(query)`, with each of a small group's own projects ranked no higher than without its pledges.

    The score is interpolated between its new neighbours, since a tie or a midpoint would reveal it.
    """
    scores = score(query)
    if scores is None or not holds_ranks(query):
        return scores
    backed = sizes.index_of[np.concatenate([member.project_rows for member in query.members])]
    is_unbacked, every = candidates.is_open.copy(), sizes.ascending
    is_unbacked[backed[backed >= 0]] = False
    unbacked = np.flatnonzero(is_unbacked).astype(np.int32)
    own = np.flatnonzero(candidates.is_open ^ is_unbacked).astype(np.int32)
    if len(own) > MOST_OWN or not len(unbacked):
        return scores
    for at, ahead in enumerate(_ahead(scores, unbacked, own, candidates.id_order)):
        index = own[at]
        before = score(_without(query, candidates.project_rows[index]))
        before = candidates.psi.astype(np.float32) if before is None else before
        if ahead < _ahead(before, every, own[at : at + 1], candidates.id_order)[0]:
            rivals = np.sort(before[every[every != index]])[-len(unbacked) :]
            ceiling = np.interp(_below(before[index]), rivals, np.sort(scores[unbacked]))
            scores[index] = min(scores[index], _below(ceiling))
    return scores
