"""What the topics alone say of a group: a feature for other models, and the detail of a reason."""

from copy import copy
from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.data.history import GroupQuery, Histories, History
from app.models.crowdrec.estimates import Estimates
from app.models.crowdrec.folding import Folding, fold_in, samples_of
from app.models.crowdrec.leave_out import leave_own_out
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.tokens import Tokens
from app.models.own_projects import MOST_MEMBERS
from app.models.scorer import Reason
from app.numerics.arrays import UNKNOWN, Floats, Rows, inverse_index, kernel

LEAST_FITTING = 3  # with fewer, one member could tell what another is interested in
TYPICAL_NAMED = 3


class Fit(NamedTuple):
    """The parts of a fitted model that scoring reads."""

    params: TopicParams
    tokens: Tokens
    estimates: Estimates
    lifts: Floats  # (topics, the fit's candidates)
    typical: Rows  # (topics, any) project rows, the most typical first; padded with UNKNOWN


class Folded(NamedTuple):
    """A group after folding in."""

    members: Histories
    counts: Floats  # (members + choices, topics) n[k, b] + eta
    alone: Floats  # (members,) lambda
    theta: Floats
    topical: Floats  # (candidates,) theta . lifts
    private: bool  # others see the list, so it must not show what the members backed


@kernel(fastmath=True)
def _weighted_rows(theta: Floats, lifts: Floats, out: Floats) -> None:
    """Add theta . lifts to `out`. Four rows at a time quarter the stores."""
    whole = len(theta) // 4 * 4
    for topic in range(0, whole, 4):
        a, b, c, d = theta[topic], theta[topic + 1], theta[topic + 2], theta[topic + 3]
        for index in range(lifts.shape[1]):
            pair = a * lifts[topic, index] + b * lifts[topic + 1, index]
            out[index] += pair + c * lifts[topic + 2, index] + d * lifts[topic + 3, index]
    for topic in range(whole, len(theta)):
        for index in range(lifts.shape[1]):
            out[index] += theta[topic] * lifts[topic, index]


class TopicLifts:
    """A fit bound to the current candidates. It reads nothing of their status."""

    def __init__(self, fit: Fit, candidates: Candidates) -> None:
        fitted = fit.lifts.shape[1]
        if len(candidates) < fitted:
            raise ValueError(f"there are {len(candidates)} candidates, but the fit had {fitted}")
        self._fit, self._folding = fit, Folding.of(fit.tokens, fit.estimates, fit.params)
        self._project_rows, self._later = (
            candidates.project_rows,
            fit.estimates.lifts(candidates.project_rows[fitted:]),
        )
        self._index_of = inverse_index(len(candidates.projects), candidates.project_rows)

    def among(self, indices: Rows) -> "TopicLifts":
        """The same with only these candidates."""
        other, rows = copy(self), self._project_rows.take(indices)
        other._fit = self._fit._replace(lifts=self._fit.estimates.lifts(rows))
        other._project_rows, other._later = rows, self._later[:, :0]
        other._index_of = inverse_index(len(self._index_of), rows)
        return other

    def fold(self, query: GroupQuery, private: bool = True) -> Folded | None:
        """None when nothing is known of the group. With no members, its choices stand for one's history."""
        members, choices = query.members, query.project_rows.astype(np.int32, copy=False)
        if not len(members):
            if not len(choices):
                return None
            members, choices, private = [History(UNKNOWN, choices, query.times, UNKNOWN)], choices[:0], False
        members, lifts = Histories.of(members), self._fit.lifts
        group = self._folding, members.backer_rows, members.indptr, members.project_rows
        counts, weights, alone = samples_of(*group, choices)
        theta, shares = fold_in(self._folding, counts, weights)
        topical = np.zeros(len(self._project_rows), np.float32)
        _weighted_rows(theta, lifts, topical)
        if self._later.size:
            _weighted_rows(theta, self._later, topical[lifts.shape[1] :])
        if private:
            leave_own_out(*group, counts, weights, shares, self._index_of, topical)
        return Folded(members, counts, alone, theta, topical, private)

    def log_lift(self, query: GroupQuery) -> Floats | None:
        """log(theta . phi2 / popularity), by candidate. A member's pledge never raises its own project."""
        folded, status = self.fold(query), np.float32(self._fit.params.scoring_status)
        return None if folded is None else np.log((folded.topical + status) / (1 + status))

    def detailed(self, query: GroupQuery, indices: Rows, lists: list[list[Reason]]) -> list[list[Reason]]:
        """The reasons of these candidates, with what a team may read added to each "group_taste".

        That is how many members lean to the topic that adds most to the candidate, and the topic's typical
        projects. Both depend on the topic alone, so neither sets apart a project that a member backed.
        """
        folded = self.fold(query, private=False) if len(query.members) > MOST_MEMBERS else None
        if folded is None:
            return lists
        estimates, rows = self._fit.estimates, self._project_rows[indices]
        counts, lifts = (
            folded.counts[: len(folded.members)] - np.float32(self._fit.params.eta),
            estimates.lifts(rows),
        )
        shares = estimates.topic_tokens / max(estimates.topic_tokens.sum(), 1)
        fitting = (counts > counts.sum(axis=1, keepdims=True) * shares + 1e-4).sum(axis=0)
        gains = folded.theta[:, None] * (lifts - 1)
        detailed = []
        for reasons, row, topic, gain in zip(
            lists, rows, gains.argmax(axis=0), gains.max(axis=0), strict=True
        ):
            if gain > 0 and fitting[topic] >= LEAST_FITTING:
                typical = [one for one in self._fit.typical[topic].tolist() if one not in (row, UNKNOWN)]
                detail = int(fitting[topic]), tuple(typical[:TYPICAL_NAMED])
                reasons = [Reason(*one[:3], *detail) if one.kind == "group_taste" else one for one in reasons]
            detailed.append(reasons)
        return detailed
