"""Fitting the ranker, and the fitted ranker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.status import StatusParams
from app.models.personalrank.walk import fit_walk
from app.models.ranker.cooccurrence import table_bytes
from app.models.ranker.features import Features, FittedFeatures, fit_features
from app.models.ranker.learning import choose
from app.models.ranker.scorer import RankerScorer
from app.models.ranker.training_windows import TrainingWindow, is_timed, look_back
from app.models.ranker.weights import fixed_weights
from app.numerics.arrays import Doubles
from app.numerics.parallel import Progress, Runner, silent
from app.numerics.similarity_matrix import SimilarityMatrix


@dataclass(frozen=True)
class Ranker:
    fitted: FittedFeatures
    group_walk: SimilarityMatrix  # PersonalRank's table over the groups' choices
    backer_weights: Doubles | None  # None: trending validated better
    group_weights: Doubles | None

    @classmethod
    def unfitted(cls, candidates: Candidates) -> "Ranker":
        """Status and metadata alone, with the fixed weights."""
        timed = bool(candidates.momentum.any())
        return cls(
            FittedFeatures.empty(),
            SimilarityMatrix.zeros(),
            fixed_weights(timed, False),
            fixed_weights(timed, True),
        )

    def bind(self, walk: SimilarityMatrix, candidates: Candidates) -> RankerScorer:
        features = Features(self.fitted, walk, self.group_walk, candidates)
        return RankerScorer(features, self.backer_weights, self.group_weights)


def fit_ranker(
    dataset: Dataset,
    candidates: Candidates,
    damping: float,
    status: StatusParams,
    seed: int,
    *,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> tuple[Ranker, dict[str, Any]]:
    """The ranker, and its validation figures for backers and for groups."""
    progress("ranker: validation", 0.0)
    random, timed = np.random.default_rng(seed), is_timed(dataset)
    of_backers: list[TrainingWindow] = []
    of_groups: list[TrainingWindow] = []
    for done, backers, groups in look_back(dataset, candidates, damping, status, random):
        of_backers += [backers] if backers else []
        of_groups += [groups] if groups else []
        progress("ranker: validation", done)
    backer_weights, backer_figures = choose(of_backers, timed, False, random)
    group_weights, group_figures = choose(of_groups, timed, True, random)
    if backer_weights is None and not group_figures:
        group_weights = None  # the backers' verdict is the only one there is

    group_walk, count = SimilarityMatrix.zeros(), len(dataset.projects)
    if len(dataset.chosen.times):
        walk = fit_walk(
            dataset.chosen,
            count,
            candidates.project_rows,
            damping,
            runner=runner,
            max_bytes=table_bytes(count),
        )
        group_walk = SimilarityMatrix(walk.values, walk.indices, walk.width)
    ranker = Ranker(fit_features(dataset, candidates), group_walk, backer_weights, group_weights)
    return ranker, {"backers": backer_figures, "groups": group_figures}
