"""The content-based method: cosine similarity of category, creator, place and the size of the goal."""

import numpy as np

from app.data.dataset import Projects
from app.data.history import History
from app.evaluation.baselines.aggregation import MemberAggregator
from app.evaluation.baselines.fit_context import FitContext
from app.models.audience import history_sums
from app.numerics.arrays import UNKNOWN, Floats, Rows


def features_of(projects: Projects) -> Rows:
    """Shape (4, projects): a code for each feature, or UNKNOWN. Goals share one within a power of two."""
    bands = np.where(np.isnan(projects.goal), UNKNOWN, np.log2(np.fmax(projects.goal, 1.0)))
    return np.array([projects.category, projects.creator, projects.location, bands.astype(np.int32)])


class Content(MemberAggregator):
    """A project scores its mean similarity to those in the history."""

    def __init__(self, context: FitContext) -> None:
        self._backed, self._candidates = context.past.backed, context.candidates.project_rows
        self._features = features_of(context.past.projects)
        self._scale = np.maximum((self._features != UNKNOWN).sum(axis=0), 1) ** -0.5

    def _similarity_sums(self, project_rows: Rows, other_rows: Rows | slice) -> Floats:
        sums = np.zeros_like(self._scale[other_rows])
        for codes in self._features:
            own, others = codes[project_rows] + 1, codes[other_rows] + 1
            profile = np.bincount(own, self._scale[project_rows], others.max(initial=0) + 1)
            profile[UNKNOWN + 1] = 0.0
            sums += profile[others]
        return np.asarray(sums * self._scale[other_rows], np.float32)

    def backer(self, history: History) -> Floats | None:
        rows = history.project_rows
        return self._similarity_sums(rows, self._candidates) / np.float32(len(rows)) if len(rows) else None

    def audience(self, index: int) -> Floats:
        affinity = self._similarity_sums(self._candidates[[index]], slice(None))
        return history_sums(self._backed, affinity, int(self._candidates[index]))
