"""The same list for everyone: live psi."""

import numpy as np

from app.models.arrays import UNKNOWN, Floats, Rows
from app.models.scoring import Board, Party, Reason, Taste


class Trending:
    floor = 0.0

    def __init__(self, board: Board) -> None:
        self._scores = board.psi.astype(np.float32)

    def backer(self, taste: Taste) -> Floats:
        return self._scores.copy()

    def group(self, party: Party) -> Floats:
        return self._scores.copy()

    def backer_reasons(self, taste: Taste, positions: Rows) -> list[list[Reason]]:
        return self._reasons(positions)

    def group_reasons(self, party: Party, positions: Rows) -> list[list[Reason]]:
        return self._reasons(positions)

    def _reasons(self, positions: Rows) -> list[list[Reason]]:
        return [[Reason("momentum", float(score), UNKNOWN)] for score in self._scores[positions]]
