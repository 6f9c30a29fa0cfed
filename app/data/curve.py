"""A campaign's status over time, counted again from its pledges' own times."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.amounts import NO_CURRENCY, UsualAmounts, pledge_weights, usual_in
from app.data.dataset import Backings
from app.data.status import StatusParams, decay, momentum_of
from app.data.tally import EXACT, Basis, Tally
from app.domain.rows import BriefProject, RewardRow
from app.domain.status import Status
from app.domain.values import EARLIEST, Micros, money_text
from app.numerics.arrays import Doubles, Offsets

MAX_POINTS = 200
NEVER: Micros = 2**62

Times = NDArray[np.int64]
Objects = NDArray[np.object_]


class TimedPledges(NamedTuple):
    """One campaign's pledges, by column. A time that is not known is EARLIEST."""

    pledger: Offsets  # numbered; each anonymous pledge has a number of its own
    money: Objects
    currency: Objects
    reward_id: Objects  # empty: none
    placed_at: Times  # to compare with the time of the platform's totals
    made_at: Times
    withdrawn_at: Times  # when its money stopped counting; NEVER while it is active
    is_canceled: NDArray[np.bool_]  # from then on it does not make a backer either


def status_curve(
    project: BriefProject,
    tiers: Sequence[RewardRow],
    pledges: TimedPledges,
    stored: Sequence[Status],
    until: Micros,
    params: StatusParams,
    usual: UsualAmounts,
) -> list[Status]:
    """At the launch and at each change up to `until`, or at MAX_POINTS of those, evenly spaced among them.

    A record holds only the platform's latest totals. The earlier ones are in the `stored` statuses, and
    before those there are only the pledges.
    """
    times = np.append(pledges.made_at, pledges.withdrawn_at)
    times = times[(times > EARLIEST) & (times <= until)]
    first_known = times.min(initial=project.updated_at or until)
    times = np.append(times, first_known if project.launched_at is None else project.launched_at)
    reported_at = Basis.of(project, tiers).latest() or EARLIEST
    kept = {status.as_of: status for status in stored if status.as_of < reported_at}
    first_stored = min(kept, default=reported_at)
    times = np.union1d(times[(times < first_stored) | (times >= reported_at)], [reported_at, *kept])
    moments = times[(times > EARLIEST) & (times <= until)]
    if len(moments) > MAX_POINTS:
        moments = moments[np.linspace(0, len(moments) - 1, MAX_POINTS).round().astype(int)]

    unreported = project._replace(pledged=None), [tier._replace(claimed=None) for tier in tiers]
    return [
        *_counted(*unreported, pledges, moments[moments < first_stored], params, usual),
        *(kept[time] for time in moments.tolist() if time in kept),
        *_counted(project, tiers, pledges, moments[moments >= reported_at], params, usual),
    ]


def _counted(
    project: BriefProject,
    tiers: Sequence[RewardRow],
    pledges: TimedPledges,
    moments: Times,
    params: StatusParams,
    usual: UsualAmounts,
) -> Iterator[Status]:
    if not len(moments):
        return
    # The places of the moment from which each pledge counts, and of that from which it no longer does
    spans = moments.searchsorted(pledges.made_at), moments.searchsorted(pledges.withdrawn_at)
    sums = _backer_sums(pledges, *spans, moments / 1e6, project.currency, usual)
    funds = _funds(pledges, *spans, len(moments), Tally(Basis.of(project, tiers), project.currency, EARLIEST))
    for tally, as_of, (backers, weighted, *momentum) in zip(
        funds, moments.tolist(), sums.tolist(), strict=True
    ):
        counts = {"backers": round(backers), "weighted_backers": weighted, "momentum": momentum}
        yield replace(tally, as_of=as_of, **counts).status(project, tiers, params)


def _backer_sums(
    pledges: TimedPledges,
    starts: Offsets,
    stops: Offsets,
    moments: Doubles,
    currency: str | None,
    usual: UsualAmounts,
) -> Doubles:
    """Backers, weighted backers and momentum; shape (moments, sums).

    A pledger has a version for each moment at which their pledges change, and it counts until their next.
    """
    size, width = len(moments), len(moments) + 1
    first, withdrawn, after = (pledges.pledger * width + place for place in (starts, stops, width))
    versions = np.union1d(first, withdrawn[stops < size])
    # Each pledge once for each version that has it
    lows, highs = versions.searchsorted([first, np.where(pledges.is_canceled, withdrawn, after)])
    held = np.repeat(np.arange(len(lows)), highs - lows)
    holders = np.arange(len(held)) + (highs - np.cumsum(highs - lows))[held]

    currencies = np.where(pledges.currency == NO_CURRENCY, currency or NO_CURRENCY, pledges.currency)
    weights = pledge_weights(pledges.money.astype(float), usual_in(usual, currencies.tolist()))
    weights = weights[held] * (versions[holders] < withdrawn[held])
    times = np.where(pledges.made_at > EARLIEST, pledges.made_at / 1e6, np.nan)[held]
    holders, _, times, weights = Backings.of(holders, holders, np.zeros_like(holders), times, weights)

    pledgers, begins = np.divmod(versions, width)
    ends = np.where(np.diff(pledgers, append=-1) == 0, np.roll(begins, -1), size)

    def added_at(places: Offsets) -> Doubles:
        momentum = momentum_of(weights, times - moments.take(places, mode="clip"), 0.0)
        return np.array([np.bincount(places, part, width) for part in (None, weights, *momentum)], float)

    sums = (added_at(begins[holders]) - added_at(ends[holders])).T[:size]
    for at, kept in enumerate(decay(moments[:-1] - moments[1:], 0.0).T):
        sums[at + 1] += sums[at] * (1, 1, *kept)
    return np.asarray(sums.clip(0, sums[:, :1]))


def _funds(
    pledges: TimedPledges, starts: Offsets, stops: Offsets, size: int, tally: Tally
) -> Iterator[Tally]:
    """The tally with the money and claims of each moment. Pledges that are alike are added at once."""

    def if_later(values: Objects, time: Micros | None) -> Any:
        return values if time is None else np.where(pledges.placed_at > time, values, np.array(None))

    money, tiers = if_later(pledges.money, tally.basis.money_after), np.full(len(starts), None)
    for tier, time in tally.basis.claims_after.items():
        tiers = np.where(pledges.reward_id == tier, if_later(pledges.reward_id, time), tiers)
    changes = defaultdict(list)
    for sign, places in ((1, starts), (-1, stops)):
        columns = (column[places < size].tolist() for column in (places, pledges.currency, money, tiers))
        for key, count in Counter(zip(*columns, strict=True)).items():
            changes[key[0]].append((sign * count, key))
    paid_in, claims, raised = Counter[str](), Counter[str](), defaultdict[str, Decimal](Decimal)
    for at in range(size):
        for count, (_, currency, amount, tier) in changes[at]:
            paid_in[currency] += count
            if tier is not None:
                claims[tier] += count
            if amount:
                raised[currency] = EXACT.fma(count, Decimal(amount), raised[currency])
        totals = {currency: money_text(total) for currency, total in sorted(raised.items()) if total}
        yield replace(tally, paid_in=dict(paid_in), raised=totals, claims=dict(claims))
