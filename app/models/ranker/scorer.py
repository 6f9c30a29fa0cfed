"""The ranker bound to a board: scores for backers and groups, and the reasons for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.history import Aggregation, GroupQuery, History
from app.models.own_projects import TOTAL, Sizes, hold_ranks, take_mean
from app.models.personalrank.scorer import backed_reasons, check_block
from app.models.ranker.features import UNSOLVED, Features, blend_of, each_feature, pack, score_histories
from app.models.ranker.kernels import score_many, score_one
from app.models.ranker.members import add_members, leave_own_out
from app.models.ranker.weights import (
    CATEGORY,
    CREATOR,
    HOME,
    LAUNCH,
    OF_CHOICES,
    OF_PEERS,
    OF_STATUS,
    OF_TASTE,
    PLACE,
    STEPS,
    TASTE,
    UNSEEN,
    WALK,
)
from app.models.scorer import Reason, ReasonKind
from app.numerics.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows

MEMBERS_AT_ONCE = 32  # their scores stay in the cache
LEAST_REASON = 1e-3


class _GroupBlends(NamedTuple):
    """A group's weights, laid out for the kernel."""

    status: Floats
    members: Floats
    choices: Floats | None = None  # these two are for a group that has choices of its own
    peers: Floats | None = None


def _best_first(reasons: list[Reason]) -> list[Reason]:
    return sorted(
        (reason for reason in reasons if reason.weight > LEAST_REASON), key=lambda reason: -reason.weight
    )


class RankerScorer:
    """A score is a log of odds, up to a constant. Every position has one, so the floor is never reached."""

    floor = -np.inf

    def __init__(
        self, features: Features, backer_weights: Doubles | None, group_weights: Doubles | None
    ) -> None:
        self._features, self._bound, self._count = features, features.of_backers, len(features.candidates)
        self._sizes = Sizes.of(features.candidates)
        self._backer_weights, self._group_weights = backer_weights, group_weights
        self._ad_hoc = None if backer_weights is None else self._blends(backer_weights)
        self._stored = None if group_weights is None else self._blends(group_weights)
        # With no weights no signal speaks, so every backer is unknown.
        self._blend = blend_of(np.zeros(self._count, np.float32), np.zeros(0))
        if self._ad_hoc:
            self._blend = blend_of(
                self._ad_hoc.status, self._ad_hoc.members[self._count :].astype(np.float64)
            )

    def _blends(self, weights: Doubles) -> _GroupBlends:
        nothing = np.zeros(self._count, np.float32)
        status = weights[OF_STATUS].astype(np.float32) @ self._features.status
        if len(weights) == OF_TASTE.stop:
            return _GroupBlends(status, blend_of(nothing, weights[OF_TASTE]))
        *by_peers, by_chosen = weights[OF_PEERS]
        peers = blend_of(np.float32(by_chosen) * self._features.chosen, np.array(by_peers))
        return _GroupBlends(
            status, blend_of(nothing, weights[OF_TASTE]), blend_of(nothing, weights[OF_CHOICES]), peers
        )

    def backer(self, history: History) -> Floats | None:
        _, project_rows, times, location = history
        scores = np.empty(self._count, np.float32)
        return scores if score_one(self._bound, self._blend, project_rows, times, location, scores) else None

    def many(self, indptr: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write `backer`'s scores for histories in CSR form to `out`. False marks where it answers None."""
        check_block(indptr, project_rows, times, locations, out, self._count)
        return score_many(self._bound, self._blend, indptr, project_rows, times, locations, UNSOLVED, out)

    def group(self, query: GroupQuery) -> Floats | None:
        return hold_ranks(self._group, query, self._features.candidates, self._sizes)

    def _group(self, query: GroupQuery) -> Floats | None:
        blends = self._stored if len(query.project_rows) else self._ad_hoc
        if blends is None or (history := self._group_taste(query, blends)) is None:
            return None
        history += blends.status
        return history

    def _group_taste(self, query: GroupQuery, blends: _GroupBlends) -> Floats | None:
        total = self._members(query.members, blends.members, query.aggregation)
        known = total is not None
        total = np.zeros(self._count, np.float32) if total is None else total
        if blends.choices is not None and blends.peers is not None:
            part = np.empty_like(total)
            for bound, blend in (self._bound, blends.choices), (self._features.of_groups, blends.peers):
                known |= score_one(bound, blend, query.project_rows, query.times, UNKNOWN, part)
                total += part
        return total if known else None

    def _members(self, members: Sequence[History], blend: Floats, aggregation: Aggregation) -> Floats | None:
        """The log of the geometric mean, the mean or the least of the known members' odds."""
        sums, count = np.zeros((3, self._count), np.float32), 0
        least, weights = aggregation == "least_misery", blend[self._count :]
        for first in range(0, len(members), MEMBERS_AT_ONCE):
            histories, locations = pack(members[first : first + MEMBERS_AT_ONCE])
            logs, known = score_histories(self._bound, blend, histories, locations)
            edges = histories.indptr, histories.project_rows, histories.times
            lone = leave_own_out(self._bound, weights, *edges, locations, self._sizes, logs)
            scores = np.exp(logs.clip(-60.0, 60.0)) if aggregation == "average" else logs
            count = add_members(sums, scores, known, lone, least, count)
        if not least:
            take_mean(sums, count)
        if not count:
            return None
        return np.asarray(np.log(sums[TOTAL]) if aggregation == "average" else sums[TOTAL])

    def _rise(self, part: Floats, indices: Rows) -> Floats:
        """Over the mean open campaign."""
        is_open = self._features.candidates.is_open
        return np.asarray(part[indices] - part[is_open].sum() / max(is_open.sum(), 1), np.float32)

    def _status_rises(
        self, weights: Doubles, unseen: Floats | float, indices: Rows
    ) -> dict[ReasonKind, Floats]:
        parts = weights[OF_STATUS, None].astype(np.float32) * self._features.status
        return {
            "momentum": self._rise(parts[:LAUNCH].sum(axis=0) + unseen, indices),
            "new": self._rise(parts[LAUNCH:].sum(axis=0), indices),
        }

    def backer_reasons(self, history: History, indices: Rows) -> list[list[Reason]]:
        if self._backer_weights is None:
            return [[] for _ in indices]
        features, _ = each_feature(self._bound, self._count, len(TASTE), *pack([history]))
        parts = features[:, 0] * self._backer_weights[OF_TASTE, None].astype(np.float32)
        rises = self._status_rises(self._backer_weights, parts[UNSEEN], indices)
        rises["category"], rises["creator"] = parts[CATEGORY, indices], parts[CREATOR, indices]
        rises["place"] = parts[PLACE, indices] + parts[HOME, indices]

        # What the two walks add together is split among the backed projects as their visits are.
        rows, shares = history.project_rows, np.zeros((len(history.project_rows), len(indices)), np.float32)
        for feature, table in (WALK, self._features.walk), (STEPS, self._features.steps):
            visits = table.entries(rows, indices)
            shares += visits / np.maximum(visits.sum(axis=0), 1e-30) * parts[feature, indices].clip(0.0)
        shares *= (parts[WALK, indices] + parts[STEPS, indices]) / np.maximum(shares.sum(axis=0), 1e-30)
        return [
            _best_first([*backed_reasons(rows, shares[:, at]), *self._named(rises, at)])
            for at in range(len(indices))
        ]

    def group_reasons(self, query: GroupQuery, indices: Rows) -> list[list[Reason]]:
        weights = self._group_weights if len(query.project_rows) else self._backer_weights
        if weights is None or (scores := self.group(query)) is None:
            return [[] for _ in indices]
        blends, by_category = self._blends(weights), np.zeros(self._count, np.float32)
        # Only its own choices name a category. In a member's, the one item without it would be theirs.
        if blends.choices is not None:
            blend = blend_of(by_category, weights[OF_CHOICES] * (np.arange(len(TASTE)) == CATEGORY))
            score_one(self._bound, blend, query.project_rows, query.times, UNKNOWN, by_category)
        rises = self._status_rises(weights, 0.0, indices)
        rises["category"] = by_category[indices]
        rises["group_taste"] = self._rise(scores - blends.status - by_category, indices)
        return [_best_first(self._named(rises, at)) for at in range(len(indices))]

    @staticmethod
    def _named(rises: dict[ReasonKind, Floats], at: int) -> list[Reason]:
        return [Reason(kind, float(rise[at]), UNKNOWN) for kind, rise in rises.items()]
