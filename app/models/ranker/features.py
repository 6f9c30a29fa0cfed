"""What the ranker learns from a dataset, and the same bound to a board."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Edges
from app.data.history import Histories, History
from app.models.priors import Priors, fit_priors
from app.models.ranker import kernels
from app.models.ranker.campaign_features import (
    ABSENCES,
    CampaignStats,
    campaign_features,
    fit_campaign_stats,
    log_share,
    padded,
    unseen_shares,
)
from app.models.ranker.cooccurrence import Cooccurrence, fit_cooccurrence, member_edges
from app.models.ranker.weights import TASTE
from app.numerics.arrays import Doubles, Floats, Mask, Rows, inverse_index
from app.numerics.similarity_matrix import SimilarityMatrix

PSEUDO_STEPS, PSEUDO_CIRCLE_STEPS = 1.0, 0.1  # added to both sides of a lift, so that chance is not taste
COLD_GAIN, COLD_BACKERS = 2.0, 5.0  # metadata counts this much more where walks have few backers to go on
UNSOLVED = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class FittedFeatures:
    """All that the signals need, apart from the walks."""

    stats: CampaignStats
    priors: Priors
    steps: Cooccurrence
    group_cooccurrence: Cooccurrence  # the same over the choices that members of several groups took part in
    chosen: Doubles  # (fitted positions,) how many groups chose each

    @classmethod
    def empty(cls) -> "FittedFeatures":
        table, nothing = SimilarityMatrix.zeros(), np.zeros(0)
        steps = Cooccurrence(table.values, table.indices, 0, nothing)
        even = Priors(np.full(1, 0.5, np.float32))
        return cls(CampaignStats(None, *[nothing] * 5), even, steps, steps, nothing)


def fit_features(dataset: Dataset, candidates: Candidates) -> FittedFeatures:
    count, rows, group_cooccurrence = len(dataset.projects), candidates.project_rows, member_edges(dataset)
    return FittedFeatures(
        fit_campaign_stats(dataset, candidates),
        fit_priors(dataset),
        fit_cooccurrence(dataset.backed, count, rows, candidates.now),
        fit_cooccurrence(group_cooccurrence, count, rows, candidates.now)
        if len(group_cooccurrence.times)
        else FittedFeatures.empty().group_cooccurrence,
        np.bincount(dataset.chosen.project_rows, minlength=count)[rows].astype(np.float64),
    )


def pack(histories: Sequence[History]) -> tuple[Edges, Rows]:
    """The histories, of which there is at least one, and the locations."""
    packed = Histories.of(histories)
    return Edges(packed.indptr, packed.project_rows, packed.times), packed.locations


def blend_of(start: Floats, weights: Doubles) -> Floats:
    """What `score_many` takes: scores to start from, then the weights of `TASTE`, the missing ones 0."""
    blend = np.zeros(len(start) + len(TASTE), np.float32)
    blend[: len(start)], blend[len(start) : len(start) + len(weights)] = start, weights
    return blend


def score_histories(
    bound: kernels.Bound, blend: Floats, histories: Edges, locations: Rows, solved: Floats = UNSOLVED
) -> tuple[Floats, Mask]:
    out = np.empty((len(locations), len(blend) - len(TASTE)), np.float32)
    parts = histories.indptr, histories.project_rows, histories.times
    return out, kernels.score_many(bound, blend, *parts, locations, solved, out)


def each_feature(
    bound: kernels.Bound, width: int, count: int, histories: Edges, locations: Rows, solved: Floats = UNSOLVED
) -> tuple[Floats, Mask]:
    """The first `count` signals of `TASTE`, shape (signals, histories, positions), and who had any."""
    nothing = np.zeros(width, np.float32)
    features, known = np.empty((count, len(locations), width), np.float32), np.zeros(len(locations), bool)
    for feature, weights in zip(features, np.eye(count), strict=True):
        walked = solved if weights[0] else UNSOLVED
        feature[:], spoke = score_histories(bound, blend_of(nothing, weights), histories, locations, walked)
        known |= spoke
    return features, known


class Features:
    """Evidence and walks over the positions of one board."""

    def __init__(
        self,
        fitted: FittedFeatures,
        walk: SimilarityMatrix,
        group_walk: SimilarityMatrix,
        candidates: Candidates,
    ) -> None:
        self.candidates, self.walk, self.steps = candidates, walk, fitted.steps
        self._fitted, self._group_walk = fitted, group_walk
        self.status = campaign_features(fitted.stats, candidates)

        projects, rows = candidates.projects, candidates.project_rows
        backers = padded(fitted.stats.backers, candidates)
        columns = np.zeros((kernels.UNSEEN_SHARES + len(ABSENCES), len(candidates)), np.float32)
        columns[kernels.COLD] = 1.0 + COLD_GAIN * COLD_BACKERS / (COLD_BACKERS + backers)
        columns[kernels.LOCAL] = fitted.priors.local_share_of(projects.category[rows])
        columns[kernels.UNSEEN_SHARES :] = unseen_shares(fitted.stats, candidates)

        codes = projects.category, projects.creator, projects.location
        placed = np.array([column[rows] for column in codes])
        code_index = np.empty((kernels.KINDS, len(candidates)), np.int32)
        firsts = np.zeros((kernels.KINDS, placed.max(initial=0) + 2), np.int32)
        mass = backers + backers.sum() / max(len(candidates), 1) + 1.0
        for kind in range(kernels.KINDS):
            kernels.index_codes(
                placed[kind], mass, code_index[kind], firsts[kind], columns[kernels.CODE_SHARES + kind]
            )
        self._columns, self._places = (
            columns,
            (code_index, firsts, *codes, inverse_index(len(projects), rows)),
        )
        self.of_backers = self._over(walk, fitted.steps, backers, PSEUDO_STEPS)

    def _over(
        self, walk: SimilarityMatrix, steps: Cooccurrence, counts: Doubles, pseudo: float
    ) -> kernels.Bound:
        columns = self._columns.copy()
        for row, totals in (
            (kernels.WALK_SHARE, counts),
            (kernels.STEP_SHARE, padded(steps.sums, self.candidates)),
        ):
            columns[row] = totals / max(totals.sum(), 1e-30)
        tables = walk.values, walk.indices, steps.values, steps.indices
        return (*tables, columns, *self._places, pseudo, float(self.candidates.now))

    @cached_property
    def of_groups(self) -> kernels.Bound:
        chosen = padded(self._fitted.chosen, self.candidates)
        return self._over(self._group_walk, self._fitted.group_cooccurrence, chosen, PSEUDO_CIRCLE_STEPS)

    @cached_property
    def chosen(self) -> Floats:
        return log_share(padded(self._fitted.chosen, self.candidates)).astype(np.float32)
