"""What the features need from a fit, and the same bound to the current candidates."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.data.candidates import Candidates
from app.data.dataset import Dataset
from app.data.history import History
from app.models.priors import Priors, fit_priors
from app.models.ranker import activity
from app.models.ranker import history_features as layout
from app.models.ranker.browsing_features import session_edges
from app.models.ranker.campaign_features import (
    COLD_BACKERS,
    Campaigns,
    CampaignStats,
    campaign_features,
    fit_campaign_stats,
    log_share,
    padded,
)
from app.models.ranker.cooccurrence import Cooccurrence, fit_cooccurrence, member_edges
from app.models.ranker.history_features import ABSENCES, Inputs, add_history_features
from app.models.ranker.metadata import index_codes
from app.models.ranker.neighbours import neighbourhood_of
from app.models.text.model import TextModel, fit_text
from app.numerics.arrays import Doubles, Floats, Rows
from app.numerics.similarity_matrix import SimilarityMatrix

PSEUDO_COUNT, GROUP_PSEUDO_COUNT = 1.0, 0.1  # added to both sides of a lift, so that chance is no evidence
VIEW_PSEUDO_COUNT = 0.1
COLD_GAIN = 2.0  # metadata counts this much more where walks have few backers to go on


@dataclass(frozen=True)
class FittedFeatures:
    """All but the walks."""

    stats: CampaignStats
    priors: Priors
    cooccurrence: Cooccurrence
    group_cooccurrence: Cooccurrence  # over the choices that members of several groups took part in
    chosen: Doubles  # (fitted candidates,) how many groups chose each
    text: TextModel = field(default_factory=TextModel)
    view_cooccurrence: Cooccurrence | None = None  # over sessions, where there are interactions

    @classmethod
    def empty(cls) -> "FittedFeatures":
        zeros, nothing = SimilarityMatrix.zeros(), np.zeros(0)
        matrix = Cooccurrence(zeros.values, zeros.indices, 0, nothing)
        even = Priors(np.full(1, 0.5, np.float32))
        return cls(CampaignStats(None, nothing, nothing, nothing), even, matrix, matrix, nothing)


def fit_features(dataset: Dataset, candidates: Candidates) -> FittedFeatures:
    count, rows, members = len(dataset.projects), candidates.project_rows, member_edges(dataset)
    no_groups = FittedFeatures.empty().group_cooccurrence
    return FittedFeatures(
        fit_campaign_stats(dataset, candidates),
        fit_priors(dataset),
        fit_cooccurrence(dataset.backed, count, rows),
        fit_cooccurrence(members, count, rows) if len(members.times) else no_groups,
        np.bincount(dataset.chosen.project_rows, minlength=count)[rows].astype(np.float64),
        fit_text(dataset, rows),
        dataset.interactions and fit_cooccurrence(session_edges(dataset.interactions), count, rows),
    )


class Metadata:
    """The candidates by category, creator, place and text. A change of status leaves it as it is."""

    def __init__(self, fitted: FittedFeatures, candidates: Candidates) -> None:
        projects, rows, count = candidates.projects, candidates.project_rows, len(candidates)
        backers = padded(fitted.stats.backers, candidates)
        self.columns = columns = np.zeros((layout.UNSEEN_SHARES + len(ABSENCES), count), np.float32)
        columns[layout.WALK_SHARE] = _shares(backers)
        columns[layout.COOCCURRENCE_SHARE] = _shares(padded(fitted.cooccurrence.sums, candidates))
        columns[layout.COLDNESS] = COLD_BACKERS / (COLD_BACKERS + backers)
        columns[layout.COLD_GAIN] = 1.0 + COLD_GAIN * COLD_BACKERS / (COLD_BACKERS + backers)
        columns[layout.LOCAL_SHARE] = fitted.priors.local_share_of(projects.category[rows])

        codes = projects.category, projects.creator, projects.location
        theirs = np.array([column[rows] for column in codes])
        orders = np.empty((layout.CODE_KINDS, count), np.int32)
        firsts = np.zeros((layout.CODE_KINDS, theirs.max(initial=0) + 2), np.int32)
        mass = backers + backers.sum() / max(count, 1) + 1.0
        for kind in range(layout.CODE_KINDS):
            index_codes(theirs[kind], mass, orders[kind], firsts[kind], columns[layout.CODE_SHARES + kind])
        texts, no_slots = candidates.texts or fitted.text.index, np.empty(0, np.int32)
        self.arrays = orders, firsts, no_slots, texts, *codes, candidates.index_of


def _shares(totals: Doubles) -> Doubles:
    return np.asarray(totals / max(totals.sum(), 1e-30))


def _unseen_shares(campaigns: Campaigns) -> Doubles:
    """The part of each campaign's support that came during each of `ABSENCES`."""
    candidates, ages = campaigns.candidates, campaigns.ages
    recent = (candidates.momentum + 0.5) / (candidates.weighted_backers + 1.0)
    shares = np.vstack((np.zeros(len(ages)), recent, ABSENCES[-1] / np.maximum(ages, 1.0)))
    return np.where(ages < ABSENCES[:, None], 1.0, np.minimum(shares, 1.0))


class Features:
    """The features of one state of the candidates."""

    def __init__(
        self, fitted: FittedFeatures, candidates: Candidates, metadata: Metadata | None = None
    ) -> None:
        self.fitted, self.candidates = fitted, candidates
        self._metadata, self._campaigns = (
            metadata or Metadata(fitted, candidates),
            Campaigns(fitted.stats, candidates),
        )
        self.of_campaigns = campaign_features(self._campaigns)

    @cached_property
    def _columns(self) -> Floats:
        columns, pledges = self._metadata.columns.copy(), self._campaigns.activity[activity.RETURNING - 1]
        columns[layout.VOTE_SHARE] = _shares(pledges + 0.3 * self.candidates.is_open)
        columns[layout.UNSEEN_SHARES :] = _unseen_shares(self._campaigns)
        return columns

    def _inputs(self, walk: SimilarityMatrix, matrix: Cooccurrence, pseudo: float, columns: Floats) -> Inputs:
        matrices = walk.values, walk.indices, matrix.values, matrix.indices
        neighbourhood = neighbourhood_of(self.candidates.visits)
        return *matrices, pseudo, columns, *self._metadata.arrays, neighbourhood, float(self.candidates.now)

    def over_backers(self, walk: SimilarityMatrix) -> Inputs:
        """For `add_history_features`, on the graph of backers and projects."""
        return self._inputs(walk, self.fitted.cooccurrence, PSEUDO_COUNT, self._columns)

    def over_viewers(self, walk: SimilarityMatrix) -> Inputs:
        """The same with what was opened together in place of what was backed together."""
        if (matrix := self.fitted.view_cooccurrence) is None:
            return self.over_backers(walk)
        columns = self._columns.copy()
        columns[layout.COOCCURRENCE_SHARE] = _shares(padded(matrix.sums, self.candidates))
        return self._inputs(walk, matrix, VIEW_PSEUDO_COUNT, columns)

    def over_groups(self, walk: SimilarityMatrix) -> Inputs:
        """The same on the graph of groups and their choices."""
        columns, matrix = self._columns.copy(), self.fitted.group_cooccurrence
        columns[layout.WALK_SHARE] = _shares(padded(self.fitted.chosen, self.candidates))
        columns[layout.COOCCURRENCE_SHARE] = _shares(padded(matrix.sums, self.candidates))
        return self._inputs(walk, matrix, GROUP_PSEUDO_COUNT, columns)

    @cached_property
    def chosen(self) -> Floats:
        return log_share(padded(self.fitted.chosen, self.candidates)).astype(np.float32)


def history_features(
    inputs: Inputs, history: History, weights: Floats | None = None, walk_rows: Rows | None = None
) -> tuple[Floats, bool]:
    """Each feature, shape (features, candidates), times any weights; and whether any was personal."""
    _, rows, times, home, _ = history
    out = np.zeros((layout.COUNT, inputs[5].shape[1]), np.float32)
    weights = np.ones(layout.COUNT, np.float32) if weights is None else weights
    scratch = np.zeros(out.shape[1], np.int32)
    known = add_history_features(
        inputs, weights, rows, times, home, rows if walk_rows is None else walk_rows, out, scratch
    )
    return out, bool(known)
