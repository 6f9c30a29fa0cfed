"""A fitted topic model bound to the candidates: scores (Eq. 5.11) and the reasons for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.candidates import Candidates
from app.data.history import GroupQuery, History
from app.models.crowdrec.estimates import Estimates
from app.models.crowdrec.folding import FittedArrays, count_topics, fold_in
from app.models.crowdrec.leave_out import leave_own_out
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.scores import (
    AVERAGE,
    LEAST_MISERY,
    NOTHING,
    PREFERENCE,
    PRODUCT,
    TOPICS,
    combine,
    topic_term,
)
from app.models.crowdrec.tokens import Tokens
from app.models.own_projects import Sizes, hold_ranks
from app.models.priors import CATEGORY, CREATOR, PLACE, BoundPriors, Priors
from app.models.scorer import Reason, ReasonKind
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows, spans

AGGREGATIONS = {"product": PRODUCT, "average": AVERAGE, "least_misery": LEAST_MISERY}
LEAST_PSI = 1e-30  # keeps a product of float32 factors above 0
LEAST_WEIGHT = 1e-3  # a smaller rise of a log score is not worth a reason


class Folded(NamedTuple):
    """A group after folding in."""

    theta: Doubles
    topical: Floats  # (candidates,) theta . phi2, before the psi term and the division by 1 + beta1
    members: tuple[Rows, Rows, Doubles, Rows, Floats]  # as `combine` takes them
    aggregation: int
    in_group: bool  # others see the list, so it must not show what the members backed


def _alone(history: History) -> GroupQuery:
    members = [history] if len(history.project_rows) else []
    return GroupQuery(members, history.project_rows[:0], history.times[:0])


def _in_one_order(members: Sequence[History]) -> list[History]:
    """Each fitted backer once, then the newcomers, so that not even rounding depends on the given order."""
    fitted = {one.backer_row: one for one in members if one.backer_row >= 0}
    newcomers = [one for one in members if one.backer_row < 0]
    newcomers.sort(key=lambda one: (one.project_rows.tobytes(), one.location))
    return [fitted[row] for row in sorted(fitted)] + newcomers


def _best_first(reasons: Sequence[Reason]) -> list[Reason]:
    return sorted((one for one in reasons if one.weight >= LEAST_WEIGHT), key=lambda one: -one.weight)


class TopicScorer:
    floor = -np.inf

    def __init__(
        self, params: TopicParams, priors: Priors, tokens: Tokens, fit: Estimates, candidates: Candidates
    ) -> None:
        fitted = fit.ratios.shape[1]
        if len(candidates) < fitted:
            raise ValueError(f"there are {len(candidates)} candidates, but the fit had {fitted}")
        self._params, self._fit, self._alpha = params, fit, params.alpha_for(len(fit.room))
        self._arrays = FittedArrays(
            tokens.indptr,
            tokens.project_rows,
            tokens.inherited,
            tokens.topics,
            tokens.personal,
            fit.project_indptr,
            fit.project_topics,
            fit.project_followers,
        )
        self._empty_topics = np.flatnonzero(fit.topic_followers == 0)
        psi = np.maximum(candidates.psi, LEAST_PSI)
        self._status = np.array([psi, params.status_weight * np.log(psi)], np.float32)
        self._open_count = max(float(np.count_nonzero(candidates.is_open)), 1.0)
        self._candidates, self._sizes = candidates, Sizes.of(candidates)
        bound, projects = BoundPriors(priors, candidates), candidates.projects
        self._columns = (
            self._status,
            bound.code_index,
            bound.local,
            candidates.is_open,
            projects.category,
            projects.creator,
            projects.location,
            self._sizes,
        )
        self._settings = (
            float(params.group_status),
            float(params.personal_status),
            float(params.rho_group),
            float(params.rho_personal),
            float(params.gamma_mass),
            self._open_count,
            bool(params.user_priors),
        )
        # A project that reopened since the fit has topic counts, but no column in the table.
        late = fitted + np.flatnonzero(candidates.project_rows[fitted:] < len(fit.psi))
        rows = candidates.project_rows[late]
        cells = spans(fit.project_indptr, rows)
        self._late_indices = np.repeat(late, fit.project_indptr[rows + 1] - fit.project_indptr[rows])
        self._late_topics = fit.project_topics[cells]
        self._late_ratios = fit.scale * fit.project_followers[cells] / fit.topic_followers[self._late_topics]

    def backer(self, history: History) -> Floats | None:
        folded = self.fold(_alone(history), in_group=False)
        return None if folded is None else self._combine(folded, NOTHING)

    def group(self, query: GroupQuery) -> Floats | None:
        return hold_ranks(self._group, query, self._candidates, self._sizes)

    def _group(self, query: GroupQuery) -> Floats | None:
        folded = self.fold(query)
        return None if folded is None else self._combine(folded, NOTHING)

    def fold(self, query: GroupQuery, in_group: bool = True) -> Folded | None:
        """Each member is one sample in Eq. 5.10, and so is each of the group's own choices."""
        members, choices = _in_one_order(query.members), query.project_rows
        if not members:
            if not len(choices):
                return None
            members, choices, in_group = [History(UNKNOWN, choices, query.times, UNKNOWN)], choices[:0], False
        cells = [cell for one in members for cell in (one.backer_row, len(one.project_rows), one.location)]
        table = np.array(cells + [UNKNOWN, 1, UNKNOWN] * len(choices), np.int32).reshape(-1, 3)
        histories = np.concatenate([*(one.project_rows for one in members), choices], dtype=np.int32)
        counts = np.full((len(table), len(self._fit.room)), self._params.eta, np.float32)
        counted = count_topics(self._arrays, table, histories, counts, False)
        counts *= self._fit.room
        theta, shares = fold_in(counts, self._alpha)
        topical, table, fit = self._topical(theta), table[: len(members)], self._fit
        if in_group:
            folding = self._arrays, table, histories, counts, shares, self._alpha, fit.room
            phi2 = fit.topic_followers, fit.scale, self._status[0]
            leave_own_out(*folding, *phi2, self._sizes.index_of, topical)
        scored = table, histories, *counted
        return Folded(theta, topical, scored, AGGREGATIONS[query.aggregation], in_group)

    def _topical(self, theta: Doubles) -> Floats:
        topical = np.zeros(self._status.shape[1], np.float32)
        topic_term(theta, self._fit.ratios, topical)
        if len(self._late_indices):
            topical += np.bincount(
                self._late_indices, theta[self._late_topics] * self._late_ratios, len(topical)
            )
        if len(self._empty_topics):
            topical += np.float32(theta[self._empty_topics].sum()) * self._status[0]
        return topical

    def _combine(self, folded: Folded, left_out: int) -> Floats:
        how = self._settings, folded.aggregation, folded.in_group, left_out
        return combine(folded.topical, *self._columns, *folded.members, *how)

    def _rises(
        self, folded: Folded, scores: Floats, indices: Rows, terms: Sequence[int]
    ) -> list[list[float]]:
        """For each candidate: what status adds over an even psi, then what each of `terms` adds."""
        status = self._status[1, indices] + self._params.status_weight * np.log(self._open_count)
        rises = np.array([status, *((scores - self._combine(folded, term))[indices] for term in terms)])
        return list(rises.T.tolist())

    def group_reasons(self, query: GroupQuery, indices: Rows) -> list[list[Reason]]:
        folded, scores = self.fold(query), self.group(query)
        if folded is None or scores is None:
            return [[] for _ in indices]
        # No "category": the one item of a category without it would be a member's own.
        kinds: tuple[ReasonKind, ...] = ("momentum", "group_taste")
        return [
            _best_first([Reason(kind, rise, UNKNOWN) for kind, rise in zip(kinds, rises, strict=True)])
            for rises in self._rises(folded, scores, indices, (PREFERENCE,))
        ]

    def backer_reasons(self, history: History, indices: Rows) -> list[list[Reason]]:
        folded = self.fold(_alone(history), in_group=False)
        if folded is None:
            return [[] for _ in indices]
        kinds: tuple[ReasonKind, ...] = ("momentum", "category", "creator", "place")
        backed_rows, parts = self._strongest_pledges(history, folded, indices)
        rises = self._rises(
            folded, self._combine(folded, NOTHING), indices, (CATEGORY, CREATOR, PLACE, TOPICS)
        )
        lists = []
        for (*others, by_topics), backed_row, part in zip(rises, backed_rows.tolist(), parts, strict=True):
            backed = Reason("backed", float(-np.log1p(part * np.expm1(-by_topics))), backed_row)
            reasons = [Reason(kind, rise, UNKNOWN) for kind, rise in zip(kinds, others, strict=True)]
            lists.append(_best_first([backed, *reasons]))
        return lists

    def _strongest_pledges(self, history: History, folded: Folded, indices: Rows) -> tuple[Rows, Doubles]:
        """For each candidate, the pledge that holds the most of its topic term, and its share of that."""
        fit, rows = self._fit, history.project_rows.astype(np.int32)
        table = np.array([[history.backer_row, len(rows), UNKNOWN]], np.int32)
        counts = np.zeros((len(rows) + 1, len(fit.room)), np.float32)
        count_topics(self._arrays, table, rows, counts, True)
        phi1 = counts[:-1] * fit.room / ((counts.sum(axis=0) + self._params.eta) @ fit.room)
        ratios = np.zeros((len(fit.room), len(indices)), np.float32)
        fitted = indices < fit.ratios.shape[1]
        ratios[:, fitted] = fit.ratios[:, indices[fitted]]
        held = phi1 @ ratios / (1 + len(fit.room) * self._alpha)
        parts = held.max(axis=0) / np.maximum(folded.topical[indices], LEAST_PSI)
        return rows[held.argmax(axis=0)], np.minimum(parts, 1.0)
