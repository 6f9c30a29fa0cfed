"""Every served model: fitted together, stored together, and bound to a board together."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app.data.candidates import Candidates
from app.data.dataset import Dataset, RowMaps
from app.data.status import StatusParams
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.personalrank.scorer import PersonalRank
from app.models.personalrank.walk import WalkMatrix, fit_walk
from app.models.ranker.model import Ranker, fit_ranker
from app.models.scorer import Explainer
from app.models.trending import Trending
from app.numerics.arrays import Rows
from app.numerics.parallel import Progress, Runner, in_background, silent, usable_cores
from app.numerics.similarity_matrix import SimilarityMatrix


@dataclass(frozen=True)
class ModelParams:
    damping: float = 0.8
    seed: int = 0
    status: StatusParams = field(default_factory=StatusParams)
    topics: TopicParams = field(default_factory=TopicParams)


@dataclass(frozen=True)
class Models:
    topics: TopicModel
    walk: WalkMatrix
    ranker: Ranker
    validation: dict[str, Any]

    def bind(self, candidates: Candidates) -> dict[str, Explainer]:
        ranker, trending = self.ranker, Trending(candidates)
        personal = ranker.backer_weights is not None or ranker.group_weights is not None
        return {
            "default": ranker.bind(self.walk, candidates) if personal else trending,
            "personalrank": PersonalRank(self.walk, candidates),
            "crowdrec": self.topics.bind(candidates),
            "trending": trending,
        }

    def forget(self, backer_rows: Rows) -> "Models":
        """Only the topics hold anything by backer. The other tables are sums over projects."""
        return replace(self, topics=self.topics.forget(backer_rows))


def fit_models(
    dataset: Dataset,
    candidates: Candidates,
    params: ModelParams,
    *,
    previous: tuple[Models, RowMaps] | None = None,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Models:
    earlier, columns = (previous[0].topics, previous[1]) if previous else None, candidates.project_rows
    solve = partial(fit_walk, dataset.backed, len(dataset.projects), columns, params.damping, runner=runner)
    # The walk keeps every core busy while the others are in their serial parts.
    with in_background(solve, progress) as walk:
        topics = fit_topics(
            dataset, candidates, params.topics, previous=earlier, threads=usable_cores(), progress=progress
        )
        ranker, validation = fit_ranker(
            dataset, candidates, params.damping, params.status, params.seed, runner=runner, progress=progress
        )
        return Models(topics, walk(), ranker, validation)


def unfitted(candidates: Candidates) -> dict[str, Explainer]:
    """What serves before any training. The papers' models know nobody yet."""
    empty = SimilarityMatrix.zeros()
    nobody = PersonalRank(WalkMatrix(empty.values, empty.indices, 0, ModelParams.damping), candidates)
    default = Ranker.unfitted(candidates).bind(empty, candidates)
    return {"default": default, "personalrank": nobody, "crowdrec": nobody, "trending": Trending(candidates)}
