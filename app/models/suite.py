"""Every served model: fitted together, stored together, and bound to a board together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.models.arrays import Rows
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.dataset import Dataset, RowMaps
from app.models.parallel import Progress, Runner, silent, usable_cores
from app.models.personalrank import PersonalRank
from app.models.scoring import Board, Explainer
from app.models.status import StatusParams
from app.models.trending import Trending
from app.models.walk import WalkTable, fit_walk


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
    validation: dict[str, Any]

    def bind(self, board: Board) -> dict[str, Explainer]:
        walk = PersonalRank(self.walk, board)
        return {
            "default": walk,
            "personalrank": walk,
            "crowdrec": self.topics.bind(board),
            "trending": Trending(board),
        }

    def forget(self, backer_rows: Rows) -> "Models":
        return Models(self.topics.forget(backer_rows), self.walk, self.validation)


def fit_models(
    dataset: Dataset,
    board: Board,
    params: ModelParams,
    *,
    previous: tuple[Models, RowMaps] | None = None,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Models:
    projects = len(dataset.projects)
    walk = fit_walk(
        dataset.backed, projects, board.project_rows, params.damping, runner=runner, progress=progress
    )
    earlier = (previous[0].topics, previous[1]) if previous else None
    topics = fit_topics(
        dataset, board, params.topics, previous=earlier, threads=usable_cores(), progress=progress
    )
    return Models(topics, walk, {"backers": {}, "groups": {}})


def unfitted(board: Board) -> dict[str, Explainer]:
    walk = PersonalRank(WalkTable(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.int32), 0, 0.8), board)
    return {"default": walk, "personalrank": walk, "crowdrec": walk, "trending": Trending(board)}


def regression(candidate: Models, active: Models) -> str | None:
    return (
        None if np.isfinite(candidate.walk.values.sum()) else "the walk table has values that are not finite"
    )
