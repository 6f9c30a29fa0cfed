"""The open campaigns most like a project."""

import numpy as np

from app.models.arrays import UNKNOWN, Floats, Rows
from app.models.dataset import Projects
from app.models.scoring import Board, Reason, ReasonKind
from app.models.walk import WalkTable

KINSHIP: dict[ReasonKind, float] = {"creator": 0.3, "category": 0.25, "place": 0.1}
MOMENTUM_WEIGHT = 0.05  # enough to order equals, not enough to make a hit anyone's neighbour
FEWEST_PRIOR_BACKERS = 5.0


def kinship(projects: Projects, project_row: int, others: Rows | slice) -> dict[ReasonKind, Floats]:
    """What the other projects share with this one in their metadata."""
    columns = projects.creator, projects.category, projects.location
    return {
        kind: ((codes[others] == codes[project_row]) & (codes[project_row] != UNKNOWN)) * np.float32(weight)
        for (kind, weight), codes in zip(KINSHIP.items(), columns, strict=True)
    }


class Likeness:
    """How like one project each position of a board is. A score of 0 means nothing in common."""

    def __init__(self, walk: WalkTable | None, board: Board, project_row: int) -> None:
        self._project_row = project_row
        self._parts = kinship(board.projects, project_row, board.project_rows)
        visits = np.zeros(len(board), np.float32)
        if walk is not None:
            walk.add_rows(np.array([project_row], np.int32), np.ones(1, np.float32), visits)
        visits[(board.project_rows == project_row) | ~board.is_open] = 0.0
        if visits.any():
            # A walk visits every project in proportion to its backers, so only visits per backer show
            # likeness. The mean keeps a project with one or two backers from looking like everything.
            prior = max(board.backers[board.is_open].mean() / 4, FEWEST_PRIOR_BACKERS)
            lift = visits / (board.backers + prior)
            self._parts["backed"] = (lift / lift.max()).astype(np.float32)
        alike = sum(self._parts.values(), np.zeros(len(board), np.float32))
        warmth = MOMENTUM_WEIGHT * board.psi / board.psi.max(initial=1e-30)
        self._parts["momentum"] = ((alike > 0) * warmth).astype(np.float32)
        self.scores: Floats = alike + self._parts["momentum"]

    def reasons(self, positions: Rows) -> list[list[Reason]]:
        def at(position: int) -> list[Reason]:
            found = (
                Reason(kind, float(part[position]), self._project_row if kind == "backed" else UNKNOWN)
                for kind, part in self._parts.items()
                if part[position] > 0
            )
            return sorted(found, key=lambda reason: -reason.weight)

        return [at(position) for position in positions]
