"""A group's shortlist. It grows little with the group, so the cost follows the number of members.

Most of it is the same for every group: a sample of the catalogue, and the best by shared score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.history import Histories, History
from app.models.own_projects import Sizes
from app.models.ranker.history_features import NO_SLOT, Inputs
from app.models.ranker.metadata import index_codes
from app.models.ranker.shortlists import Retriever
from app.models.text.subsets import sample_segment, segment_among
from app.numerics.arrays import Mask, Rows, inverse_index

CANDIDATES_PER_BEST, LEAST_BEST = 16, 2_500  # a mean over members flattens their lifts, so a group takes many
SAMPLE = 4_096  # candidates, over which the members' text features take their means
MOST_RETRIEVING = 16  # members. In a larger group, what none of them reaches is reached by too few to matter
MOST_EXACT = 128  # members. The neutral scores of any others come from the nearest in size that are listed

_FOR_SIZE, _IN_MARGIN, _SURE = 1, 2, 3


def spread(members: Sequence[History], most: int) -> list[History]:
    """Up to so many, evenly in the order of their ids."""
    count = min(most, len(members))
    return [members[at * len(members) // count] for at in range(count)]


class Narrowed(NamedTuple):
    indices: Rows
    in_margin: Mask
    is_for_size: Mask  # it is there only to set the neutral score of a member's own project
    inputs: Inputs
    sizes: Sizes


class GroupRetriever:
    """For one state of the candidates. Any thread may use it."""

    def __init__(self, retriever: Retriever, sizes: Sizes) -> None:
        self._retriever, self._sizes, count = retriever, sizes, len(sizes.place)
        best = retriever.ranked[-1, : max(count // CANDIDATES_PER_BEST, LEAST_BEST)]
        self._marks = np.zeros(count, np.int8)
        self._marks[best], self._marks[best[: len(best) * 3 // 4]] = _IN_MARGIN, _SURE
        sampled = np.random.default_rng(0).choice(count, min(SAMPLE, count), replace=False).astype(np.int32)
        best = best[~np.isin(best, sampled, kind="table")]
        self._marks[sampled[self._marks[sampled] == 0]] = _SURE
        self._common = common = np.concatenate((sampled, best), dtype=np.int32)
        self._columns, self._keys = retriever.table[common, :-2].T.copy(), retriever.keys[common].T.copy()
        rows = (retriever.keys[some, -1].copy() for some in (sampled, best))
        self._segments = [sample_segment(retriever.inputs[9], some) for some in rows if retriever.sample]

    def narrowed(self, members: Histories, also: Rows) -> Narrowed:
        retriever, marks = self._retriever, self._marks.copy()
        reached = map(retriever.reached_from, spread(members, MOST_RETRIEVING))
        found, in_margin = map(np.concatenate, zip(*reached, strict=True))
        marks[found] = np.maximum(marks[found], _IN_MARGIN)
        marks[found[~in_margin]] = marks[also] = _SURE
        rows = np.unique(members.project_rows[members.indptr[0] : members.indptr[-1]])
        some = members if len(members) <= MOST_EXACT else Histories.of(spread(members, MOST_EXACT))
        own = self._sizes.index_of[some.project_rows[some.indptr[0] : some.indptr[-1]]]
        around = self._sizes.around(own[(own >= 0) & (marks[own] > 0)])
        marks[around] = np.maximum(marks[around], _FOR_SIZE)
        is_extra = marks > 0
        is_extra[self._common] = False
        extra = np.flatnonzero(is_extra).astype(np.int32)
        indices, inputs = np.concatenate((self._common, extra)), retriever.inputs

        columns = np.hstack((self._columns, retriever.table.take(extra, axis=0)[:, :-2].T.copy()))
        keys = np.hstack((self._keys, retriever.keys.take(extra, axis=0).T.copy()))
        orders, firsts = np.empty_like(keys[:-1]), np.zeros_like(inputs[7])
        for of_kind in zip(keys[:-1], orders, firsts, strict=True):
            index_codes(of_kind[0], np.ones(len(indices)), *of_kind[1:], np.empty(len(indices), np.float32))
        texts = inputs[9]
        if self._segments:
            texts = (
                self._segments[0],
                self._segments[1],
                segment_among(texts, rows, keys[-1, len(self._common) :]),
            )
        slots, index_of = inverse_index(len(marks), indices), inverse_index(len(inputs[-3]), keys[-1])
        left_out = rows[index_of[rows] < 0]
        index_of[left_out] = NO_SLOT - inputs[-3][left_out]  # UNKNOWN stays so
        by_slot = columns, orders, firsts, slots, texts
        return Narrowed(
            indices,
            marks[indices] == _IN_MARGIN,
            marks[indices] == _FOR_SIZE,
            (*inputs[:5], *by_slot, *inputs[10:13], index_of, *inputs[-2:]),
            self._sizes.among(indices, index_of),
        )
