"""PersonalRank on other graphs than the served one."""

import numpy as np

from app.models.arrays import Floats
from app.models.baselines.impersonal import Popularity
from app.models.baselines.lesson import Lesson
from app.models.baselines.members import ByMembers, as_one_backer
from app.models.dataset import Dataset, Edges
from app.models.parallel import Threads
from app.models.personalrank import PersonalRank
from app.models.scoring import Party, Taste
from app.models.walk import fit_walk

FILLER = np.float32(1e-30)  # times any count, it stays below every score of a walk


def _walk_on(edges: Edges, projects: int, lesson: Lesson) -> PersonalRank:
    board = lesson.board
    table = fit_walk(edges, projects, board.project_rows, lesson.params.damping, runner=Threads(1))
    return PersonalRank(table, board)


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


class PlaceWalk(ByMembers):
    """The walk may also pass through the place of a backer or of a project."""

    def __init__(self, lesson: Lesson) -> None:
        self._walk = _walk_on(*with_places(lesson.past), lesson)
        self._first_place = len(lesson.past.projects)

    def backer(self, taste: Taste) -> Floats | None:
        if taste.location >= 0:
            home = np.int32(self._first_place + taste.location)
            taste = taste._replace(project_rows=np.append(taste.project_rows, home))
        return self._walk.backer(taste)


class ChoiceWalk:
    """Plain PersonalRank with the stored groups in place of backers. Members play no part."""

    floor = 0.0

    def __init__(self, lesson: Lesson) -> None:
        self._walk = _walk_on(lesson.past.chosen, len(lesson.past.projects), lesson)

    def backer(self, taste: Taste) -> Floats | None:
        return self._walk.backer(taste)

    def group(self, party: Party) -> Floats | None:
        return self.backer(as_one_backer(party))


class FilledChoiceWalk(ChoiceWalk):
    """What the walk cannot reach follows in the order of popularity among groups."""

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self._popularity = Popularity(lesson)

    def group(self, party: Party) -> Floats:
        scores, rest = super().group(party), FILLER * self._popularity.group(party)
        return rest if scores is None else np.where(scores > 0, scores, rest)
