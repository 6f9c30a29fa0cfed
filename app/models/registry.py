"""Every served model: fitted together, stored together, and bound to the candidates together."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges, RowMaps
from app.data.status import StatusParams
from app.models.audience import AudienceModel, fit_audience
from app.models.crowdrec.model import TopicModel, TopicParams, fit_topics
from app.models.forecast.model import ForecastModel
from app.models.personalrank.error import walk_error
from app.models.personalrank.scorer import PersonalRank
from app.models.personalrank.walk import WalkMatrix, fit_walk
from app.models.ranker.fitted import FittedFeatures, fit_features
from app.models.ranker.group_scorer import GroupMatrices
from app.models.ranker.model import Ranker, fit_group_matrices, learn_groups, learn_ranker
from app.models.relearning import LEARNED_PLEDGES, LearnedFrom, recent_history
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
    damping, seed, recent = params.damping, params.seed, partial(recent_history, dataset, candidates)
    work = partial(_fit_tables, dataset, dataset.backed, candidates, damping, runner)
    # The tables keep every core busy while the others are in their serial parts. On large data memory is
    # scarcer, so they come last.
    is_large = len(dataset.pledges) > LEARNED_PLEDGES
    with nullcontext(partial(work, progress)) if is_large else in_background(work, progress) as tables:
        if kept:
            ranker, validation = kept.ranker, kept.validation
        else:
            ranker, validation = learn_ranker(recent(), candidates, damping, seed, progress=progress)
        live = candidates.with_half_life(ranker.half_life)
        topics = fit_topics(
            dataset, live, params.topics, previous=earlier, threads=usable_cores(), progress=progress
        )
        if not kept:
            ranker, of_groups = learn_groups(ranker, recent(), live, damping, topics.params, seed, progress)
            validation |= of_groups
        walk, error, groups, fitted = tables()
    ranker, state = replace(ranker, groups=groups, fitted=fitted), kept.learned_from if kept else state
    audience = kept.audience if kept else fit_audience(recent(), live.now, seed, fitted.text.index)
    return Models(topics, walk, ranker, validation, audience, learned_from=state, walk_error=error)


def _fit_tables(
    dataset: Dataset,
    backed: Edges,
    candidates: Candidates,
    damping: float,
    runner: Runner | None,
    progress: Progress,
) -> tuple[WalkMatrix, dict[str, Any] | None, GroupMatrices, FittedFeatures]:
    """All that depends on no learned weight or chosen setting."""
    columns = candidates.project_rows
    walk = fit_walk(backed, len(dataset.projects), columns, damping, runner=runner, progress=progress)
    error = walk_error(walk, dataset, columns)
    progress("ranker: tables", 0.0)
    groups = fit_group_matrices(dataset, columns, damping, runner)
    progress("ranker: tables", 0.5)
    fitted = fit_features(dataset, candidates)
    return walk, error, groups, replace(fitted, text=fitted.text.for_serving())


def unfitted(candidates: Candidates) -> Scorers:
    """What serves before any training. The papers' models know nobody yet."""
    empty = SimilarityMatrix.zeros()
    walk = WalkMatrix(empty.values, empty.indices, 0, ModelParams.damping)
    return Scorers(candidates, Ranker.unfitted(candidates), walk, None)
