"""Non-personalised baselines: popularity and random."""

import numpy as np

from app.data.history import GroupQuery, History
from app.evaluation.baselines.fit_context import FitContext
from app.numerics.arrays import Floats, Rows


class Popularity:
    """Projects by their number of backers, and backers by their number of projects.

    A group with choices of its own gets what most groups chose, which backers' pledges would outnumber.
    """

    floor = 0.0

    def __init__(self, context: FitContext) -> None:
        self._projects = context.candidates.backers.astype(np.float32)
        self._backers = np.diff(context.past.backed.indptr).astype(np.float32)
        choosers = np.bincount(context.past.chosen.project_rows, minlength=len(context.past.projects))
        self._choosers = choosers[context.candidates.project_rows].astype(np.float32)

    def backer(self, history: History) -> Floats:
        return self._projects.copy()

    def group(self, query: GroupQuery) -> Floats:
        return (self._choosers if len(query.project_rows) else self._projects).copy()

    def audience(self, index: int) -> Floats:
        return self._backers.copy()


class RandomScorer:
    """A seeded shuffle for each query: what a method scores when it knows nothing."""

    floor = -np.inf

    def __init__(self, context: FitContext) -> None:
        self._seed = context.params.seed
        self._projects, self._backers = len(context.candidates), context.past.backer_count

    def _draw(self, count: int, backer_rows: list[int], project_rows: Rows) -> Floats:
        seed = [self._seed, count, *(row + 1 for row in backer_rows), int(project_rows.sum())]
        return np.random.default_rng(seed).random(count, np.float32)

    def backer(self, history: History) -> Floats:
        return self._draw(self._projects, [history.backer_row], history.project_rows)

    def group(self, query: GroupQuery) -> Floats:
        return self._draw(self._projects, sorted(one.backer_row for one in query.members), query.project_rows)

    def audience(self, index: int) -> Floats:
        return self._draw(self._backers, [], np.array([index], np.int32))
