"""The lists of many backers at once: a block of an export."""

from collections.abc import Mapping
from itertools import count
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from app.data.history import Histories
from app.data.interactions import Browsing
from app.data.selection import Exclusions, Lists, Selector
from app.models.registry import Scorers
from app.models.scorer import Scorer
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows
from app.serving.shortlisting import RETRIEVING, shortlisted

ROWS_AT_ONCE = 64  # so that their scores stay in the processor's cache


@runtime_checkable
class BlockScorer(Protocol):
    def many(self, indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write what `backer` gives each history into the rows of `out`. Returns which ones it knew."""


class BatchContext(NamedTuple):
    """What all the blocks share."""

    scorers: Scorers
    selector: Selector


class Block(NamedTuple):
    """Some backers, and what they are served."""

    model: str
    histories: Histories
    exclusions: Exclusions
    base_mask: Mask  # what a backer who has backed nothing is eligible for
    limit: int
    browsing: Mapping[int, Browsing]  # by place, for those who have any


def _one_by_one(scorer: Scorer, histories: Histories, out: Floats) -> Mask:
    known = np.zeros(len(out), bool)
    for at, history in enumerate(histories):
        if (scores := scorer.backer(history)) is not None:
            out[at], known[at] = scores, True
    return known


def _from_shortlists(shared: BatchContext, block: Block) -> Lists:
    lists, (indptr, excluded_rows, creators) = (
        Lists.blank(len(block.histories), block.limit),
        block.exclusions,
    )
    scorer, of_all = shared.scorers[block.model], shared.scorers.fallback(block.model).scores
    for at, history in enumerate(block.histories):
        history = history._replace(browsing=block.browsing.get(at))
        for attempt in count():
            found = shortlisted(*shared, block.model, history, attempt)
            selector, scores, fallback = (
                found[:3] if found else (shared.selector, scorer.backer(history), of_all)
            )
            theirs = excluded_rows[indptr[at] : indptr[at + 1]], creators.item(at)
            eligible = selector.for_caller(selector.take(block.base_mask), *theirs)
            indices, values, lists.placed[at] = selector.best(
                scores, scorer.floor, fallback, eligible, block.limit
            )
            if not found or len(indices) == block.limit:
                break
        lists.indices[at, : len(indices)] = selector.candidate_indices(indices)
        lists.scores[at, : len(indices)] = values
    return lists


def lists_of(shared: BatchContext, block: Block) -> Lists:
    if shared.selector.retrieves and block.model in RETRIEVING:
        return _from_shortlists(shared, block)
    scorer, size = shared.scorers[block.model], len(block.histories)
    fallback = shared.scorers.fallback(block.model).scores
    many = scorer.many if isinstance(scorer, BlockScorer) else None
    lists, scores = (
        Lists.blank(size, block.limit),
        np.empty((ROWS_AT_ONCE, len(block.base_mask)), np.float32),
    )
    for first in range(0, size, ROWS_AT_ONCE):
        some = block.histories[first : first + ROWS_AT_ONCE]
        out = scores[: len(some)]
        if many:
            known = many(some.indptr, some.project_rows, some.times, some.locations, out)
        else:
            known = _one_by_one(scorer, some, out)
        for at in range(len(some) if block.browsing else 0):
            if browsing := block.browsing.get(first + at):
                scores_of_one = scorer.backer(some[at]._replace(browsing=browsing))
                out[at], known[at] = (0.0, False) if scores_of_one is None else (scores_of_one, True)
        shared.selector.best_of_many(
            out, known, scorer.floor, fallback, block.base_mask, block.exclusions, first, lists
        )
    return lists
