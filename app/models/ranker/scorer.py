"""The ranker bound to the current candidates: scores for backers and groups, and the reasons for them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.data.history import GroupQuery, Histories, History
from app.data.selection import LEAST_TO_RETRIEVE, Lists, Selector, Shortlist
from app.models.personalrank.scorer import backed_reasons, check_block
from app.models.ranker.browsing_features import BEGUN, BROWSING_FEATURES, FOLLOWED, OWN, own_features
from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.feature import AUDIENCES, Audience, Feature, Weights, in_order
from app.models.ranker.fitted import Features, history_features
from app.models.ranker.group_scorer import GroupScorer, audience_of
from app.models.ranker.group_shortlists import GroupRetriever
from app.models.ranker.history_features import (
    COUNT,
    HISTORY_FEATURES,
    is_at_home,
    is_within_visit,
    score_backer,
    score_backers,
)
from app.models.ranker.neighbours import MOST_PROJECTS
from app.models.ranker.shortlists import Part, Retriever, has_sparse_rows
from app.models.ranker.single_pledges import Leaders
from app.models.ranker.weights import BROWSING_PRIORS
from app.models.scorer import Reason, ReasonKind, best_first
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows
from app.numerics.boxes import Box, boxed
from app.numerics.similarity_matrix import SimilarityMatrix

NOBODY_KNOWN = Shortlist(np.empty(0, np.int32), None, -np.inf)
_OF_CHOICES: tuple[ReasonKind, ...] = "category", "text"
_OF_BROWSING: tuple[ReasonKind, ...] = "viewed", "followed", "checkout", "like_viewed"
_CAMPAIGN = list(CAMPAIGN_FEATURES)


def _vector(features: Sequence[Feature], weights: Weights) -> Floats:
    return in_order(features, weights).astype(np.float32)


def _only(reason: ReasonKind, weights: Floats) -> Floats:
    """The weights of the history features that give this reason."""
    return np.asarray(weights * [feature.reason == reason for feature in HISTORY_FEATURES], np.float32)


class _Browsed(NamedTuple):
    """What a person's interactions add."""

    indices: Rows  # the candidates that they met
    own: Floats  # the weighted `OWN_FEATURES` of those
    opened: History
    box: Box  # for `score_backer`, by which `opened` is read
    start: Floats | None  # the scores to add to, where those of their pledges do not serve

    def likeness(self) -> Floats:
        return score_backer(self.box, self.opened.project_rows, self.opened.times, UNKNOWN)[0]


class RankerScorer:
    """A score is a log of odds, up to a constant. Every candidate has one, so the floor is never reached."""

    floor = -np.inf

    def __init__(
        self,
        features: Features,
        walk: SimilarityMatrix,
        groups: GroupScorer,
        weights: Mapping[Audience, Weights],
    ) -> None:
        """An audience with no weights is left to the trending list."""
        self._features, self._groups, self._weights = features, groups, weights
        self._candidates, self._inputs = features.candidates, features.over_backers(walk)
        self._count, self._walk = len(self._candidates), walk
        self._shared = {
            audience: _vector(_CAMPAIGN, theirs) @ features.of_campaigns
            for audience, theirs in weights.items()
        }
        self._blends = np.zeros((2, self._count + COUNT), np.float32)
        for blend, audience in zip(self._blends, AUDIENCES[1:3], strict=True):
            if audience in weights:
                blend[: self._count], blend[self._count :] = (
                    self._shared[audience],
                    _vector(HISTORY_FEATURES, weights[audience]),
                )
        self._box = boxed((self._inputs, self._blends))
        self._leaders: dict[tuple[bytes, int], Leaders] = {}

    def first_visit(self) -> Floats | None:
        """For someone with no history: the chance that they pick each open candidate."""
        if (scores := self._shared.get("first_visits")) is None:
            return None
        is_open = self._candidates.is_open
        odds = np.exp(np.clip(scores - scores.max(initial=-np.inf, where=is_open), -60.0, 0.0))
        return np.asarray(odds / max(odds[is_open].sum(), 1.0), np.float32)

    def backer(self, history: History) -> Floats | None:
        _, project_rows, times, home, browsing = history
        scores, known = score_backer(self._box, project_rows, times, home)
        if browsing is None:
            return scores if known else None
        browsed = self._browsed(history)
        scores = scores if browsed.start is None else browsed.start.copy()
        scores += browsed.likeness()
        scores[browsed.indices] += browsed.own.sum(axis=1)
        return scores

    @cached_property
    def _retriever(self) -> Retriever | None:
        if self._count < LEAST_TO_RETRIEVE or not has_sparse_rows(self._inputs):
            return None
        return Retriever(self._candidates, self._inputs, self._blends)

    def shortlist(self, history: History, depth: int) -> Shortlist | None:
        """`backer` for the candidates that may be its best. None where they are better all scored."""
        _, project_rows, times, home, browsing = history
        if (retriever := self._retriever) is None:
            return None
        within = int(is_within_visit(times, self._candidates.now))
        parts = [Part(self._inputs, self._blends[within, self._count :], project_rows, times, home)]
        start: Floats | int = within
        extra = None
        if browsing is not None:
            indices, own, opened, box, instead = self._browsed(history)
            inputs, blend = box.value
            if self._audience_of(history) not in self._weights or not has_sparse_rows(inputs):
                return None
            parts.append(Part(inputs, blend[0, self._count :], opened.project_rows, opened.times, UNKNOWN))
            extra, start = (indices, own.sum(axis=1)), start if instead is None else instead
        elif not len(project_rows) and home == UNKNOWN:
            return NOBODY_KNOWN
        if (found := retriever.shortlist(parts, start, depth, extra)) is None:
            return None
        return found[0] if found[1] or browsing is not None else NOBODY_KNOWN

    def _audience_of(self, history: History) -> Audience:
        if not len(history.project_rows):
            return "first_visits"
        return "next_pledges" if is_within_visit(history.times, self._candidates.now) else "backers"

    @cached_property
    def _for_browsing(self) -> dict[Audience, tuple[Floats, Box]]:
        """The weights of `OWN_FEATURES`, and the inputs with a blend for the others."""
        inputs, zeros, found = self._features.over_viewers(self._walk), np.zeros(self._count, np.float32), {}
        for audience in AUDIENCES[:3]:
            weights = _vector(BROWSING_FEATURES, self._weights.get(audience, BROWSING_PRIORS))
            found[audience] = weights[:OWN], boxed((inputs, np.append(zeros, weights[OWN:])[None]))
        return found

    def _browsed(self, history: History) -> _Browsed:
        audience, start = self._audience_of(history), None
        weights, box = self._for_browsing[audience]
        if audience not in self._weights:
            start = np.log(self._candidates.psi).astype(np.float32)
        elif audience == "first_visits" and not is_at_home(
            self._inputs, self._blends[0, self._count :], history.location
        ):
            start = self._shared[audience]
        indices, values, opened = own_features(history, self._candidates.index_of, self._count)
        return _Browsed(indices, values * weights, opened, box, start)

    def many(self, indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write `backer`'s scores for histories in CSR form to `out`. False marks where it answers None."""
        check_block(indptr, project_rows, times, locations, out, self._count)
        return score_backers(self._inputs, self._blends, indptr, project_rows, times, locations, out)

    def single_pledge_lists(
        self, selector: Selector, base_mask: Mask, limit: int, histories: Histories, places: Rows
    ) -> tuple[Rows, Lists]:
        if (key := (base_mask.tobytes(), limit)) not in self._leaders:
            weights, id_order = self._blends[0, self._count :], self._candidates.id_order
            self._leaders.setdefault(key, Leaders(self._inputs, weights, id_order, base_mask, limit))
        return self._leaders[key].lists(self.many, selector, histories, places)

    def group(self, query: GroupQuery) -> Floats | None:
        if (of_campaigns := self._shared.get(audience_of(query))) is None:
            return None
        if len(query.members) > self._groups.most_members:
            return self._groups.estimates(query, of_campaigns, self.group_shortlist(query))
        return self._groups.scores(query, of_campaigns, self._fallback)

    @cached_property
    def _group_retriever(self) -> GroupRetriever | None:
        return GroupRetriever(self._retriever, self._groups.sizes) if self._retriever else None

    def group_shortlist(self, query: GroupQuery) -> Shortlist | None:
        of_campaigns = self._shared.get(audience_of(query))
        if of_campaigns is None or not self._groups.takes_shortlist(query) or not self._group_retriever:
            return None
        return self._groups.shortlist(query, of_campaigns, self._group_retriever)

    @cached_property
    def _fallback(self) -> Floats | None:
        return self.first_visit()

    def _rise(self, part: Floats, indices: Rows) -> Floats:
        """Over the mean open campaign."""
        is_open = self._candidates.is_open
        return np.asarray(part[indices] - part[is_open].sum() / max(is_open.sum(), 1), np.float32)

    def _by_reason(self, features: Sequence[Feature], parts: Floats) -> dict[ReasonKind, Floats]:
        totals: dict[ReasonKind, Floats] = {}
        for feature, part in zip(features, parts, strict=True):
            totals[feature.reason] = totals.get(feature.reason, 0) + part
        return totals

    def _campaign_parts(self, audience: Audience) -> Floats:
        return np.asarray(_vector(_CAMPAIGN, self._weights[audience])[:, None] * self._features.of_campaigns)

    def backer_reasons(self, history: History, indices: Rows) -> list[list[Reason]]:
        audience, rises = self._audience_of(history), dict[ReasonKind, Floats]()
        if history.browsing:
            met, own, *_ = browsed = self._browsed(history)
            totals = np.zeros((3, self._count), np.float32)  # by the strongest thing that they did
            strongest = np.where(own[:, BEGUN] > 0, 2, own[:, FOLLOWED] > 0)
            totals[strongest, met] = own.sum(axis=1)
            rises = dict(zip(_OF_BROWSING, np.vstack((totals, browsed.likeness()))[:, indices], strict=True))
        audience = "backers" if audience == "first_visits" and history.location != UNKNOWN else audience
        lists = self._pledge_reasons(history, audience, indices)
        return [best_first([*reasons, *_named(rises, at)]) for at, reasons in enumerate(lists)]

    def _pledge_reasons(self, history: History, audience: Audience, indices: Rows) -> list[list[Reason]]:
        if audience not in self._weights:
            return [[] for _ in indices]
        weights = _vector(HISTORY_FEATURES, self._weights[audience])
        parts = np.vstack(
            (self._campaign_parts(audience), history_features(self._inputs, history, weights)[0])
        )
        shared = {feature.reason for feature in _CAMPAIGN}
        rises = {
            reason: self._rise(total, indices) if reason in shared else total[indices]
            for reason, total in self._by_reason([*_CAMPAIGN, *HISTORY_FEATURES], parts).items()
        }
        rows, shares = self._backed_shares(history, _only("backed", weights), indices)
        shares *= rises.pop("backed")
        return [[*backed_reasons(rows, shares[:, at]), *_named(rises, at)] for at in range(len(indices))]

    def _backed_shares(self, history: History, weights: Floats, indices: Rows) -> tuple[Rows, Floats]:
        """The latest backed projects, and their shares of each candidate, by what each would add alone."""
        latest = np.argsort(-history.times, kind="stable")[:MOST_PROJECTS]
        rows, alone = history.project_rows[latest], np.empty((len(latest), self._count), np.float32)
        blend, homes = (
            np.append(np.zeros(self._count, np.float32), weights)[None],
            np.full(len(rows), UNKNOWN, np.int32),
        )
        score_backers(
            self._inputs, blend, np.arange(len(rows) + 1), rows, history.times[latest], homes, alone
        )
        shares = alone[:, indices].clip(0.0)
        return rows, shares / np.maximum(shares.sum(axis=0), 1e-30)

    def group_reasons(self, query: GroupQuery, indices: Rows) -> list[list[Reason]]:
        if (scores := self.group(query)) is None:
            return [[] for _ in indices]
        audience, own = (
            audience_of(query),
            {kind: self._groups.part_of_choices(query, kind) for kind in _OF_CHOICES},
        )
        totals = self._by_reason(_CAMPAIGN, self._campaign_parts(audience))
        totals["group_taste"] = scores - self._shared[audience] - own["category"] - own["text"]
        rises = {reason: self._rise(total, indices) for reason, total in totals.items()}
        rises |= {kind: part[indices] for kind, part in own.items()}
        lists = [best_first(_named(rises, at)) for at in range(len(indices))]
        return self._groups.detailed(query, indices, lists)


def _named(rises: Mapping[ReasonKind, Floats], at: int) -> list[Reason]:
    return [Reason(kind, float(rise[at]), UNKNOWN) for kind, rise in rises.items()]
