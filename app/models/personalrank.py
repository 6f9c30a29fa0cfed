"""PersonalRank (Wang and Chen, 2020): x[i] = (1-d) [i = u] + d sum over neighbours j of x[j] / degree(j)."""

import numpy as np

from app.models.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, kernel
from app.models.scoring import Board, Party, Reason, Taste
from app.models.tables import add_row
from app.models.walk import WalkTable

NAMED_PROJECTS = 3  # the most backed projects that one item's reasons name


@kernel()
def _fill(values: Floats, positions: Rows, damping: float, project_rows: Rows, scores: Floats) -> None:
    for position in range(len(scores)):
        scores[position] = 0.0
    for row in project_rows:
        if row < len(values):
            add_row(values, positions, row, damping / len(project_rows), scores)


@kernel()
def _fill_many(
    values: Floats, positions: Rows, damping: float, starts: Offsets, project_rows: Rows, out: Floats
) -> Mask:
    known = np.empty(len(starts) - 1, np.bool_)
    for backer in range(len(known)):
        history = project_rows[starts[backer] : starts[backer + 1]]
        _fill(values, positions, damping, history, out[backer])
        known[backer] = len(history) > 0 and history[0] < len(values)
    return known


def check_block(
    starts: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats, width: int
) -> None:
    """Kernels index unchecked, so the shapes given to a `many` are checked first."""
    if out.shape != (len(locations), width) or len(starts) != len(locations) + 1:
        raise ValueError("out needs a row for each history and location, and a column for each position")
    if starts[-1] > min(len(project_rows), len(times)):
        raise ValueError("starts point past the end of the histories")


def backed_reasons(project_rows: Rows, shares: Floats) -> list[Reason]:
    """The backed projects that add most to one score, given what each adds."""
    largest = np.argsort(-shares, kind="stable")[:NAMED_PROJECTS]
    return [Reason("backed", float(shares[at]), int(project_rows[at])) for at in largest if shares[at] > 0]


class PersonalRank:
    """The walk's table, bound to a board. A project that the walk cannot reach scores 0."""

    floor = 0.0

    def __init__(self, table: WalkTable, board: Board) -> None:
        self._table = table
        self._walk = table.values, table.positions, table.damping
        self._fitted_rows = len(table.values)
        self._count = len(board)

    def _walk_from(self, project_rows: Rows) -> Floats | None:
        if not len(project_rows) or project_rows[0] >= self._fitted_rows:
            return None
        scores = np.empty(self._count, np.float32)
        _fill(*self._walk, project_rows, scores)
        return scores

    def backer(self, taste: Taste) -> Floats | None:
        return self._walk_from(taste.project_rows)

    def many(self, starts: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write `backer`'s scores for histories in CSR form to `out`. False marks where it answers None."""
        check_block(starts, project_rows, times, locations, out, self._count)
        return _fill_many(*self._walk, starts, project_rows, out)

    def group(self, party: Party) -> Floats | None:
        """The mean or the least of the members' scores; with no known member, the group's own walk."""
        combine = np.minimum if party.aggregation == "least_misery" else np.add
        total, known = None, 0
        for member in party.members:
            if (scores := self.backer(member)) is not None:
                total = scores if total is None else combine(total, scores, out=total)
                known += 1
        if total is None:
            return self._walk_from(party.project_rows)
        return total if combine is np.minimum else total / np.float32(known)

    def backer_reasons(self, taste: Taste, positions: Rows) -> list[list[Reason]]:
        rows = taste.project_rows
        shares = self._table.entries(rows, positions) * np.float32(self._table.damping / max(len(rows), 1))
        return [backed_reasons(rows, column) for column in shares.T]

    def group_reasons(self, party: Party, positions: Rows) -> list[list[Reason]]:
        scores = self.group(party)
        weights = np.zeros(len(positions)) if scores is None else scores[positions]
        return [[Reason("group_taste", float(weight), UNKNOWN)] if weight > 0 else [] for weight in weights]
