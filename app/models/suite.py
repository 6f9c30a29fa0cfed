"""Every served model: fitted together, stored together, and bound to a board together."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from app.models.arrays import DAY, Rows
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.dataset import Dataset, RowMaps
from app.models.parallel import Progress, Runner, in_background, silent, usable_cores
from app.models.personalrank import PersonalRank
from app.models.ranker.model import Ranker, fit_ranker
from app.models.scoring import Board, Explainer
from app.models.status import StatusParams
from app.models.tables import Table
from app.models.trending import Trending
from app.models.walk import WalkTable, fit_walk

CLEARLY_WORSE = 0.7  # of the active snapshot's figure
CLEAR_ERRORS = 3.0
PATIENCE = 3 * DAY  # an active snapshot older than this is worse than any sound new one


@dataclass(frozen=True)
class ModelParams:
    damping: float = 0.8
    seed: int = 0
    status: StatusParams = field(default_factory=StatusParams)
    topics: TopicParams = field(default_factory=TopicParams)


@dataclass(frozen=True)
class Models:
    topics: TopicModel
    walk: WalkTable
    ranker: Ranker
    validation: dict[str, Any]

    def bind(self, board: Board) -> dict[str, Explainer]:
        ranker, trending = self.ranker, Trending(board)
        personal = ranker.backer_weights is not None or ranker.group_weights is not None
        return {
            "default": ranker.bind(self.walk, board) if personal else trending,
            "personalrank": PersonalRank(self.walk, board),
            "crowdrec": self.topics.bind(board),
            "trending": trending,
        }

    def forget(self, backer_rows: Rows) -> "Models":
        """Only the topics hold anything by backer. The other tables are sums over projects."""
        return replace(self, topics=self.topics.forget(backer_rows))


def fit_models(
    dataset: Dataset,
    board: Board,
    params: ModelParams,
    *,
    previous: tuple[Models, RowMaps] | None = None,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Models:
    earlier, columns = (previous[0].topics, previous[1]) if previous else None, board.project_rows
    solve = partial(fit_walk, dataset.backed, len(dataset.projects), columns, params.damping, runner=runner)
    # The walk keeps every core busy while the others are in their serial parts.
    with in_background(solve, progress) as walk:
        topics = fit_topics(
            dataset, board, params.topics, previous=earlier, threads=usable_cores(), progress=progress
        )
        ranker, validation = fit_ranker(
            dataset, board, params.damping, params.status, params.seed, runner=runner, progress=progress
        )
        return Models(topics, walk(), ranker, validation)


def unfitted(board: Board) -> dict[str, Explainer]:
    """What serves before any training. The papers' models know nobody yet."""
    empty = Table.zeros()
    nobody = PersonalRank(WalkTable(empty.values, empty.positions, 0, ModelParams.damping), board)
    default = Ranker.unfitted(board).bind(empty, board)
    return {"default": default, "personalrank": nobody, "crowdrec": nobody, "trending": Trending(board)}


def regression(candidate: Models, active: Models) -> str | None:
    """Why `candidate` must not replace `active`, if there is a reason."""
    ranker = candidate.ranker
    tables = candidate.walk, ranker.group_walk, ranker.evidence.steps, ranker.evidence.circles
    weights = [weights for weights in (ranker.backer_weights, ranker.group_weights) if weights is not None]
    if not np.isfinite([table.values.sum() for table in tables] + [each.sum() for each in weights]).all():
        return "its tables or weights have values that are not finite"
    if (ranker.evidence.traits.fitted_at or 0.0) - (
        active.ranker.evidence.traits.fitted_at or 0.0
    ) > PATIENCE:
        return None
    for audience, new in candidate.validation.items():
        if new and (old := active.validation.get(audience)) and _is_clearly_worse(new, old):
            before, after = (figures["ndcg"][figures["chosen"]] for figures in (old, new))
            return (
                f"its NDCG@10 for {audience} fell from {before:.3f} to {after:.3f}, far more than trending's"
            )
    return None


def _is_clearly_worse(new: dict[str, Any], old: dict[str, Any]) -> bool:
    """The two were marked on different days. Trending shows how much harder the later ones were."""
    before, after = (figures["ndcg"][figures["chosen"]] for figures in (old, new))
    ease = min(new["ndcg"]["trending"] / max(old["ndcg"]["trending"], 1e-9), 1.0)
    noise = math.hypot(new["standard_error"], ease * old["standard_error"])
    return bool(after < min(CLEARLY_WORSE * ease * before, ease * before - CLEAR_ERRORS * noise))
