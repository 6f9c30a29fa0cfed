"""Fitting the ranker, and the fitted ranker."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges
from app.models.crowdrec.lifts import TopicLifts
from app.models.crowdrec.params import TopicParams
from app.models.personalrank.walk import fit_walk
from app.models.ranker.cooccurrence import GROUP_KEPT
from app.models.ranker.examples import Examples
from app.models.ranker.feature import AUDIENCES, GROUP_AUDIENCES, Audience, Weights, in_order
from app.models.ranker.fitted import Features, FittedFeatures, fit_features
from app.models.ranker.group_examples import add_group_examples
from app.models.ranker.group_scorer import GroupFeatures, GroupMatrices, GroupScorer
from app.models.ranker.learning import best_half_life, choose
from app.models.ranker.scorer import RankerScorer
from app.models.ranker.training_windows import is_timed, look_back
from app.models.ranker.weights import FEATURES, for_members, prior_weights
from app.numerics.arrays import DAY, Rows
from app.numerics.parallel import Progress, Runner, silent
from app.numerics.similarity_matrix import SimilarityMatrix, matrix_bytes

GROUP_SOLVED = 256  # columns of the groups' large walks


@dataclass(frozen=True)
class Ranker:
    fitted: FittedFeatures
    weights: dict[Audience, Weights]  # an audience is missing where trending validated better
    half_life: float  # of the trending list, in seconds
    groups: GroupMatrices = field(default_factory=GroupMatrices.empty)  # empty where no group has chosen

    @classmethod
    def unfitted(cls, candidates: Candidates) -> "Ranker":
        """Status, recent visits and metadata alone, with the prior weights."""
        weights = {
            audience: prior_weights(audience, bool(candidates.momentum.any())) for audience in AUDIENCES
        }
        return cls(FittedFeatures.empty(), weights | {"unseen_groups": for_members(weights["backers"])}, DAY)

    def bind(
        self, walk: SimilarityMatrix, candidates: Candidates, topics: TopicLifts | None = None
    ) -> RankerScorer:
        features = Features(self.fitted, candidates)
        groups = GroupScorer(GroupFeatures(features, walk, self.groups, topics), self.weights)
        return RankerScorer(features, walk, groups, self.weights)


def fit_ranker(
    dataset: Dataset, candidates: Candidates, damping: float, seed: int, *, progress: Progress = silent
) -> tuple[Ranker, dict[str, Any]]:
    """The ranker for backers, and its validation figures by audience."""
    ranker, validation = learn_ranker(dataset, candidates, damping, seed, progress=progress)
    return replace(ranker, fitted=fit_features(dataset, candidates)), validation


def learn_ranker(
    dataset: Dataset, candidates: Candidates, damping: float, seed: int, *, progress: Progress = silent
) -> tuple[Ranker, dict[str, Any]]:
    """The same with no tables yet. Groups have their weights before any learning."""
    examples = look_back(dataset, candidates, damping, np.random.default_rng(seed), progress)
    half_life, timed = (
        best_half_life([examples["first_visits"], examples["backers"]]),
        examples["backers"].timed,
    )
    chosen = {audience: choose(theirs, half_life) for audience, theirs in examples.items()}
    # An audience with too few cases follows the verdict on returning backers. With no times, a history has
    # no visits either, and a visitor's is read as a returning backer's.
    weights = {
        audience: theirs
        for audience, (theirs, figures) in chosen.items()
        if theirs is not None and (figures or chosen["backers"][0] is not None)
    }
    if "backers" in weights:
        weights["groups"], weights["unseen_groups"] = (
            prior_weights("groups", timed),
            for_members(weights["backers"]),
        )
        if not timed:
            weights["next_pledges"] = weights["backers"]
    ranker = Ranker(FittedFeatures.empty(), weights, half_life)
    return ranker, {audience: figures for audience, (_, figures) in chosen.items()}


def learn_groups(
    ranker: Ranker,
    dataset: Dataset,
    candidates: Candidates,
    damping: float,
    topics: TopicParams,
    seed: int,
    progress: Progress = silent,
) -> tuple[Ranker, dict[str, Any]]:
    """The ranker with weights learned from groups' choices, and the figures of both kinds of group."""
    validation: dict[str, Any] = {audience: {} for audience in GROUP_AUDIENCES}
    if not len(dataset.chosen.times):
        return ranker, validation
    timed, weights = is_timed(dataset), dict(ranker.weights)
    examples = {audience: Examples(audience, timed) for audience in GROUP_AUDIENCES}
    priors = {audience: prior_weights(audience, timed) for audience in GROUP_AUDIENCES}
    # Backers have far more cases than groups, so learning starts from what they showed.
    priors["unseen_groups"] |= weights.get("unseen_groups", {})
    examples["unseen_groups"].simpler[0] = in_order(FEATURES["unseen_groups"], priors["unseen_groups"])
    add_group_examples(examples, dataset, candidates, damping, topics, np.random.default_rng(seed), progress)
    for audience, theirs in examples.items():
        chosen, figures = choose(theirs, ranker.half_life)
        if not figures:
            continue
        validation[audience] = figures
        if chosen is None:
            weights.pop(audience, None)
        else:
            weights[audience] = priors[audience] if figures["chosen"] == "fixed" else chosen

    return replace(ranker, weights=weights), validation


def fit_group_matrices(
    dataset: Dataset, columns: Rows, damping: float, runner: Runner | None = None
) -> GroupMatrices:
    if not len(dataset.chosen.times):
        return GroupMatrices.empty()
    count = len(dataset.projects)

    def walk_over(edges: Edges) -> SimilarityMatrix:
        budget = matrix_bytes(count, len(edges.project_rows), GROUP_KEPT)
        return fit_walk(
            edges, count, columns, damping, runner=runner, max_bytes=budget, most_solved=GROUP_SOLVED
        )

    return GroupMatrices.of(dataset, columns, walk_over)
