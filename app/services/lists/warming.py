"""Compiling, or loading from the cache, every kernel that a request can reach, before one does."""

import numpy as np

from app.domain.options import ListOptions
from app.models.arrays import UNKNOWN
from app.models.audiences import Affinity
from app.models.dataset import Edges
from app.models.neighbours import Likeness
from app.models.scoring import Party, Taste
from app.services.lists.asking import for_group, for_taste
from app.services.lists.cutting import cut
from app.services.view.histories import NO_ROWS, NO_TIMES, Histories
from app.services.view.view import View


def warm(view: View) -> None:
    frame, snapshot = view.catalogue.frame, view.snapshot
    now, histories = frame.board.now, Histories(snapshot.backed)
    for row in (0, view.catalogue.spare_row):
        histories.add("", row, None)
    taste = Taste(UNKNOWN, *histories.of("", UNKNOWN, len(frame.board.projects)), UNKNOWN)
    for model, scorer in frame.scorers.items():
        eligible = frame.selector.eligible(now, NO_ROWS)
        cut(for_taste(view.at(now), model, taste, eligible), ListOptions()).reasons()
        for party in (
            Party([taste, taste], NO_ROWS, NO_TIMES),
            Party([taste], taste.project_rows, taste.times),
        ):
            if scorer.group(party) is not None and len(frame.board):
                scorer.group_reasons(party, np.zeros(1, np.int32))
    for_group(view.at(now), "trending", [""])
    frame.selector.strike(eligible, NO_ROWS)
    Likeness(snapshot.walk, frame.board, 0)
    nobody = Edges(np.zeros(1, np.int64), NO_ROWS, NO_TIMES)
    Affinity.of(snapshot.walk, frame.board.projects, 0, 0).scores(nobody, now)
