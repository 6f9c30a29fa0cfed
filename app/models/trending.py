"""The same list for everyone: live psi."""

import numpy as np

from app.data.candidates import Candidates
from app.data.history import GroupQuery, History
from app.models.scorer import Reason
from app.numerics.arrays import UNKNOWN, Floats, Rows


class Trending:
    floor = 0.0

    def __init__(self, candidates: Candidates) -> None:
        self._scores = candidates.psi.astype(np.float32)

    def backer(self, query: History | GroupQuery) -> Floats:
        return self._scores.copy()

    def backer_reasons(self, query: History | GroupQuery, indices: Rows) -> list[list[Reason]]:
        return [[Reason("momentum", float(score), UNKNOWN)] for score in self._scores[indices]]

    group = backer
    group_reasons = backer_reasons
