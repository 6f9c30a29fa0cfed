"""Choosing a list's items where the best scores do not simply win: pins, caps and new campaigns' slots."""

import math
from collections.abc import Callable, Collection

import numpy as np

from app.domain.options import ListOptions
from app.numerics.arrays import UNKNOWN, Mask, Rows
from app.serving.rotation import newcomers
from app.serving.scoring import Scored

Order = Callable[[Mask, int], Rows]
"""Gives the first so many of the candidates in a mask."""


class _Choice:
    def __init__(self, scored: Scored, options: ListOptions) -> None:
        self.kept: list[int] = []
        self._rows, projects = scored.selector.project_rows, scored.context.state.candidates.projects
        caps = (options.max_per_creator, projects.creator), (options.max_per_category, projects.category)
        self._caps: list[tuple[int, Rows, dict[int, int]]] = [(cap, codes, {}) for cap, codes in caps if cap]

    def take(self, indices: list[int], up_to: int, *, capped: bool) -> None:
        """In order, until so many are kept."""
        kept = self.kept
        if not self._caps:
            kept += indices[: up_to - len(kept)]
            return
        rows = self._rows.take(indices)
        caps = [(cap, codes.take(rows).tolist(), used) for cap, codes, used in self._caps]
        for at, index in enumerate(indices):
            if len(kept) == up_to:
                return
            for cap, codes, used in caps:
                if capped and used.get(codes[at], 0) >= cap:
                    break
            else:
                kept.append(index)
                for _, codes, used in caps:
                    if (code := codes[at]) != UNKNOWN:
                        used[code] = used.get(code, 0) + 1

    def fill(self, order: Order, among: Mask, up_to: int, *, capped: bool = True) -> None:
        """It ranks a few more than it needs, and ranks again only if caps refuse too many of those."""
        if (width := (up_to - len(self.kept)) * (3 if self._caps and capped else 1)) <= 0:
            return
        allowed = _without(among, self.kept)
        while True:
            self.take(batch := order(allowed, width).tolist(), up_to, capped=capped)
            if len(self.kept) == up_to or len(batch) < width:
                return
            allowed, width = _without(allowed, batch), 2 * width
            for cap, codes, used in self._caps:
                codes = codes.take(self._rows)
                has_room = np.ones(codes.max() + 2, bool)  # the last entry is for UNKNOWN
                has_room[[code for code, count in used.items() if count >= cap]] = False
                allowed &= has_room.take(codes)


def _without(mask: Mask, indices: list[int] | Rows) -> Mask:
    """The mask itself, if there is nothing to take out."""
    if len(indices):
        (mask := mask.copy()).put(indices, False)
    return mask


def choose(
    scored: Scored, options: ListOptions, limit: int, pins: Collection[int], seed: int
) -> tuple[list[int], set[int]]:
    """Exactly min(limit, eligible) candidate indices, and those of them that only the draw put there.

    A shortlist may give fewer.
    """

    def by_score(mask: Mask, count: int) -> Rows:
        return scored.best(mask, count)[0]

    choice, eligible, drawn = _Choice(scored, options), scored.eligible, set()
    if pins:
        choice.take(list(pins), limit, capped=False)
    if slots := min(math.ceil(round(options.new_share * limit, 6)), limit - len(pins)):
        new, up_to = newcomers(scored.context), len(pins) + slots
        best = by_score(_without(eligible, choice.kept), limit - len(pins))
        # One that its score places anyway must not use up a slot, or a single hit would take them all.
        order, waiting = new.drawn(seed), _without(eligible, best[: limit - up_to])
        choice.fill(lambda mask, count: order[mask.take(order)][:count], waiting, up_to)
        drawn = set(choice.kept).difference(pins, best.tolist())
        if len(choice.kept) < up_to:
            choice.fill(by_score, eligible & new.mask, up_to)
        kept = set(choice.kept)
        choice.take([index for index in best.tolist() if index not in kept], limit, capped=True)
    choice.fill(by_score, eligible, limit)
    if not scored.shortlisted:  # beyond a shortlist there may be more that keep the caps
        choice.fill(by_score, eligible, limit, capped=False)
    return choice.kept, drawn
