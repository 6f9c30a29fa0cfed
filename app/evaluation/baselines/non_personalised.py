"""Non-personalised baselines: popularity, trending and random."""

import numpy as np

from app.data.history import GroupQuery, History
from app.evaluation.baselines.fit_context import FitContext
from app.numerics.arrays import DAY, Doubles, Floats, Rows

HOUR = DAY / 24


class Popularity:
    """Projects by their number of backers, and backers by their number of projects.

    A group with choices of its own gets what most groups chose, which backers' pledges would outnumber.
    """

    floor = 0.0

    def __init__(self, context: FitContext) -> None:
        self._past, self._candidates = context.past, context.candidates

    def backer(self, history: History) -> Floats:
        return self._candidates.backers.astype(np.float32)

    def group(self, query: GroupQuery) -> Floats:
        if not len(query.project_rows):
            return self._candidates.backers.astype(np.float32)
        choosers = np.bincount(self._past.chosen.project_rows, minlength=len(self._past.projects))
        return choosers[self._candidates.project_rows].astype(np.float32)

    def audience(self, index: int) -> Floats:
        return np.diff(self._past.backed.indptr).astype(np.float32)


def decayed(context: FitContext, half_life_hours: float) -> Doubles:
    """The weight of each backer's latest pledge to each of their projects; 0 if it has no time."""
    ages = np.maximum(context.candidates.now - context.past.backed.times, 0.0)
    return np.asarray(np.nan_to_num(np.exp2(-ages / (half_life_hours * HOUR))))


def _activity(context: FitContext, half_life_hours: float) -> Floats:
    backed = context.past.backed
    return np.bincount(backed.owner_rows(), decayed(context, half_life_hours), len(backed)).astype(np.float32)


class TunedTrending:
    """The served trending list at any of its half-lives. Its audience is the most active backers lately."""

    floor = 0.0

    def __init__(self, context: FitContext, half_life_hours: float = 24) -> None:
        self._context, self._hours = context, half_life_hours

    def backer(self, query: History | GroupQuery) -> Floats:
        return np.asarray(self._context.candidates.psi_for([self._hours * HOUR])[0], np.float32)

    group = backer

    def audience(self, index: int) -> Floats:
        return self._context.cached(_activity, half_life_hours=self._hours).copy()


class RandomScorer:
    """A seeded shuffle for each query: what a method scores when it knows nothing."""

    floor = -np.inf

    def __init__(self, context: FitContext) -> None:
        self._seed = context.params.seed, abs(int(context.candidates.now))
        self._projects, self._backers = len(context.candidates), context.past.backer_count

    def _draw(self, count: int, backer_rows: list[int], project_rows: Rows) -> Floats:
        seed = [*self._seed, count, *(row + 1 for row in backer_rows), int(project_rows.sum())]
        return np.random.default_rng(seed).random(count, np.float32)

    def backer(self, history: History) -> Floats:
        return self._draw(self._projects, [history.backer_row], history.project_rows)

    def group(self, query: GroupQuery) -> Floats:
        return self._draw(self._projects, sorted(one.backer_row for one in query.members), query.project_rows)

    def audience(self, index: int) -> Floats:
        return self._draw(self._backers, [], np.array([index], np.int32))
