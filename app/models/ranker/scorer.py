"""The ranker bound to a board: scores for backers and groups, and the reasons for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.models.arrays import UNKNOWN, Doubles, Floats, Mask, Offsets, Rows
from app.models.own_projects import TOTAL, Sizes, hold_ranks, take_mean
from app.models.personalrank import backed_reasons, check_block
from app.models.ranker.kernels import score_many, score_one
from app.models.ranker.members import add_members, leave_own_out
from app.models.ranker.signals import UNSOLVED, Signals, blend_of, each_signal, pack, score_histories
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
from app.models.scoring import Aggregation, Party, Reason, ReasonKind, Taste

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
        self, signals: Signals, backer_weights: Doubles | None, group_weights: Doubles | None
    ) -> None:
        self._signals, self._bound, self._count = signals, signals.of_backers, len(signals.board)
        self._sizes = Sizes.of(signals.board)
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
        status = weights[OF_STATUS].astype(np.float32) @ self._signals.status
        if len(weights) == OF_TASTE.stop:
            return _GroupBlends(status, blend_of(nothing, weights[OF_TASTE]))
        *by_peers, by_chosen = weights[OF_PEERS]
        peers = blend_of(np.float32(by_chosen) * self._signals.chosen, np.array(by_peers))
        return _GroupBlends(
            status, blend_of(nothing, weights[OF_TASTE]), blend_of(nothing, weights[OF_CHOICES]), peers
        )

    def backer(self, taste: Taste) -> Floats | None:
        _, project_rows, times, location = taste
        scores = np.empty(self._count, np.float32)
        return scores if score_one(self._bound, self._blend, project_rows, times, location, scores) else None

    def many(self, starts: Offsets, project_rows: Rows, times: Doubles, locations: Rows, out: Floats) -> Mask:
        """Write `backer`'s scores for histories in CSR form to `out`. False marks where it answers None."""
        check_block(starts, project_rows, times, locations, out, self._count)
        return score_many(self._bound, self._blend, starts, project_rows, times, locations, UNSOLVED, out)

    def group(self, party: Party) -> Floats | None:
        return hold_ranks(self._group, party, self._signals.board, self._sizes)

    def _group(self, party: Party) -> Floats | None:
        blends = self._stored if len(party.project_rows) else self._ad_hoc
        if blends is None or (taste := self._group_taste(party, blends)) is None:
            return None
        taste += blends.status
        return taste

    def _group_taste(self, party: Party, blends: _GroupBlends) -> Floats | None:
        total = self._members(party.members, blends.members, party.aggregation)
        known = total is not None
        total = np.zeros(self._count, np.float32) if total is None else total
        if blends.choices is not None and blends.peers is not None:
            part = np.empty_like(total)
            for bound, blend in (self._bound, blends.choices), (self._signals.of_groups, blends.peers):
                known |= score_one(bound, blend, party.project_rows, party.times, UNKNOWN, part)
                total += part
        return total if known else None

    def _members(self, members: Sequence[Taste], blend: Floats, aggregation: Aggregation) -> Floats | None:
        """The log of the geometric mean, the mean or the least of the known members' odds."""
        sums, count = np.zeros((3, self._count), np.float32), 0
        least, weights = aggregation == "least_misery", blend[self._count :]
        for first in range(0, len(members), MEMBERS_AT_ONCE):
            histories, locations = pack(members[first : first + MEMBERS_AT_ONCE])
            logs, known = score_histories(self._bound, blend, histories, locations)
            edges = histories.starts, histories.project_rows, histories.times
            lone = leave_own_out(self._bound, weights, *edges, locations, self._sizes, logs)
            scores = np.exp(logs.clip(-60.0, 60.0)) if aggregation == "average" else logs
            count = add_members(sums, scores, known, lone, least, count)
        if not least:
            take_mean(sums, count)
        if not count:
            return None
        return np.asarray(np.log(sums[TOTAL]) if aggregation == "average" else sums[TOTAL])

    def _rise(self, part: Floats, positions: Rows) -> Floats:
        """Over the mean open campaign."""
        is_open = self._signals.board.is_open
        return np.asarray(part[positions] - part[is_open].sum() / max(is_open.sum(), 1), np.float32)

    def _status_rises(
        self, weights: Doubles, unseen: Floats | float, positions: Rows
    ) -> dict[ReasonKind, Floats]:
        parts = weights[OF_STATUS, None].astype(np.float32) * self._signals.status
        return {
            "momentum": self._rise(parts[:LAUNCH].sum(axis=0) + unseen, positions),
            "new": self._rise(parts[LAUNCH:].sum(axis=0), positions),
        }

    def backer_reasons(self, taste: Taste, positions: Rows) -> list[list[Reason]]:
        if self._backer_weights is None:
            return [[] for _ in positions]
        signals, _ = each_signal(self._bound, self._count, len(TASTE), *pack([taste]))
        parts = signals[:, 0] * self._backer_weights[OF_TASTE, None].astype(np.float32)
        rises = self._status_rises(self._backer_weights, parts[UNSEEN], positions)
        rises["category"], rises["creator"] = parts[CATEGORY, positions], parts[CREATOR, positions]
        rises["place"] = parts[PLACE, positions] + parts[HOME, positions]

        # What the two walks add together is split among the backed projects as their visits are.
        rows, shares = taste.project_rows, np.zeros((len(taste.project_rows), len(positions)), np.float32)
        for signal, table in (WALK, self._signals.walk), (STEPS, self._signals.steps):
            visits = table.entries(rows, positions)
            shares += visits / np.maximum(visits.sum(axis=0), 1e-30) * parts[signal, positions].clip(0.0)
        shares *= (parts[WALK, positions] + parts[STEPS, positions]) / np.maximum(shares.sum(axis=0), 1e-30)
        return [
            _best_first([*backed_reasons(rows, shares[:, at]), *self._named(rises, at)])
            for at in range(len(positions))
        ]

    def group_reasons(self, party: Party, positions: Rows) -> list[list[Reason]]:
        weights = self._group_weights if len(party.project_rows) else self._backer_weights
        if weights is None or (scores := self.group(party)) is None:
            return [[] for _ in positions]
        blends, by_category = self._blends(weights), np.zeros(self._count, np.float32)
        # Only its own choices name a category. In a member's, the one item without it would be theirs.
        if blends.choices is not None:
            blend = blend_of(by_category, weights[OF_CHOICES] * (np.arange(len(TASTE)) == CATEGORY))
            score_one(self._bound, blend, party.project_rows, party.times, UNKNOWN, by_category)
        rises = self._status_rises(weights, 0.0, positions)
        rises["category"] = by_category[positions]
        rises["group_taste"] = self._rise(scores - blends.status - by_category, positions)
        return [_best_first(self._named(rises, at)) for at in range(len(positions))]

    @staticmethod
    def _named(rises: dict[ReasonKind, Floats], at: int) -> list[Reason]:
        return [Reason(kind, float(rise[at]), UNKNOWN) for kind, rise in rises.items()]
