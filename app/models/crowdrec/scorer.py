"""A fitted topic model bound to the candidates: scores (Eq. 5.11) and the reasons for them."""

from collections.abc import Sequence

import numpy as np

from app.data.candidates import Candidates
from app.data.history import GroupQuery, History
from app.models.crowdrec.lifts import Fit, Folded, TopicLifts
from app.models.crowdrec.scores import (
    AVERAGE,
    LEAST_MISERY,
    NOTHING,
    PREFERENCE,
    PRODUCT,
    TOPICS,
    Columns,
    combine,
)
from app.models.own_projects import hold_ranks
from app.models.priors import CATEGORY, CREATOR, PLACE
from app.models.scorer import Reason, ReasonKind, best_first
from app.numerics.arrays import DAY, UNKNOWN, Doubles, Floats, Rows

AGGREGATIONS = {"product": PRODUCT, "average": AVERAGE, "least_misery": LEAST_MISERY}


def _alone(history: History) -> GroupQuery:
    members = [history] if len(history.project_rows) else []
    return GroupQuery(members, history.project_rows[:0], history.times[:0])


def blended_psi(candidates: Candidates, daily_share: float) -> Doubles:
    """The live psi's half-life is chosen for first visits. Regulars may follow a slower trend."""
    daily = candidates.psi_for([DAY])[0] if candidates.given_psi is None else candidates.psi
    return np.asarray((1 - daily_share) * candidates.psi + daily_share * daily)


class TopicScorer:
    floor = -np.inf

    def __init__(self, fit: Fit, candidates: Candidates, columns: Columns) -> None:
        self.lifts, params = TopicLifts(fit, candidates), fit.params
        self._fit, self._candidates, self._columns = fit, candidates, columns
        psi = blended_psi(candidates, params.daily_share)
        self._status = np.array([psi, (1 + params.status_weight) * np.log(psi)], np.float32)
        self._even_status = -(1 + params.status_weight) * np.log(candidates.is_open.sum() or 1)
        self._settings = float(params.scoring_status), float(params.personal_status), bool(params.user_priors)

    def backer(self, history: History) -> Floats | None:
        return self.scores(_alone(history), private=False)

    def group(self, query: GroupQuery) -> Floats | None:
        return hold_ranks(self.scores, query, self._candidates, self._columns.sizes)

    def scores(self, query: GroupQuery, private: bool = True) -> Floats | None:
        """Unless `private`, the projects that members backed are scored like any other."""
        folded = self.lifts.fold(query, private)
        return None if folded is None else self._combine(folded, query, NOTHING)

    def _combine(self, folded: Folded, query: GroupQuery, left_out: int) -> Floats:
        members = folded.members.indptr, folded.members.project_rows, folded.members.locations, folded.alone
        how = self._settings, AGGREGATIONS[query.aggregation], folded.private, left_out
        return combine(folded.topical, self._status, self._columns, *members, *how)

    def _rises(
        self, folded: Folded, query: GroupQuery, scores: Floats, indices: Rows, terms: Sequence[int]
    ) -> list[list[float]]:
        """For each candidate: what status adds over an even psi, then what each of `terms` adds."""
        falls = ((scores - self._combine(folded, query, term))[indices] for term in terms)
        return list(np.array([self._status[1, indices] - self._even_status, *falls]).T.tolist())

    def group_reasons(self, query: GroupQuery, indices: Rows) -> list[list[Reason]]:
        folded, scores = self.lifts.fold(query), self.group(query)
        if folded is None or scores is None:
            return [[] for _ in indices]
        # No "category": the one item of a category without it would be a member's own.
        kinds: tuple[ReasonKind, ...] = ("momentum", "group_taste")
        lists = [
            best_first([Reason(kind, rise, UNKNOWN) for kind, rise in zip(kinds, rises, strict=True)])
            for rises in self._rises(folded, query, scores, indices, (PREFERENCE,))
        ]
        return self.lifts.detailed(query, indices, lists)

    def backer_reasons(self, history: History, indices: Rows) -> list[list[Reason]]:
        query = _alone(history)
        folded = self.lifts.fold(query, private=False)
        if folded is None:
            return [[] for _ in indices]
        kinds: tuple[ReasonKind, ...] = ("momentum", "category", "creator", "place")
        backed_rows, parts = self._strongest_pledges(history, folded, indices)
        scores = self._combine(folded, query, NOTHING)
        rises, lists = self._rises(folded, query, scores, indices, (CATEGORY, CREATOR, PLACE, TOPICS)), []
        for (*others, by_topics), backed_row, part in zip(rises, backed_rows.tolist(), parts, strict=True):
            backed = Reason("backed", float(-np.log1p(part * np.expm1(-by_topics))), backed_row)
            reasons = [Reason(kind, rise, UNKNOWN) for kind, rise in zip(kinds, others, strict=True)]
            lists.append(best_first([backed, *reasons]))
        return lists

    def _strongest_pledges(self, history: History, folded: Folded, indices: Rows) -> tuple[Rows, Doubles]:
        """For each candidate, the pledge that holds the most of its topic term, and its share of that."""
        fit, rows = self._fit.estimates, history.project_rows
        known, counts = rows < len(fit.popularity), np.zeros((len(rows), len(fit.room)))
        counts[known] = fit.project_topics[rows[known]] / np.maximum(
            fit.project_followers[rows[known], None], 1e-9
        )
        held = (
            counts
            * fit.room
            / (folded.counts[0] @ fit.room)
            @ fit.lifts(self._candidates.project_rows[indices])
        )
        return rows[held.argmax(axis=0)], np.minimum(held.max(axis=0) / folded.topical[indices], 1.0)
