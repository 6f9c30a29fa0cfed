"""Every served model: fitted together, stored together, and bound to the candidates together."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app.data.candidates import Candidates
from app.data.dataset import Dataset, RowMaps
from app.data.status import StatusParams
from app.models.audience import AudienceModel, fit_audience
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.forecast.model import ForecastModel
from app.models.personalrank.scorer import PersonalRank
from app.models.personalrank.walk import WalkMatrix, fit_walk
from app.models.ranker.fitted import fit_features
from app.models.ranker.model import Ranker, fit_group_matrices, fit_groups, fit_ranker
from app.models.relearning import LearnedFrom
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


class Scorers(dict[str, Explainer]):
    """By model name, bound to one state of the candidates."""

    def __init__(
        self, candidates: Candidates, ranker: Ranker, walk: WalkMatrix, topics: TopicModel | None
    ) -> None:
        self.candidates = candidates = candidates.with_half_life(ranker.half_life)
        crowdrec, trending = topics.bind(candidates) if topics else None, Trending(candidates.psi)
        default = ranker.bind(walk, candidates, crowdrec.lifts if crowdrec else None)
        personalrank, first_visit = PersonalRank(walk, candidates), default.first_visit()
        self._trending, self._first_visit = (
            trending,
            trending if first_visit is None else Trending(first_visit),
        )
        self["default"] = default
        self["crowdrec"] = crowdrec or personalrank
        self.update(personalrank=personalrank, trending=trending)

    def fallback(self, model: str) -> Trending:
        """What ranks the projects, and answers the callers, of which the model knows nothing."""
        return self._first_visit if model == "default" else self._trending


@dataclass(frozen=True)
class Models:
    topics: TopicModel
    walk: WalkMatrix
    ranker: Ranker
    validation: dict[str, Any]
    audience: AudienceModel = field(default_factory=AudienceModel)
    forecast: ForecastModel = field(default_factory=ForecastModel)
    learned_from: LearnedFrom | None = None  # of the ranker's and the audience's weights

    def bind(self, candidates: Candidates) -> Scorers:
        return Scorers(candidates, self.ranker, self.walk, self.topics)

    def forget(self, backer_rows: Rows) -> "Models":
        """Only the topics hold anything by backer. The other matrices are sums over projects."""
        return replace(self, topics=self.topics.forget(backer_rows))


def fit_models(
    dataset: Dataset,
    candidates: Candidates,
    params: ModelParams,
    *,
    previous: tuple[Models, RowMaps] | None = None,
    state: LearnedFrom | None = None,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> Models:
    """The weights of `previous` are kept if what they were learned from stands for the present `state`."""
    kept = previous[0] if previous else None
    kept = kept if kept and kept.learned_from and state and kept.learned_from.stands_for(state) else None
    earlier, columns = (previous[0].topics, previous[1]) if previous else None, candidates.project_rows
    solve = partial(fit_walk, dataset.backed, len(dataset.projects), columns, params.damping, runner=runner)
    # The walk keeps every core busy while the others are in their serial parts.
    with in_background(solve, progress) as walk:
        if kept:
            progress("ranker", 0.0)
            ranker = Ranker(fit_features(dataset, candidates), kept.ranker.weights, kept.ranker.half_life)
        else:
            ranker, validation = fit_ranker(
                dataset, candidates, params.damping, params.seed, progress=progress
            )
        candidates, threads = candidates.with_half_life(ranker.half_life), usable_cores()
        topics = fit_topics(
            dataset, candidates, params.topics, previous=earlier, threads=threads, progress=progress
        )
        if kept:
            ranker = replace(ranker, groups=fit_group_matrices(dataset, columns, params.damping, runner))
            return Models(
                topics, walk(), ranker, kept.validation, kept.audience, learned_from=kept.learned_from
            )
        audience = fit_audience(dataset, candidates.now, params.seed, ranker.fitted.text.index)
        ranker, of_groups = fit_groups(
            ranker,
            dataset,
            candidates,
            params.damping,
            topics.params,
            params.seed,
            runner=runner,
            progress=progress,
        )
        return Models(topics, walk(), ranker, validation | of_groups, audience, learned_from=state)


def unfitted(candidates: Candidates) -> Scorers:
    """What serves before any training. The papers' models know nobody yet."""
    empty = SimilarityMatrix.zeros()
    walk = WalkMatrix(empty.values, empty.indices, 0, ModelParams.damping)
    return Scorers(candidates, Ranker.unfitted(candidates), walk, None)
