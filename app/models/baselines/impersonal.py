"""Methods that ignore taste: popularity, and chance."""

import numpy as np

from app.models.arrays import Floats, Rows
from app.models.baselines.lesson import Lesson
from app.models.scoring import Party, Taste


class Popularity:
    """Projects by their number of backers, and backers by their number of projects.

    A group with choices of its own gets what most groups chose, which their members' pledges would drown.
    """

    floor = 0.0

    def __init__(self, lesson: Lesson) -> None:
        self._projects = lesson.board.backers.astype(np.float32)
        self._backers = np.diff(lesson.past.backed.starts).astype(np.float32)
        choosers = np.bincount(lesson.past.chosen.project_rows, minlength=len(lesson.past.projects))
        self._choosers = choosers[lesson.board.project_rows].astype(np.float32)

    def backer(self, taste: Taste) -> Floats:
        return self._projects.copy()

    def group(self, party: Party) -> Floats:
        return (self._choosers if len(party.project_rows) else self._projects).copy()

    def audience(self, position: int) -> Floats:
        return self._backers.copy()


class Chance:
    """A seeded shuffle for each caller: what a method scores when it knows nothing."""

    floor = -np.inf

    def __init__(self, lesson: Lesson) -> None:
        self._seed = lesson.params.seed
        self._positions, self._backers = len(lesson.board), lesson.past.backer_count

    def _draw(self, count: int, backer_rows: list[int], project_rows: Rows) -> Floats:
        caller = [self._seed, count, *(row + 1 for row in backer_rows), int(project_rows.sum())]
        return np.random.default_rng(caller).random(count, np.float32)

    def backer(self, taste: Taste) -> Floats:
        return self._draw(self._positions, [taste.backer_row], taste.project_rows)

    def group(self, party: Party) -> Floats:
        return self._draw(
            self._positions, sorted(one.backer_row for one in party.members), party.project_rows
        )

    def audience(self, position: int) -> Floats:
        return self._draw(self._backers, [], np.array([position], np.int32))
