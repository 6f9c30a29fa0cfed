"""Choosing a list's items where the best scores do not simply win: pins, caps and new campaigns' slots."""

import math
from collections import Counter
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
        self.left, self._candidates = scored.eligible.copy(), scored.context.state.candidates
        projects = self._candidates.projects
        caps = (options.max_per_creator, projects.creator), (options.max_per_category, projects.category)
        self._caps = [(cap, codes, Counter[int]()) for cap, codes in caps if cap]

    def add(self, index: int, *, capped: bool) -> None:
        row = self._candidates.project_rows.item(index)
        if capped and any(used[codes.item(row)] >= cap for cap, codes, used in self._caps):
            return
        self.kept.append(index)
        self.left[index] = False
        for _, codes, used in self._caps:
            if (code := codes.item(row)) != UNKNOWN:
                used[code] += 1

    def fill(self, order: Order, up_to: int, among: Mask | bool = True, *, capped: bool = True) -> None:
        """It ranks a few more than it needs, and ranks again only if caps refuse too many of those."""
        allowed, width = self.left & among, (up_to - len(self.kept)) * (3 if self._caps and capped else 1)
        while len(self.kept) < up_to:
            for index in (batch := order(allowed, width)).tolist():
                self.add(index, capped=capped)
                if len(self.kept) == up_to:
                    return
            if len(batch) < width:
                return
            allowed[batch], width = False, 2 * width
            for cap, codes, used in self._caps:
                full = [code for code, count in used.items() if count >= cap]
                allowed &= np.isin(codes[self._candidates.project_rows], full, invert=True)


def choose(
    scored: Scored, options: ListOptions, limit: int, pins: Collection[int], seed: int
) -> tuple[list[int], set[int]]:
    """Exactly min(limit, eligible) candidate indices, and those of them that only the draw put there."""

    def by_score(mask: Mask, count: int) -> Rows:
        return scored.best(mask, count)[0]

    choice, drawn = _Choice(scored, options), set[int]()
    for index in pins:
        choice.add(index, capped=False)
    if slots := min(math.ceil(round(options.new_share * limit, 6)), limit - len(pins)):
        new, best = newcomers(scored.context), by_score(choice.left, limit - len(pins))
        order, waiting, up_to = new.drawn(seed), new.mask.copy(), len(pins) + slots
        # One that its score places anyway must not use up a slot, or a single hit would take them all.
        waiting[best[: limit - up_to]] = False
        choice.fill(lambda mask, count: order[mask[order]][:count], up_to, waiting)
        drawn = set(choice.kept).difference(pins, best.tolist())
        if len(choice.kept) < up_to:
            choice.fill(by_score, up_to, new.mask)
    choice.fill(by_score, limit)
    if len(choice.kept) < limit:
        choice.fill(by_score, limit, capped=False)
    return choice.kept, drawn
