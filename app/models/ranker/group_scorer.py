"""A group's score under the ranker, and the same features one by one for training."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.data.dataset import Edges
from app.data.history import GroupQuery, History
from app.models.crowdrec.lifts import TopicLifts
from app.models.own_projects import Sizes, hold_ranks
from app.models.ranker.campaign_features import padded
from app.models.ranker.feature import GROUP_AUDIENCES, Audience, Weights, in_order
from app.models.ranker.fitted import Features, history_features
from app.models.ranker.groups import (
    CHOICE_FEATURES,
    CHOSEN,
    MEMBER_FEATURES,
    PEER_FEATURES,
    TOPICS,
    Graph,
    add_member_features,
    members_score,
)
from app.models.ranker.history_features import COUNT, WALK_SHARE, Inputs, add_history_features
from app.models.scorer import Reason
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows
from app.numerics.similarity_matrix import SimilarityMatrix


@dataclass(frozen=True)
class GroupMatrices:
    """What only groups' features need from a fit."""

    ease: SimilarityMatrix
    walk: SimilarityMatrix  # PersonalRank's over `group_edges`
    shares: Doubles  # (fitted candidates,) of those edges

    @classmethod
    def of(
        cls, ease: SimilarityMatrix, walk: SimilarityMatrix, edges: Edges, columns: Rows
    ) -> "GroupMatrices":
        degrees = np.bincount(edges.project_rows, minlength=columns.max(initial=0) + 1)[columns]
        return cls(
            ease, SimilarityMatrix(walk.values, walk.indices, walk.width), degrees / max(degrees.sum(), 1)
        )

    @classmethod
    def empty(cls) -> "GroupMatrices":
        return cls(SimilarityMatrix.zeros(), SimilarityMatrix.zeros(), np.zeros(0))


def audience_of(query: GroupQuery) -> Audience:
    return "groups" if len(query.project_rows) else "unseen_groups"


def choices_of(query: GroupQuery) -> History:
    return History(UNKNOWN, query.project_rows, query.times, UNKNOWN)


def _add_choices(inputs: Inputs, weights: Floats, query: GroupQuery, scores: Floats) -> bool:
    rows, scratch = query.project_rows, np.zeros(len(scores), np.int32)
    return add_history_features(inputs, weights, rows, query.times, UNKNOWN, rows, scores[None], scratch)


def _peer_weights(weights: Weights) -> Floats:
    vector = np.zeros(COUNT, np.float32)
    vector[list(PEER_FEATURES)] = in_order(list(PEER_FEATURES.values()), weights)
    return vector


@dataclass(frozen=True)
class GroupFeatures:
    """All that a group's features are computed from, for one state of the candidates."""

    features: Features
    walk: SimilarityMatrix
    matrices: GroupMatrices
    topics: TopicLifts | None

    @cached_property
    def backers(self) -> Graph:
        return self.features.over_backers(self.walk), self.matrices.ease.values, self.matrices.ease.indices

    @cached_property
    def peers(self) -> Inputs:
        inputs = self.features.over_groups(self.matrices.walk)
        inputs[5][WALK_SHARE] = padded(self.matrices.shares, self.features.candidates)
        return inputs

    def topic_lift(self, query: GroupQuery) -> Floats | None:
        return self.topics.log_lift(query) if self.topics else None

    def example(self, query: GroupQuery, first: int, own: int) -> tuple[Floats, bool]:
        """The `FEATURES` of the group's audience, by candidate, and whether any was personal.

        They give the served score under `product`, except at the projects that members backed. The walks
        hold solved histories: the backers' has the members from row `first` on and then the choices, which
        are row `own` of the groups'.
        """
        members, known = np.zeros((len(MEMBER_FEATURES), len(self.features.candidates)), np.float32), 0
        ones, scratch = np.ones(len(members), np.float32), np.zeros(members.shape[1], np.int32)
        walk_rows = np.arange(first, first + len(query.members) + 1, dtype=np.int32)[:, None]
        for (_, rows, times, home), row in zip(query.members, walk_rows, strict=False):
            theirs = np.zeros_like(members)
            if add_member_features(self.backers, ones, rows, times, home, row, theirs, scratch):
                members, known = members + theirs, known + 1
        topics = np.zeros(len(scratch)) if (lift := self.topic_lift(query)) is None else lift
        parts = [self.features.of_campaigns, self.features.chosen, topics, members / max(known, 1)]
        if len(query.project_rows):
            history, weights = choices_of(query), {feature.name: 1.0 for feature in PEER_FEATURES.values()}
            choices, by_backers = history_features(self.backers[0], history, None, walk_rows[-1])
            peers, by_peers = history_features(
                self.peers, history, _peer_weights(weights), np.full(1, own, np.int32)
            )
            parts, known = [*parts, choices, peers[list(PEER_FEATURES)]], known or by_backers or by_peers
        return np.vstack(parts, dtype=np.float32), bool(known)


class GroupScorer:
    def __init__(self, features: GroupFeatures, weights: Mapping[Audience, Weights]) -> None:
        self._of, self._weights, self._candidates = features, weights, features.features.candidates

    @cached_property
    def _sizes(self) -> Sizes:
        return Sizes.of(self._candidates)

    @cached_property
    def _vectors(self) -> dict[str, Floats]:
        """The weights of a history's features: a member's by audience, and in both uses of the choices."""
        stored = self._weights.get("groups", {})
        vectors = {
            "choices": in_order(CHOICE_FEATURES, stored).astype(np.float32),
            "peers": _peer_weights(stored),
        }
        for audience in GROUP_AUDIENCES:
            vectors[audience] = in_order(MEMBER_FEATURES, self._weights.get(audience, {})).astype(np.float32)
        return vectors

    def scores(self, query: GroupQuery, of_campaigns: Floats, fallback: Floats | None) -> Floats | None:
        """`of_campaigns` is the campaign features' part. `fallback` ranks for a group with nobody known."""
        audience, known = audience_of(query), False
        start = (
            of_campaigns
            + np.float32(self._weights[audience].get(CHOSEN.name, 0.0)) * self._of.features.chosen
        )
        if audience == "groups":
            for inputs, use in (self._of.backers[0], "choices"), (self._of.peers, "peers"):
                known |= _add_choices(inputs, self._vectors[use], query, start)

        def score(asked: GroupQuery) -> Floats | None:
            scores = self._with_members(start, known, asked)
            # Without one of its pledges nothing may be known of a group, and then the fallback is its list.
            return fallback if scores is None and asked is not query else scores

        return hold_ranks(score, query, self._candidates, self._sizes)

    def _with_members(self, start: Floats, known: bool, query: GroupQuery) -> Floats | None:
        audience, backers = audience_of(query), self._of.backers
        members = members_score(
            backers, self._vectors[audience], query.members, self._sizes, query.aggregation
        )
        if members is None and not known:
            return None
        scores = start + (0 if members is None else members)
        weight = np.float32(self._weights[audience].get(TOPICS.name, 0.0))
        if weight and (lift := self._of.topic_lift(query)) is not None:
            scores += weight * lift
        return scores

    def category_part(self, query: GroupQuery) -> Floats:
        """Only its own choices name a category. In a member's, the one item without it would be theirs."""
        part = np.zeros(len(self._candidates), np.float32)
        is_category = np.array([feature.reason == "category" for feature in CHOICE_FEATURES])
        _add_choices(self._of.backers[0], self._vectors["choices"] * is_category, query, part)
        return part

    def detailed(self, query: GroupQuery, indices: Rows, lists: list[list[Reason]]) -> list[list[Reason]]:
        """With how many members a project's topic fits, and that topic's typical projects."""
        return self._of.topics.detailed(query, indices, lists) if self._of.topics else lists
