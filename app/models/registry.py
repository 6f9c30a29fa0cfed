"""Every served model: fitted together, stored together, and bound to the candidates together."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges, RowMaps
from app.data.status import StatusParams
from app.models.audience import AudienceModel, fit_audience
from app.models.crowdrec.model import TopicModel, TopicParams, choose_settings, fit_topics
from app.models.forecast.model import ForecastModel
from app.models.personalrank.error import walk_error
from app.models.personalrank.scorer import PersonalRank
from app.models.personalrank.walk import WalkMatrix, fit_walk
from app.models.ranker.fitted import FittedFeatures, fit_features
from app.models.ranker.group_scorer import GroupMatrices
from app.models.ranker.model import Ranker, fit_group_matrices, learn_groups, learn_ranker
from app.models.relearning import LearnedFrom, is_large, recent_history
from app.models.scorer import Explainer
from app.models.trending import Trending
from app.numerics.arrays import Rows
from app.numerics.memory import evict, trim_heap
from app.numerics.parallel import Progress, Runner, Steps, silent, usable_cores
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
    walk_error: dict[str, Any] | None = None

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
    earlier = (previous[0].topics, previous[1]) if previous else None
    damping, seed, backed = params.damping, params.seed, dataset.backed

    def recent() -> Dataset:
        some = recent_history(dataset, candidates).compacted() if is_large(dataset) else dataset
        evict(dataset)
        trim_heap()
        return some

    def fit_tables(progress: Progress) -> tuple[FittedFeatures, AudienceModel]:
        fitted = fit_features(dataset, candidates)
        fitted = replace(fitted, text=fitted.text.for_serving())
        progress("ranker: tables", 1.0)
        if kept:
            return fitted, kept.audience
        return fitted, fit_audience(recent(), candidates.now, seed, fitted.text.index)

    with Steps(is_large(dataset), progress) as steps:
        walks = steps.start(partial(_fit_walks, dataset, backed, candidates.project_rows, damping, runner))
        if kept:
            ranker, validation = kept.ranker, kept.validation
        else:
            ranker, validation = learn_ranker(recent(), candidates, damping, seed, progress=progress)
        tables = steps.start(fit_tables)  # not sooner: it and the ranker's learning both hold the GIL
        live = candidates.with_half_life(ranker.half_life)
        settings, tuning = choose_settings(
            dataset, live, params.topics, earlier[0] if earlier else None, progress
        )
        topics = steps.start(
            partial(fit_topics, dataset, live, settings, previous=earlier, threads=usable_cores())
        )
        if not kept:
            ranker, of_groups = learn_groups(ranker, recent(), live, damping, settings, seed, progress)
            validation |= of_groups
        model, (fitted, audience), (walk, error, groups) = replace(topics(), tuning=tuning), tables(), walks()
    ranker, state = replace(ranker, groups=groups, fitted=fitted), kept.learned_from if kept else state
    return Models(model, walk, ranker, validation, audience, learned_from=state, walk_error=error)


def _fit_walks(
    dataset: Dataset, backed: Edges, columns: Rows, damping: float, runner: Runner | None, progress: Progress
) -> tuple[WalkMatrix, dict[str, Any] | None, GroupMatrices]:
    evict(dataset)
    walk = fit_walk(backed, len(dataset.projects), columns, damping, runner=runner, progress=progress)
    error = walk_error(walk, dataset, columns)
    progress("ranker: tables", 0.0)
    return walk, error, fit_group_matrices(dataset, columns, damping, runner)


def unfitted(candidates: Candidates) -> Scorers:
    """What serves before any training. The papers' models know nobody yet."""
    empty = SimilarityMatrix.zeros()
    walk = WalkMatrix(empty.values, empty.indices, 0, ModelParams.damping)
    return Scorers(candidates, Ranker.unfitted(candidates), walk, None)
