"""Exact lists for many backers of one project each, which most backers are.

Their scores differ only by `add_of_backer`, which is bounded. So a project is scored once, and each of its
backers chooses among the few candidates that could lead.
"""

from collections.abc import Callable

import numpy as np

from app.data.history import Histories
from app.data.selection import Exclusions, Lists, Selector
from app.data.visits import VISIT_GAP
from app.models.ranker.history_features import Inputs, add_of_backer, most_of_backer
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, kernel, owners_of
from app.numerics.intrinsics import borrowed
from app.numerics.topn import rounded, top

LEADERS_PER_ITEM, SPARE_LEADERS = 3, 8
MOST_LEADERS = 1 << 24  # of all projects together, at 8 bytes each
PROJECTS_AT_ONCE = 64
MARGIN = 1e-3  # far more than rounding can move a score

Many = Callable[[Offsets, Rows, Doubles, Rows, Floats], Mask]


@kernel()
def _best_of_leaders(
    features: tuple[Floats, Floats, Rows, float],
    leaders: tuple[Rows, Floats],
    backers: tuple[Rows, Doubles, Rows],
    lists: Lists,
) -> None:
    (weights, columns, places, now), (indices, shared), (rows, times, homes) = borrowed(
        (features, leaders, backers)
    )
    count, limit = indices.shape[1], lists.indices.shape[1]
    theirs, scores = np.empty((len(columns), count), np.float32), np.empty((1, count), np.float32)
    local, firsts = np.empty(count, np.int32), np.zeros(2, np.int32)
    in_order, everyone = np.empty(count, np.int32), np.empty(count, np.bool_)
    for at in range(count):
        in_order[at], everyone[at] = at, True
    for backer, row in enumerate(rows):
        for column in range(len(columns) if not backer or row != rows[backer - 1] else 0):
            for at in range(count):
                theirs[column, at] = columns[column, np.uint32(indices[row, at])]
        size, home = 0, homes[backer]
        for at in range(count):
            scores[0, at], local[size] = shared[row, at], at
            size += (places[np.uint32(indices[row, at])] == home) & (home != UNKNOWN)
        firsts[1] = size
        add_of_backer(theirs, local, firsts, now, weights, times[backer : backer + 1], np.int64(0), scores)
        best = top(scores[0], -np.inf, everyone, in_order, in_order, limit)
        lists.placed[backer] = len(best)
        for rank, score in enumerate(rounded(scores[0], best)):
            lists.indices[backer, rank], lists.scores[backer, rank] = indices[row, best[rank]], score


class Leaders:
    """For one limit and one mask. Threads may share it: they can only write the same values."""

    def __init__(self, inputs: Inputs, weights: Floats, id_order: Rows, base_mask: Mask, limit: int) -> None:
        columns, order, firsts, self._now = inputs[5], inputs[6][-1], inputs[7][-1], inputs[-1]
        places = np.full(len(base_mask), UNKNOWN, np.int32)
        places[order[firsts[0] : firsts[-1]]] = owners_of(firsts)
        self._features, self._most = (weights, columns, places, self._now), most_of_backer(columns, weights)
        self._id_order, self._base_mask, self._limit = id_order, base_mask, limit
        projects, count = len(inputs[13]), LEADERS_PER_ITEM * limit + SPARE_LEADERS
        self._is_useful = 2 * count <= base_mask.sum() and projects * count <= MOST_LEADERS
        shape = projects, count * self._is_useful
        self._indices, self._scores = np.empty(shape, np.int32), np.empty(shape, np.float32)  # in id order
        self._bars = np.full(projects, np.nan)  # that no other candidate reaches; NaN: not scored yet

    def _score(self, many: Many, selector: Selector, rows: Rows) -> None:
        indptr, nobody = np.arange(len(rows) + 1), np.full(len(rows), UNKNOWN, np.int32)
        scores = np.empty((len(rows), len(self._most)), np.float32)
        known = many(indptr, rows, np.full(len(rows), np.nan), nobody, scores)
        found = Lists.blank(len(rows), (count := self._indices.shape[1]) + 1)
        eligible = self._base_mask, Exclusions(indptr, rows, nobody)
        selector.best_of_many(scores + self._most, known, -np.inf, self._most, *eligible, 0, found)
        indices, bars = found.indices[:, :count], found.scores[:, count]
        indices = np.take_along_axis(indices, self._id_order[indices].argsort(axis=1), 1)
        self._indices[rows], self._scores[rows] = indices, np.take_along_axis(scores, indices, 1)
        self._bars[rows] = np.where(found.placed > count, bars + MARGIN * (1 + abs(bars)), np.inf)

    def lists(self, many: Many, selector: Selector, histories: Histories, places: Rows) -> tuple[Rows, Lists]:
        """Those of the places whose lists are certain, and the lists.

        Each has a history of one project, and nothing else that is excluded for them.
        """
        edges = histories.indptr[places]
        is_taken = ~(self._now - histories.times[edges] < VISIT_GAP) & self._is_useful
        rows = histories.project_rows[edges]
        new = np.unique(rows[is_taken & np.isnan(self._bars[rows])])
        for first in range(0, len(new), PROJECTS_AT_ONCE):
            self._score(many, selector, new[first : first + PROJECTS_AT_ONCE])
        taken = np.flatnonzero(is_taken & np.isfinite(self._bars[rows]))
        places, rows, lists = places[taken], rows[taken], Lists.blank(len(taken), self._limit)
        if len(taken):
            backers = rows, histories.times[edges[taken]], histories.locations[places]
            _best_of_leaders(self._features, (self._indices, self._scores), backers, lists)
        is_certain = (lists.placed == self._limit) & (lists.scores[:, -1] > self._bars[rows])
        return places[is_certain], Lists(*(part[is_certain] for part in lists))
