"""The lists of many backers at once: a shard of an export."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from app.models.arrays import Doubles, Floats, Mask, Offsets, Rows
from app.models.scoring import Scorer, Taste
from app.models.selection import Callers, Lists, Selector

ROWS_AT_ONCE = 64  # so that their scores stay in the processor's cache


@runtime_checkable
class BlockScorer(Protocol):
    def many(self, starts: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write what `backer` gives each history into the rows of `out`. Returns which ones it knew."""


class Offer(NamedTuple):
    """What the shards share."""

    scorers: Mapping[str, Scorer]
    selector: Selector
    offered: Mask
    limit: int


class Block(NamedTuple):
    """The tastes of some backers, and the model that serves them."""

    model: str
    backer_rows: Rows
    starts: Offsets
    project_rows: Rows
    times: Doubles
    locations: Rows
    callers: Callers


def joined(parts: Sequence[Rows]) -> tuple[Offsets, Rows]:
    return np.cumsum([0, *map(len, parts)]), np.concatenate(parts)


def _score(scorer: Scorer, block: Block, first: int, out: Floats) -> Mask:
    known = np.zeros(len(out), bool)
    for at, backer in enumerate(range(first, first + len(out))):
        edges = slice(block.starts[backer], block.starts[backer + 1])
        row, place = int(block.backer_rows[backer]), int(block.locations[backer])
        if (
            scores := scorer.backer(Taste(row, block.project_rows[edges], block.times[edges], place))
        ) is not None:
            out[at], known[at] = scores, True
    return known


def lists_of(offer: Offer, block: Block) -> Lists:
    scorer, count = offer.scorers[block.model], len(block.backer_rows)
    many = scorer.many if isinstance(scorer, BlockScorer) else None
    lists, scores = Lists.blank(count, offer.limit), np.empty((ROWS_AT_ONCE, len(offer.offered)), np.float32)
    for first in range(0, count, ROWS_AT_ONCE):
        stop = min(first + ROWS_AT_ONCE, count)
        out = scores[: stop - first]
        if many:
            known = many(
                block.starts[first : stop + 1],
                block.project_rows,
                block.times,
                block.locations[first:stop],
                out,
            )
        else:
            known = _score(scorer, block, first, out)
        offer.selector.best_of_many(out, known, scorer.floor, offer.offered, block.callers, first, lists)
    return lists
