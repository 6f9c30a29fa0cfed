"""Fitting the ranker, and the fitted ranker."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.models.personalrank.walk import fit_walk
from app.models.ranker.cooccurrence import matrix_bytes
from app.models.ranker.feature import AUDIENCES, Audience, Weights
from app.models.ranker.fitted import Features, FittedFeatures, fit_features
from app.models.ranker.group_examples import group_examples
from app.models.ranker.learning import best_half_life, choose
from app.models.ranker.scorer import RankerScorer
from app.models.ranker.training_windows import look_back
from app.models.ranker.weights import prior_weights
from app.numerics.arrays import DAY
from app.numerics.parallel import Progress, Runner, silent
from app.numerics.similarity_matrix import SimilarityMatrix


@dataclass(frozen=True)
class Ranker:
    fitted: FittedFeatures
    group_walk: SimilarityMatrix  # PersonalRank's over the groups' choices
    weights: dict[Audience, Weights]  # an audience is missing where trending validated better
    half_life: float  # of the trending list, in seconds

    @classmethod
    def unfitted(cls, candidates: Candidates) -> "Ranker":
        """Status, recent visits and metadata alone, with the prior weights."""
        weights = {
            audience: prior_weights(audience, bool(candidates.momentum.any())) for audience in AUDIENCES
        }
        return cls(FittedFeatures.empty(), SimilarityMatrix.zeros(), weights, DAY)

    def bind(self, walk: SimilarityMatrix, candidates: Candidates) -> RankerScorer:
        return RankerScorer(Features(self.fitted, candidates), walk, self.group_walk, self.weights)


def fit_ranker(
    dataset: Dataset,
    candidates: Candidates,
    damping: float,
    seed: int,
    *,
    runner: Runner | None = None,
    progress: Progress = silent,
) -> tuple[Ranker, dict[str, Any]]:
    """The ranker, and its validation figures by audience."""
    random = np.random.default_rng(seed)
    examples = look_back(dataset, candidates, damping, random, progress)
    examples |= group_examples(dataset, candidates, damping, examples["backers"].timed, random)
    half_life = best_half_life([examples["first_visits"], examples["backers"]])
    chosen = {audience: choose(theirs, half_life) for audience, theirs in examples.items()}
    # An audience with too few cases follows the verdict on returning backers. With no times, a history has
    # no visits either, and a visitor's is read as a returning backer's.
    weights = {
        audience: theirs
        for audience, (theirs, figures) in chosen.items()
        if theirs is not None and (figures or chosen["backers"][0] is not None)
    }
    if not examples["backers"].timed and "backers" in weights:
        weights["next_pledges"] = weights["backers"]

    group_walk, count = SimilarityMatrix.zeros(), len(dataset.projects)
    if len(dataset.chosen.times):
        walk = fit_walk(
            dataset.chosen,
            count,
            candidates.project_rows,
            damping,
            runner=runner,
            max_bytes=matrix_bytes(count),
        )
        group_walk = SimilarityMatrix(walk.values, walk.indices, walk.width)
    ranker = Ranker(fit_features(dataset, candidates), group_walk, weights, half_life)
    return ranker, {audience: figures for audience, (_, figures) in chosen.items()}
