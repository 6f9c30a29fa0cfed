"""Running totals of one project's pledges, from which its status follows.

Totals are sums over pledgers, so a change is applied by taking out what its pledgers added before and
putting in what they add now. Counting from nothing is the same step with nothing to take out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np

from app.data.amounts import NO_CURRENCY, UsualAmounts, campaign_currency, pledge_weights, usual_in
from app.data.dataset import Backings
from app.data.status import HALF_LIVES, StatusParams, decay, momentum_of, sigma
from app.domain.rows import BriefProject, RewardRow
from app.domain.status import Status
from app.domain.values import MAX_MONEY_DIGITS, Micros, money_text
from app.numerics.arrays import Doubles

EXACT = Context(prec=3 * MAX_MONEY_DIGITS)  # room for any sum of valid amounts


class PledgeFacts(NamedTuple):
    project_id: str
    backer_id: str | None
    group_id: str | None
    money: str | None
    currency: str  # of `money`; NO_CURRENCY: the project's
    reward_id: str | None
    state: str
    placed_at: Micros | None  # to compare with the time of the platform's totals
    counted_at: Micros | None
    revision: int


ANONYMOUS = None, None
"""The pledger of an anonymous pledge. Each of those counts as a backer of its own."""


def pledger(pledge: PledgeFacts) -> tuple[str | None, str | None]:
    """Who counts as one backer: the backer, or a group for its own choice. See also ANONYMOUS."""
    return (pledge.backer_id, None) if pledge.backer_id is not None else (None, pledge.group_id)


@dataclass(frozen=True)
class Basis:
    """Which pledges count toward money and claims: those after the platform's own totals. None: all."""

    money_after: Micros | None
    claims_after: dict[str, Micros | None]  # by limited tier

    @classmethod
    def of(cls, project: BriefProject, rewards: Sequence[RewardRow]) -> "Basis":
        limited = [tier for tier in rewards if tier.limit is not None]
        return cls(
            None if project.pledged is None else project.total_at,
            {tier.id: None if tier.claimed is None else tier.updated_at for tier in limited},
        )

    def earliest(self) -> Micros | None:
        """No pledge up to this time counts."""
        times = [self.money_after, *self.claims_after.values()]
        return None if None in times else min(time for time in times if time is not None)

    def latest(self) -> Micros | None:
        """The time of the platform's latest total. None: it has sent none."""
        times = self.money_after, *self.claims_after.values()
        return max((time for time in times if time is not None), default=None)


@dataclass(frozen=True)
class Tally:
    basis: Basis
    currency: str | None  # the project's
    as_of: Micros
    backers: int = 0
    weighted_backers: float = 0.0
    momentum: list[float] = field(default_factory=lambda: [0.0] * len(HALF_LIVES))
    paid_in: dict[str, int] = field(default_factory=dict)  # the number of active pledges by currency
    raised: dict[str, str] = field(default_factory=dict)  # by currency
    claims: dict[str, int] = field(default_factory=dict)
    points: int = 0  # the length of the stored history

    def with_backers(
        self, before: Sequence[PledgeFacts], after: Sequence[PledgeFacts], now: Micros, usual: UsualAmounts
    ) -> "Tally":
        """Given all pledges of some pledgers, as they were and as they are."""
        held = np.array([self.backers, self.weighted_backers, *decayed(self.momentum, self.as_of, now)])
        sums = held + self._backer_sums(after, now, usual) - self._backer_sums(before, now, usual)
        backers, weighted, *momentum = np.clip(sums, 0, sums[0]).tolist()
        paid_in = dict(self.paid_in)
        for sign, pledge in _active(before, after):
            paid_in[pledge.currency] = paid_in.get(pledge.currency, 0) + sign
        counts = {"backers": round(backers), "weighted_backers": weighted, "paid_in": paid_in}
        return replace(self, as_of=now, momentum=momentum, **counts)

    def fills_a_backing(self, pledges: Sequence[PledgeFacts], usual: UsualAmounts) -> bool:
        """Whether these pledges of one backer count in full, so that later ones add nothing."""
        return bool(self._backer_sums(pledges, self.as_of, usual)[1] >= 1)

    def _backer_sums(self, pledges: Sequence[PledgeFacts], now: Micros, usual: UsualAmounts) -> Doubles:
        """Their backers, weighted backers and momentum."""
        if not (kept := [pledge for pledge in pledges if pledge.state != "canceled"]):
            return np.zeros(2 + len(HALF_LIVES))
        numbers: dict[object, int] = {}
        keys = (at if who == ANONYMOUS else who for at, who in enumerate(map(pledger, kept)))
        owners = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
        amounts = np.array([pledge.money for pledge in kept], float)
        currencies = [pledge.currency or self.currency or NO_CURRENCY for pledge in kept]
        active = [pledge.state == "active" for pledge in kept]
        weights = pledge_weights(amounts, usual_in(usual, currencies)) * active
        times = np.array([pledge.counted_at for pledge in kept], float) / 1e6
        _, _, times, weights = Backings.of(owners, owners, np.zeros_like(owners), times, weights)
        return np.array([len(weights), weights.sum(), *momentum_of(weights, times, now / 1e6).sum(axis=1)])

    def with_funds(self, before: Iterable[PledgeFacts], after: Iterable[PledgeFacts]) -> "Tally":
        basis, claims = self.basis, dict(self.claims)
        raised = {currency: Decimal(total) for currency, total in self.raised.items()}
        for sign, pledge in _active(before, after):
            if pledge.money and _is_after(pledge, basis.money_after):
                raised[pledge.currency] = EXACT.fma(
                    sign, Decimal(pledge.money), raised.get(pledge.currency, 0)
                )
            tier = pledge.reward_id
            if tier in basis.claims_after and _is_after(pledge, basis.claims_after[tier]):
                claims[tier] = claims.get(tier, 0) + sign
        totals = {currency: money_text(total) for currency, total in sorted(raised.items()) if total}
        return replace(self, raised=totals, claims=claims)

    def rebased(self, basis: Basis, pledges: Iterable[PledgeFacts]) -> "Tally":
        """Given every pledge after `basis.earliest()`."""
        return replace(self, basis=basis, raised={}, claims={}).with_funds((), pledges)

    def status(self, project: BriefProject, rewards: Sequence[RewardRow], params: StatusParams) -> Status:
        currency, left_out = campaign_currency(self.currency, self.paid_in), dict(self.raised)
        pledged = Decimal(project.pledged or 0)
        for counted in {NO_CURRENCY, currency or NO_CURRENCY}:
            pledged = EXACT.add(pledged, Decimal(left_out.pop(counted, 0)))
        goal = Decimal(project.goal or 0)
        funded = float(pledged / goal) if goal else None
        gone = [
            (tier.claimed or 0) + self.claims.get(tier.id, 0) >= tier.limit
            for tier in rewards
            if tier.limit is not None
        ]
        sold_out = sum(gone) / len(gone) if gone else 0.0
        value = float(sigma(np.array(funded, float), np.array(sold_out), params))
        counts = self.backers, self.momentum, self.as_of, self.weighted_backers
        return Status(value, funded, money_text(pledged), sold_out, *counts, currency, left_out)


def decayed(momentum: Sequence[float], as_of: Micros, now: Micros) -> list[float]:
    later: list[float] = (decay(np.array([as_of / 1e6]), now / 1e6)[:, 0] * momentum).tolist()
    return later


def _active(before: Iterable[PledgeFacts], after: Iterable[PledgeFacts]) -> list[tuple[int, PledgeFacts]]:
    """Each with the sign of its change."""
    changes = ((sign, pledge) for sign, pledges in ((-1, before), (1, after)) for pledge in pledges)
    return [(sign, pledge) for sign, pledge in changes if pledge.state == "active"]


def _is_after(pledge: PledgeFacts, threshold: Micros | None) -> bool:
    return threshold is None or (pledge.placed_at is not None and pledge.placed_at > threshold)
