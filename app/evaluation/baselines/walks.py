"""PersonalRank on other graphs than the served one."""

import numpy as np

from app.data.dataset import Dataset, Edges
from app.data.history import GroupQuery, History
from app.evaluation.baselines.aggregation import MemberAggregator, as_one_backer
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.baselines.non_personalised import Popularity
from app.models.personalrank.scorer import PersonalRank
from app.models.personalrank.walk import fit_walk
from app.numerics.arrays import Floats
from app.numerics.parallel import Threads

FILLER = np.float32(1e-30)  # times any count, it stays below every score of a walk


def _walk_on(edges: Edges, projects: int, context: FitContext) -> PersonalRank:
    candidates = context.candidates
    matrix = fit_walk(edges, projects, candidates.project_rows, context.params.damping, runner=Threads(1))
    return PersonalRank(matrix, candidates)


def with_places(dataset: Dataset) -> tuple[Edges, int]:
    """The backers' graph with places in it, and its number of project rows.

    To keep the graph bipartite, a place is two linked nodes: an extra project that its residents back,
    and an extra backer of the projects that are there.
    """
    backed, homes, sites = dataset.backed, dataset.backer_location, dataset.projects.location
    backers, projects = dataset.backer_count, len(dataset.projects)
    places = np.arange(max(homes.max(initial=-1), sites.max(initial=-1)) + 1)
    residents, placed = np.flatnonzero(homes >= 0), np.flatnonzero(sites >= 0)
    owners = (backed.owner_rows(), residents, backers + sites[placed], backers + places)
    targets = (backed.project_rows, projects + homes[residents], placed, projects + places)
    owner_rows, project_rows = (np.concatenate(part).astype(np.int32) for part in (owners, targets))
    edges = Edges.of(owner_rows, project_rows, np.full(len(owner_rows), np.nan), backers + len(places))
    return edges, projects + len(places)


class PlaceWalk(MemberAggregator):
    """The walk may also pass through the place of a backer or of a project."""

    def __init__(self, context: FitContext) -> None:
        self._walk = _walk_on(*with_places(context.past), context)
        self._first_place = len(context.past.projects)

    def backer(self, history: History) -> Floats | None:
        if history.location >= 0:
            home = np.int32(self._first_place + history.location)
            history = history._replace(project_rows=np.append(history.project_rows, home))
        return self._walk.backer(history)


class ChoiceWalk:
    """Plain PersonalRank with the stored groups in place of backers. Members play no part."""

    floor = 0.0

    def __init__(self, context: FitContext) -> None:
        self._walk = _walk_on(context.past.chosen, len(context.past.projects), context)

    def backer(self, history: History) -> Floats | None:
        return self._walk.backer(history)

    def group(self, query: GroupQuery) -> Floats | None:
        return self.backer(as_one_backer(query))


class FilledChoiceWalk(ChoiceWalk):
    """What the walk cannot reach follows in the order of popularity among groups."""

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self._popularity = Popularity(context)

    def group(self, query: GroupQuery) -> Floats:
        scores, rest = super().group(query), FILLER * self._popularity.group(query)
        return rest if scores is None else np.where(scores > 0, scores, rest)
