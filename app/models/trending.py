"""The same list for everyone: live psi, or the default's list for a first visit."""

import numpy as np

from app.data.history import GroupQuery, History
from app.models.scorer import Reason
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows


class Trending:
    floor = 0.0

    def __init__(self, scores: Floats | Doubles) -> None:
        self.scores = scores.astype(np.float32)

    def backer(self, query: History | GroupQuery) -> Floats:
        return self.scores.copy()

    def backer_reasons(self, query: History | GroupQuery, indices: Rows) -> list[list[Reason]]:
        return [[Reason("momentum", float(score), UNKNOWN)] for score in self.scores[indices]]

    group = backer
    group_reasons = backer_reasons
