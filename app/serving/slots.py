"""Choosing a list's items where the best scores do not simply win: pins, caps and new campaigns' slots."""

import math
from collections.abc import Callable, Collection

import numpy as np

from app.domain.options import ListOptions
from app.numerics.arrays import UNKNOWN, Mask, Rows, kernel
from app.serving.rotation import newcomers
from app.serving.scoring import Scored

Order = Callable[[Mask, int], Rows]
"""Gives the first so many of the candidates in a mask."""


@kernel()
def _take(
    kept: Rows,
    size: int,
    up_to: int,
    order: Rows,
    rows: Rows,
    codes: tuple[Rows, Rows],
    caps: tuple[int, int],
) -> int:
    """Append those that are new and within the caps, and return the new size. A cap of 0 is none.

    The rows of `kept` are the candidate indices, their creators and their categories.
    """
    for index in order:
        if size >= up_to:
            break
        creator, category = codes[0][rows[index]], codes[1][rows[index]]
        same = of_creator = of_category = 0
        for at in range(size):
            same += kept[0, at] == index
            of_creator += kept[1, at] == creator
            of_category += kept[2, at] == category
        is_full = creator != UNKNOWN and 0 < caps[0] <= of_creator
        if not (same or is_full or (category != UNKNOWN and 0 < caps[1] <= of_category)):
            kept[0, size], kept[1, size], kept[2, size] = index, creator, category
            size += 1
    return size


class _Choice:
    def __init__(self, scored: Scored, options: ListOptions, limit: int) -> None:
        self.size, self._kept = 0, np.empty((3, limit), np.int32)
        self._rows, projects = scored.selector.project_rows, scored.context.state.candidates.projects
        self._codes = projects.creator, projects.category
        self._caps = options.max_per_creator or 0, options.max_per_category or 0

    @property
    def kept(self) -> Rows:
        return self._kept[0, : self.size]

    def take(self, order: Rows, up_to: int, *, capped: bool) -> None:
        """In order, until so many are kept."""
        caps = self._caps if capped else (0, 0)
        self.size = _take(self._kept, self.size, up_to, order, self._rows, self._codes, caps)

    def fill(self, order: Order, among: Mask, up_to: int, *, capped: bool = True) -> None:
        """It ranks a few more than it needs, and ranks again only if caps refuse too many of those."""
        if (width := (up_to - self.size) * (3 if capped and any(self._caps) else 1)) <= 0:
            return
        allowed = _without(among, self.kept)
        while True:
            self.take(batch := order(allowed, width), up_to, capped=capped)
            if self.size == up_to or len(batch) < width:
                return
            allowed, width = _without(allowed, batch), 2 * width
            for cap, codes, used in zip(self._caps, self._codes, self._kept[1:, : self.size], strict=True):
                if cap:
                    codes = codes.take(self._rows)
                    # The last count is for UNKNOWN.
                    allowed &= (np.bincount(used[used >= 0], minlength=codes.max() + 2) < cap).take(codes)


def _without(mask: Mask, indices: Rows) -> Mask:
    """The mask itself, if there is nothing to take out."""
    if len(indices):
        (mask := mask.copy()).put(indices, False)
    return mask


def choose(
    scored: Scored, options: ListOptions, limit: int, pins: Collection[int], seed: int
) -> tuple[Rows, set[int]]:
    """Exactly min(limit, eligible) candidate indices, and those of them that only the draw put there.

    A shortlist may give fewer.
    """

    def by_score(mask: Mask, count: int) -> Rows:
        return scored.best(mask, count)[0]

    choice, eligible, drawn = _Choice(scored, options, limit), scored.eligible, set()
    if pins:
        choice.take(np.array(list(pins), np.int32), limit, capped=False)
    if slots := min(math.ceil(round(options.new_share * limit, 6)), limit - len(pins)):
        new, up_to = newcomers(scored.context), len(pins) + slots
        best = by_score(_without(eligible, choice.kept), limit - len(pins))
        # One that its score places anyway must not use up a slot, or a single hit would take them all.
        order, waiting = new.drawn(seed), _without(eligible, best[: limit - up_to])
        choice.fill(lambda mask, count: order[mask.take(order)][:count], waiting, up_to)
        drawn = set(choice.kept.tolist()).difference(pins, best.tolist())
        if choice.size < up_to:
            choice.fill(by_score, eligible & new.mask, up_to)
        choice.take(best, limit, capped=True)
    choice.fill(by_score, eligible, limit)
    if (
        choice.size < limit and not scored.shortlisted
    ):  # beyond a shortlist there may be more that keep the caps
        choice.fill(by_score, eligible, limit, capped=False)
    return choice.kept, drawn
