"""Compiling, or loading from the cache, every kernel that a request can reach, before one does."""

import numpy as np

from app.data.dataset import Edges, Projects
from app.data.history import GroupQuery, History
from app.data.interactions import VIEW, Browsing, InteractionIndex, events_of
from app.data.text.tokenizer import ProjectText
from app.domain.options import ListOptions
from app.models.audience import AudienceModel
from app.models.similar import SimilarProjects
from app.models.text.model import TextModel
from app.models.text.reach import Reach
from app.numerics.arrays import UNKNOWN
from app.serving.history_store import NO_ROWS, NO_TIMES, HistoryStore
from app.serving.postprocess import top_n
from app.serving.scoring import for_group, for_history
from app.serving.text_store import TextStore
from app.serving.view import View


def warm(view: View) -> None:
    state, snapshot = view.catalogue.state, view.snapshot
    now, histories = state.candidates.now, HistoryStore(snapshot.backed)
    for row in (0, view.catalogue.spare_row):
        histories.add("", row, None)
    history = History(UNKNOWN, *histories.of("", UNKNOWN, len(state.candidates.projects)), UNKNOWN)
    (index := InteractionIndex(now)).add([""], events_of([0], view.catalogue.spare_row, VIEW), now)
    state.scorers["default"].backer(history._replace(browsing=Browsing(index.events("").copy(), now)))
    for model, scorer in state.scorers.items():
        scored = for_history(view.at(now), model, history, NO_ROWS, UNKNOWN)
        top_n(scored.whole(), ListOptions(max_per_category=1, new_share=0.1)).reasons()
        for query in (
            GroupQuery([history, history], NO_ROWS, NO_TIMES),
            GroupQuery([history], history.project_rows, history.times),
        ):
            if scorer.group(query) is not None and len(state.candidates):
                scorer.group_reasons(query, np.zeros(1, np.int32))
    for_group(view.at(now), "trending", [""])
    state.selector.exclude(state.selector.eligible(now, NO_ROWS), NO_ROWS)
    SimilarProjects(snapshot.walk, state.candidates, 0)
    somebody = Edges(np.arange(2), np.ones(1, np.int32), np.zeros(1)), np.zeros(1, bool)
    projects, texts = (
        Projects(np.zeros(2, np.int32), closes=np.full(2, np.inf)),
        TextStore(TextModel(reach=Reach(usual=1.0, plausible=1.0)), NO_ROWS),
    )
    texts.put(projects, [0, 1], [[ProjectText("word")] * 2])
    AudienceModel().scores([somebody], projects, 0, now, texts.index)
