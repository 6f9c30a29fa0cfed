"""A group's score under the ranker, and the same features one by one for training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.data.dataset import Dataset, Edges
from app.data.history import GroupQuery, Histories, History
from app.data.selection import Shortlist
from app.models.crowdrec.lifts import TopicLifts
from app.models.own_projects import Sizes, hold_ranks, holds_ranks
from app.models.ranker.campaign_features import padded
from app.models.ranker.cooccurrence import joint_edges
from app.models.ranker.ease import fit_ease
from app.models.ranker.feature import GROUP_AUDIENCES, Audience, Feature, Weights, in_order
from app.models.ranker.fitted import Features, history_features
from app.models.ranker.group_shortlists import GroupRetriever, spread
from app.models.ranker.groups import (
    CHOICE_FEATURES,
    CHOICE_USES,
    CHOSEN,
    MEMBER_FEATURES,
    TOPICS,
    Graph,
    add_member_features,
    cap_linked,
    members_score,
)
from app.models.ranker.history_features import WALK_SHARE, Inputs, add_history_features
from app.models.ranker.shortlists import finalists
from app.models.scorer import Reason, ReasonKind
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Rows
from app.numerics.similarity_matrix import SimilarityMatrix

# Members times open candidates: with less a shortlist saves nothing, and with more a sample stands in.
LEAST_WORK, MOST_WORK = 200_000, 60_000_000
GROUP_FINALISTS = 384  # of a shortlist, those that get the topics too


@dataclass(frozen=True)
class GroupMatrices:
    """What only groups' features need from a fit."""

    ease: SimilarityMatrix
    peer_walk: SimilarityMatrix  # PersonalRank's over the groups' choices
    joint_walk: SimilarityMatrix  # and over `joint_edges`
    joint_shares: Doubles  # (fitted candidates,) of those edges

    @classmethod
    def of(
        cls, dataset: Dataset, columns: Rows, walk_over: Callable[[Edges], SimilarityMatrix]
    ) -> "GroupMatrices":
        edges, count = joint_edges(dataset), len(dataset.projects)
        degrees = np.bincount(edges.project_rows, minlength=count)[columns]
        walks = (walk_over(graph) for graph in (dataset.chosen, edges))
        peer, joint = (SimilarityMatrix(walk.values, walk.indices, walk.width) for walk in walks)
        return cls(fit_ease(dataset.backed, count, columns), peer, joint, degrees / max(degrees.sum(), 1))

    @classmethod
    def empty(cls) -> "GroupMatrices":
        zeros = SimilarityMatrix.zeros()
        return cls(zeros, zeros, zeros, np.zeros(0))


def audience_of(query: GroupQuery) -> Audience:
    return "groups" if len(query.project_rows) else "unseen_groups"


def choices_of(query: GroupQuery) -> History:
    return History(UNKNOWN, query.project_rows, query.times, UNKNOWN)


def _vector(features: Mapping[int, Feature], weights: Weights) -> Floats:
    """For the kernels: the weights of these features at their indices, and 0 at the others."""
    vector = np.zeros(len(MEMBER_FEATURES), np.float32)
    vector[list(features)] = in_order(list(features.values()), weights)
    return vector


def _add_choices(inputs: Inputs, weights: Floats, query: GroupQuery, scores: Floats) -> bool:
    rows, scratch = query.project_rows, np.zeros(len(scores), np.int32)
    return add_history_features(inputs, weights, rows, query.times, UNKNOWN, rows, scores[None], scratch)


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
    def for_choices(self) -> list[Inputs]:
        """One for each of `CHOICE_USES`."""
        peers, joint = map(self.features.over_groups, (self.matrices.peer_walk, self.matrices.joint_walk))
        joint[5][WALK_SHARE] = padded(self.matrices.joint_shares, self.features.candidates)
        return [self.backers[0], peers, joint]

    def topic_lift(self, query: GroupQuery) -> Floats | None:
        return self.topics.log_lift(query) if self.topics else None

    def example(self, query: GroupQuery, first: int, own: int) -> tuple[Floats, bool]:
        """The `FEATURES` of the group's audience, by candidate, and whether any was personal.

        They give the served score under `product`, except at the projects that members backed. The walks
        hold solved histories: the backers' has the members from row `first` on and then the choices, which
        are row `own` of the other two.
        """
        members, known = np.zeros((len(MEMBER_FEATURES), len(self.features.candidates)), np.float32), 0
        ones, scratch = np.ones(len(members), np.float32), np.zeros(members.shape[1], np.int32)
        walk_rows = np.arange(first, first + len(query.members) + 1, dtype=np.int32)[:, None]
        for (_, rows, times, home, _), row in zip(query.members, walk_rows, strict=False):
            theirs = np.zeros_like(members)
            if add_member_features(self.backers, ones, rows, times, home, row, theirs, scratch):
                members, known = members + theirs, known + 1
        topics = np.zeros(len(scratch)) if (lift := self.topic_lift(query)) is None else lift
        parts = [self.features.of_campaigns, self.features.chosen, topics, members / max(known, 1)]
        own_row = np.full(1, own, np.int32)
        uses = zip(CHOICE_USES, self.for_choices, (walk_rows[-1], own_row, own_row), strict=True)
        for use, inputs, row in uses if len(query.project_rows) else ():
            ones = _vector(use, {feature.name: 1.0 for feature in use.values()})
            values, is_personal = history_features(inputs, choices_of(query), ones, row)
            parts, known = [*parts, values[list(use)]], known or is_personal
        return np.vstack(parts, dtype=np.float32), bool(known)


class GroupScorer:
    def __init__(self, features: GroupFeatures, weights: Mapping[Audience, Weights]) -> None:
        self._of, self._weights, self._candidates = features, weights, features.features.candidates
        self.most_members = MOST_WORK // max(len(self._candidates), 1)  # that `scores` should take

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.of(self._candidates)

    @cached_property
    def _for_members(self) -> dict[Audience, Floats]:
        features = dict(enumerate(MEMBER_FEATURES))
        return {name: _vector(features, self._weights.get(name, {})) for name in GROUP_AUDIENCES}

    @cached_property
    def _for_choices(self) -> list[Floats]:
        return [_vector(use, self._weights.get("groups", {})) for use in CHOICE_USES]

    def scores(self, query: GroupQuery, of_campaigns: Floats, fallback: Floats | None) -> Floats | None:
        """`of_campaigns` is the campaign features' part. `fallback` ranks for a group with nobody known."""
        start, known = self._start(query, of_campaigns)

        def score(asked: GroupQuery) -> Floats | None:
            scores = self._with_members(start, known, asked, self._of.backers, self.sizes)
            if scores is not None:
                self._add_topics(scores, asked, self._of.topics)
            # Without one of its pledges nothing may be known of a group, and then the fallback is its list.
            return fallback if scores is None and asked is not query else scores

        return hold_ranks(score, query, self._candidates, self.sizes)

    def estimates(self, query: GroupQuery, of_campaigns: Floats, found: Shortlist | None) -> Floats | None:
        """`scores` from a sample of the members, but for those of any shortlist, which stay the best."""
        sample = query._replace(members=spread(query.members, self.most_members))
        scores = self._with_members(*self._start(query, of_campaigns), sample, self._of.backers, self.sizes)
        if scores is None:
            return None
        self._add_topics(scores, query, self._of.topics)
        if found is not None and found.scores is not None:
            scores += np.median(found.scores - scores[found.indices])
            scores = np.minimum(scores, found.scores.min())
            scores[found.indices] = found.scores
        return scores

    def takes_shortlist(self, query: GroupQuery) -> bool:
        """EASE needs every candidate."""
        is_slow = len(query.members) * len(self.sizes.ascending) >= LEAST_WORK
        return is_slow and not len(self._of.backers[1])

    def shortlist(self, query: GroupQuery, of_campaigns: Floats, retriever: GroupRetriever) -> Shortlist:
        """`scores` for the candidates that may be its best."""
        (start, known), count = self._start(query, of_campaigns), GROUP_FINALISTS
        also = np.zeros(0, np.int32)
        if len(query.project_rows):
            also = np.argpartition(-start, min(count, len(start) - 1))[:count].astype(np.int32)
        indices, in_margin, is_for_size, inputs, sizes = retriever.narrowed(Histories.of(query.members), also)
        graph = inputs, *self._of.backers[1:]
        if (scores := self._with_members(start.take(indices), known, query, graph, sizes)) is None:
            return Shortlist(indices, None, -np.inf)
        indices, scores, in_margin = indices[~is_for_size], scores[~is_for_size], in_margin[~is_for_size]
        kept, in_margin = finalists(scores, count, in_margin, np.zeros(len(scores), bool))
        indices, scores = indices.take(kept), scores.take(kept)
        self._add_topics(scores, query, self._of.topics and self._of.topics.among(indices))
        bar = scores.max(initial=-np.inf, where=in_margin)
        if holds_ranks(query):
            # Holding a rank needs every candidate. It only lowers own projects, so what beats those stands.
            own = self.sizes.index_of[np.concatenate([member.project_rows for member in query.members])]
            bar = np.nextafter(scores[np.isin(indices, own)], np.float32(np.inf)).max(initial=bar)
        return Shortlist(indices, scores, float(bar))

    def _start(self, query: GroupQuery, of_campaigns: Floats) -> tuple[Floats, bool]:
        """All but the members' part and the topics', and whether it is personal."""
        audience, known = audience_of(query), False
        start = (
            of_campaigns
            + np.float32(self._weights[audience].get(CHOSEN.name, 0.0)) * self._of.features.chosen
        )
        if audience == "groups":
            part, known = self._of_choices(query)
            start += part
        return start, known

    def _of_choices(self, query: GroupQuery) -> tuple[Floats, bool]:
        """A member who backed a choice links it to their other projects in the fit, so those are capped."""
        parts, known = np.zeros((len(CHOICE_USES), len(self._candidates)), np.float32), False
        for inputs, weights, part in zip(self._of.for_choices, self._for_choices, parts, strict=True):
            known |= _add_choices(inputs, weights, query, part)
        of_backers, of_groups, joint = parts
        of_backers += joint
        if len(query.members):
            members = Histories.of(query.members)
            cap_linked(of_backers, members.indptr, members.project_rows, query.project_rows, self.sizes)
        return of_backers + of_groups, known

    def _with_members(
        self, start: Floats, known: bool, query: GroupQuery, backers: Graph, sizes: Sizes
    ) -> Floats | None:
        weights = self._for_members[audience_of(query)]
        members = members_score(backers, weights, query.members, sizes, query.aggregation)
        return None if members is None and not known else start + (0 if members is None else members)

    def _add_topics(self, scores: Floats, query: GroupQuery, topics: TopicLifts | None) -> None:
        weight = np.float32(self._weights[audience_of(query)].get(TOPICS.name, 0.0))
        if weight and topics and (lift := topics.log_lift(query)) is not None:
            scores += weight * lift

    def part_of_choices(self, query: GroupQuery, reason: ReasonKind) -> Floats:
        """Only they name a category or text. In a member's, the one item without it would be theirs."""
        part = np.zeros(len(self._candidates), np.float32)
        use = {at: feature for at, feature in enumerate(CHOICE_FEATURES) if feature.reason == reason}
        _add_choices(self._of.backers[0], _vector(use, self._weights.get("groups", {})), query, part)
        return part

    def detailed(self, query: GroupQuery, indices: Rows, lists: list[list[Reason]]) -> list[list[Reason]]:
        """With how many members a project's topic fits, and that topic's typical projects."""
        return self._of.topics.detailed(query, indices, lists) if self._of.topics else lists
