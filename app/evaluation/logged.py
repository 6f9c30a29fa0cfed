"""The lists that the platform itself showed, as one more method."""

from dataclasses import dataclass

import numpy as np

from app.data.candidates import Candidates
from app.data.vocabulary import Names
from app.evaluation.baselines.methods import Task
from app.importer.logged_lists import LoggedRows
from app.numerics.arrays import Doubles, Floats, Rows

LOGGED_TASKS: tuple[Task, ...] = ("first-visits", "backers")
MAX_AGE = 3_600.0  # an older list belongs to another visit


@dataclass(frozen=True)
class LoggedLists:
    """One entry for each listed project, by backer and then by time. A list is one backer's at one time."""

    backer_rows: Rows
    times: Doubles
    project_rows: Rows  # UNKNOWN: not in the data
    ranks: Doubles

    @classmethod
    def of(cls, rows: LoggedRows, names: Names) -> "LoggedLists":
        backer_rows = np.array([names.backers.row(one) for one in rows.backer_ids], np.int32)
        project_rows = np.array([names.projects.row(one) for one in rows.project_ids], np.int32)
        times, ranks = np.array(rows.times, float) / 1e6, np.array(rows.ranks, float)
        order = np.lexsort((times, backer_rows))
        return cls(backer_rows[order], times[order], project_rows[order], ranks[order])

    def scores(self, backer_row: int, candidates: Candidates) -> Floats | None:
        """From the backer's latest list, if it is recent; a project that is not on it scores -inf."""
        first, last = np.searchsorted(self.backer_rows, np.array([backer_row, backer_row + 1], np.int32))
        times = self.times[first:last]
        stop = int(np.searchsorted(times, candidates.now, "right"))
        if not stop or times[stop - 1] < candidates.now - MAX_AGE:
            return None
        entries = slice(first + np.searchsorted(times, times[stop - 1]), first + stop)
        rows, ranks = self.project_rows[entries], self.ranks[entries]
        listed = (rows >= 0) & (candidates.index_of[rows] >= 0)
        scores = np.full(len(candidates), -np.inf, np.float32)
        np.maximum.at(scores, candidates.index_of[rows[listed]], -ranks[listed])
        return scores
