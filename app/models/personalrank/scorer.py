"""PersonalRank (Wang and Chen, 2020): x[i] = (1-d) [i = u] + d sum over neighbours j of x[j] / degree(j)."""

import numpy as np

from app.data.candidates import Candidates
from app.data.history import GroupQuery, Histories, History
from app.models.own_projects import TOTAL, Sizes, add_member, cap_at_neutral, hold_ranks, take_mean
from app.models.personalrank.walk import WalkMatrix
from app.models.scorer import Reason
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows, kernel
from app.numerics.similarity_matrix import add_row, add_row_to_others

MAX_BACKED_REASONS = 3  # for one item


@kernel()
def _score(values: Floats, indices: Rows, damping: float, project_rows: Rows, scores: Floats) -> None:
    for index in range(len(scores)):
        scores[index] = 0.0
    for row in project_rows:
        if row < len(values):
            add_row(values, indices, row, damping / len(project_rows), scores)


@kernel()
def _score_many(
    values: Floats, indices: Rows, damping: float, indptr: Offsets, project_rows: Rows, out: Floats
) -> Mask:
    known = np.empty(len(indptr) - 1, np.bool_)
    for backer in range(len(known)):
        history = project_rows[indptr[backer] : indptr[backer + 1]]
        _score(values, indices, damping, history, out[backer])
        known[backer] = len(history) > 0 and history[0] < len(values)
    return known


@kernel()
def _score_group(
    values: Floats,
    indices: Rows,
    damping: float,
    indptr: Offsets,
    project_rows: Rows,
    sizes: Sizes,
    least: bool,
    sums: Floats,
) -> int:
    """Leave the group's scores in `sums[TOTAL]`, and return how many members the matrix knows."""
    scores, backed, known = np.empty(sums.shape[1], np.float32), np.zeros(sums.shape[1], np.bool_), 0
    for member in range(len(indptr) - 1):
        history, lone = project_rows[indptr[member] : indptr[member + 1]], UNKNOWN
        if not len(history) or history[0] >= len(values):
            continue
        for index in range(len(scores)):
            scores[index] = 0.0
        for row in history:
            if row < len(values):
                weight = damping / len(history)
                add_row_to_others(values, indices, row, weight, scores, sizes.index_of[row])
        if (len(history) == 1 or history[1] >= len(values)) and sizes.index_of[history[0]] >= 0:
            lone = sizes.index_of[history[0]]
            scores[lone] = np.inf  # the member has no other pledge to score it by, so it is neutral
        cap_at_neutral(scores, history, sizes, backed)
        add_member(sums, scores, lone, least, known == 0)
        known += 1
    if not least:
        take_mean(sums, known)
    return known


def check_block(
    indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats, width: int
) -> None:
    """Kernels index unchecked, so the shapes given to a `many` are checked first."""
    if out.shape != (len(locations), width) or len(indptr) != len(locations) + 1:
        raise ValueError("out needs a row for each history and location, and a column for each candidate")
    if indptr[-1] > min(len(project_rows), len(times)):
        raise ValueError("indptr points past the end of the histories")


def backed_reasons(project_rows: Rows, shares: Floats) -> list[Reason]:
    """The backed projects that add most to one score, given what each adds."""
    largest = np.argsort(-shares, kind="stable")[:MAX_BACKED_REASONS]
    return [Reason("backed", float(shares[at]), int(project_rows[at])) for at in largest if shares[at] > 0]


class PersonalRank:
    """The walk's similarity matrix, bound to the current candidates. An unreachable project scores 0."""

    floor = 0.0

    def __init__(self, matrix: WalkMatrix, candidates: Candidates) -> None:
        self._matrix = matrix
        self._walk = matrix.values, matrix.indices, matrix.damping
        self._candidates, self._count, self._sizes = candidates, len(candidates), Sizes.of(candidates)

    def _walk_from(self, project_rows: Rows) -> Floats | None:
        if not len(project_rows) or project_rows[0] >= len(self._matrix.values):
            return None
        scores = np.empty(self._count, np.float32)
        _score(*self._walk, project_rows, scores)
        return scores

    def backer(self, history: History) -> Floats | None:
        return self._walk_from(history.project_rows)

    def many(self, indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write `backer`'s scores for CSR histories to `out`. The mask is False where it gives None."""
        check_block(indptr, project_rows, times, locations, out, self._count)
        return _score_many(*self._walk, indptr, project_rows, out)

    def group(self, query: GroupQuery) -> Floats | None:
        return hold_ranks(self._group, query, self._candidates, self._sizes)

    def _group(self, query: GroupQuery) -> Floats | None:
        """The mean or the least of the members' scores; with no known member, the group's own walk."""
        if query.members:
            members, sums = Histories.of(query.members), np.zeros((3, self._count), np.float32)
            least = query.aggregation == "least_misery"
            if _score_group(*self._walk, members.indptr, members.project_rows, self._sizes, least, sums):
                return np.asarray(sums[TOTAL])
        return self._walk_from(query.project_rows)

    def backer_reasons(self, history: History, indices: Rows) -> list[list[Reason]]:
        rows = history.project_rows
        shares = self._matrix.entries(rows, indices) * np.float32(self._matrix.damping / max(len(rows), 1))
        return [backed_reasons(rows, column) for column in shares.T]

    def group_reasons(self, query: GroupQuery, indices: Rows) -> list[list[Reason]]:
        scores = self.group(query)
        weights = np.zeros(len(indices)) if scores is None else scores[indices]
        return [[Reason("group_taste", float(weight), UNKNOWN)] if weight > 0 else [] for weight in weights]
