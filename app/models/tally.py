"""Running totals of one project's pledges, from which its status follows.

Totals are sums over pledgers, so a change is applied by taking out what its pledgers added before and
putting in what they add now. Counting from nothing is the same step with nothing to take out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np

from app.domain.rows import ProjectRow, RewardRow
from app.domain.status import Status
from app.domain.values import MAX_MONEY_DIGITS, Micros, money_text
from app.models.status import HALF_LIVES, StatusParams, decay, sigma

_EXACT = Context(prec=3 * MAX_MONEY_DIGITS)  # room for any sum of valid amounts


class PledgeFacts(NamedTuple):
    project_id: str
    backer_id: str | None
    group_id: str | None
    amount: str | None
    currency: str | None
    reward_id: str | None
    state: str
    created_at: Micros | None
    counted_at: Micros | None
    revision: int


def pledger(pledge: PledgeFacts) -> tuple[str | None, str | None]:
    """Who counts as one backer: the backer, or a group for its own choice."""
    return (pledge.backer_id, None) if pledge.backer_id is not None else (None, pledge.group_id)


@dataclass(frozen=True)
class Basis:
    """Which pledges count toward money and claims. A time of None counts all of them."""

    currency: str | None
    money_after: Micros | None
    claims_after: dict[str, Micros | None]  # by limited tier

    @classmethod
    def of(cls, project: ProjectRow, rewards: Sequence[RewardRow]) -> "Basis":
        limited = [tier for tier in rewards if tier.limit is not None]
        return cls(
            project.currency,
            None if project.pledged is None else project.updated_at,
            {tier.id: None if tier.claimed is None else tier.updated_at for tier in limited},
        )

    def earliest(self) -> Micros | None:
        """No pledge up to this time counts."""
        times = [self.money_after, *self.claims_after.values()]
        return None if None in times else min(time for time in times if time is not None)


@dataclass(frozen=True)
class Tally:
    basis: Basis
    as_of: Micros
    backers: int = 0
    momentum: list[float] = field(default_factory=lambda: [0.0] * len(HALF_LIVES))
    raised: str = "0"
    claims: dict[str, int] = field(default_factory=dict)
    points: int = 0  # the length of the stored history

    def with_crowd(self, before: Iterable[PledgeFacts], after: Iterable[PledgeFacts], now: Micros) -> "Tally":
        """Given all pledges of some pledgers, as they were and as they are."""
        old, new = _latest_times(before), _latest_times(after)
        backers = self.backers + len(new) - len(old)
        momentum = np.array(decayed(self.momentum, self.as_of, now))
        momentum += decay(np.array(new), now / 1e6).sum(axis=1) - decay(np.array(old), now / 1e6).sum(axis=1)
        return replace(self, as_of=now, backers=backers, momentum=np.clip(momentum, 0, backers).tolist())

    def with_funds(self, before: Iterable[PledgeFacts], after: Iterable[PledgeFacts]) -> "Tally":
        basis, raised, claims = self.basis, Decimal(self.raised), dict(self.claims)
        for sign, pledges in ((-1, before), (1, after)):
            for pledge in pledges:
                if pledge.state != "active":
                    continue
                same_currency = pledge.currency in (None, basis.currency)
                if pledge.amount and same_currency and _is_after(pledge, basis.money_after):
                    raised = _EXACT.fma(sign, Decimal(pledge.amount), raised)
                tier = pledge.reward_id
                if tier in basis.claims_after and _is_after(pledge, basis.claims_after[tier]):
                    claims[tier] = claims.get(tier, 0) + sign
        return replace(self, raised=money_text(raised), claims=claims)

    def rebased(self, basis: Basis, pledges: Iterable[PledgeFacts]) -> "Tally":
        """Given every pledge after `basis.earliest()`."""
        return replace(self, basis=basis, raised="0", claims={}).with_funds((), pledges)

    def status(self, project: ProjectRow, rewards: Sequence[RewardRow], params: StatusParams) -> Status:
        pledged = _EXACT.add(Decimal(project.pledged or 0), Decimal(self.raised))
        goal = Decimal(project.goal or 0)
        funded = float(pledged / goal) if goal else None
        gone = [
            (tier.claimed or 0) + self.claims.get(tier.id, 0) >= tier.limit
            for tier in rewards
            if tier.limit is not None
        ]
        sold_out = sum(gone) / len(gone) if gone else 0.0
        value = float(sigma(np.array(funded, float), np.array(sold_out), params))
        return Status(value, funded, money_text(pledged), sold_out, self.backers, self.momentum, self.as_of)


def decayed(momentum: Sequence[float], as_of: Micros, now: Micros) -> list[float]:
    later: list[float] = (decay(np.array([as_of / 1e6]), now / 1e6)[:, 0] * momentum).tolist()
    return later


def _latest_times(pledges: Iterable[PledgeFacts]) -> list[float]:
    """One time for each pledger: their latest, or -inf, which adds no momentum."""
    latest: dict[object, float] = {}
    for pledge in pledges:
        if pledge.state != "canceled":
            who, time = pledger(pledge), -np.inf if pledge.counted_at is None else pledge.counted_at / 1e6
            latest[who] = max(time, latest.get(who, time))
    return list(latest.values())


def _is_after(pledge: PledgeFacts, threshold: Micros | None) -> bool:
    created_at = pledge.counted_at if pledge.created_at is None else pledge.created_at
    return threshold is None or (created_at is not None and created_at > threshold)
