"""The lists of many backers at once: a block of an export."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from app.data.history import GroupQuery, Histories, History
from app.data.interactions import Browsing
from app.data.selection import Exclusions, Lists, Selector
from app.models.registry import Scorers
from app.models.scorer import Scorer
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, spans
from app.serving.shortlisting import RETRIEVING, first_enough, shortlisted

ROWS_AT_ONCE = 64  # so that their scores stay in the processor's cache


@runtime_checkable
class BlockScorer(Protocol):
    def many(self, indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write what `backer` gives each history into the rows of `out`. Returns which ones it knew."""


@runtime_checkable
class SinglePledgeScorer(Protocol):
    def single_pledge_lists(
        self, selector: Selector, base_mask: Mask, limit: int, histories: Histories, places: Rows
    ) -> tuple[Rows, Lists]:
        """The lists that it can make more quickly than by `many`, with their places, of those given.

        These backers have one project, which is all that is excluded for them.
        """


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


def put_list(
    shared: BatchContext,
    model: str,
    query: History | GroupQuery,
    eligible: Callable[[Selector], Mask],
    lists: Lists,
    at: int,
) -> None:
    """Fill in one of the lists. `eligible` gives a mask for the selector of a shortlist, or of all."""
    scorer, limit = shared.scorers[model], lists.indices.shape[1]

    def attempt(number: int) -> tuple[Rows, Floats, int] | None:
        if found := shared.selector.retrieves and shortlisted(*shared, model, query, number):
            selector, scores, fallback, _ = found
        else:
            selector, fallback = shared.selector, shared.scorers.fallback(model).scores
            scores = scorer.backer(query) if isinstance(query, History) else scorer.group(query)
        indices, values, placed = selector.best(scores, scorer.floor, fallback, eligible(selector), limit)
        return (
            None if found and len(indices) < limit else (selector.candidate_indices(indices), values, placed)
        )

    indices, values, lists.placed[at] = first_enough(attempt)
    lists.indices[at, : len(indices)], lists.scores[at, : len(indices)] = indices, values


def _eligible(block: Block, at: int, selector: Selector) -> Mask:
    indptr, excluded_rows, creators = block.exclusions
    theirs = excluded_rows[indptr[at] : indptr[at + 1]], creators.item(at)
    return selector.for_caller(selector.take(block.base_mask), *theirs)


def _alike_together(histories: Histories, places: Rows) -> Rows:
    """The places, with the backers of one and the same project side by side: they share most of the work."""
    firsts = np.append(histories.project_rows, 0)[histories.indptr[places]]
    return places[np.argsort(2 * firsts + (np.diff(histories.indptr)[places] != 1))]


def _taken(indptr: Offsets, places: Rows) -> tuple[Offsets, Rows]:
    """Of these rows of a CSR structure, the new `indptr` and the entries."""
    return np.append(0, np.diff(indptr)[places].cumsum()), spans(indptr, places)


def _at_once(shared: BatchContext, block: Block, places: Rows) -> Lists:
    """The lists of the backers at these places, without their browsing."""
    scorer, fallback = shared.scorers[block.model], shared.scorers.fallback(block.model).scores
    many, given = scorer.many if isinstance(scorer, BlockScorer) else None, block.histories
    indptr, entries = _taken(given.indptr, places)
    edges = indptr, given.project_rows[entries], given.times[entries]
    histories = Histories(given.backer_rows[places], *edges, given.locations[places])
    indptr, entries = _taken(block.exclusions.indptr, places)
    exclusions = Exclusions(
        indptr, block.exclusions.excluded_rows[entries], block.exclusions.creators[places]
    )
    lists = Lists.blank(len(places), block.limit)
    scores = np.empty((ROWS_AT_ONCE, len(block.base_mask)), np.float32)
    for first in range(0, len(places), ROWS_AT_ONCE):
        some = histories[first : first + ROWS_AT_ONCE]
        out = scores[: len(some)]
        if many:
            known = many(some.indptr, some.project_rows, some.times, some.locations, out)
        else:
            known = _one_by_one(scorer, some, out)
        shared.selector.best_of_many(
            out, known, scorer.floor, fallback, block.base_mask, exclusions, first, lists
        )
    return lists


def _with_single_pledge(block: Block, places: Rows) -> Rows:
    """Of the places, those with one project, no other exclusion, and no project of their own."""
    histories, (indptr, excluded_rows, creators) = block.histories, block.exclusions
    is_single = (np.diff(histories.indptr) == 1) & (np.diff(indptr) == 1) & (creators == UNKNOWN)
    places = places[is_single[places]]
    is_same = histories.project_rows[histories.indptr[places]] == excluded_rows[indptr[places]]
    return np.asarray(places[is_same])


def _put(lists: Lists, places: Rows, some: Lists) -> None:
    for whole, part in zip(lists, some, strict=True):
        whole[places] = part


def lists_of(shared: BatchContext, block: Block) -> Lists:
    lists = Lists.blank(len(block.histories), block.limit)
    is_apart = np.full(len(block.histories), shared.selector.retrieves and block.model in RETRIEVING)
    is_apart[list(block.browsing)] = True
    for at in np.flatnonzero(is_apart).tolist():
        history = block.histories[at]._replace(browsing=block.browsing.get(at))
        put_list(shared, block.model, history, partial(_eligible, block, at), lists, at)
    places = _alike_together(block.histories, np.flatnonzero(~is_apart).astype(np.int32))
    scorer = shared.scorers[block.model]
    if isinstance(scorer, SinglePledgeScorer) and len(singles := _with_single_pledge(block, places)):
        asked = shared.selector, block.base_mask, block.limit, block.histories
        done, theirs = scorer.single_pledge_lists(*asked, singles)
        _put(lists, done, theirs)
        places = places[~np.isin(places, done)]
    _put(lists, places, _at_once(shared, block, places))
    return lists
