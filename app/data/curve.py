"""A campaign's status over time, counted again from its pledges' own times."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from app.data.amounts import UsualAmounts
from app.data.status import StatusParams
from app.data.tally import ANONYMOUS, Basis, PledgeFacts, Tally, pledger
from app.domain.rows import ProjectRow, RewardRow
from app.domain.status import Status
from app.domain.values import EARLIEST, Micros

MAX_POINTS = 200


class TimedPledge(NamedTuple):
    facts: PledgeFacts
    withdrawn_at: Micros | None  # when it was canceled or refunded


class _Change(NamedTuple):
    time: Micros
    number: int  # of the pledge
    facts: PledgeFacts  # from then on


def _changes(pledges: Sequence[TimedPledge]) -> Iterator[_Change]:
    for number, (facts, withdrawn_at) in enumerate(pledges):
        made_at = EARLIEST if facts.counted_at is None else facts.counted_at
        if facts.counted_at is not None and withdrawn_at is not None and withdrawn_at > made_at:
            yield _Change(made_at, number, facts._replace(state="active"))
            yield _Change(withdrawn_at, number, facts)
        else:
            yield _Change(made_at, number, facts)


def status_curve(
    project: ProjectRow,
    tiers: Sequence[RewardRow],
    pledges: Sequence[TimedPledge],
    stored: Sequence[Status],
    until: Micros,
    params: StatusParams,
    usual: UsualAmounts,
) -> list[Status]:
    """At the launch and at each change up to `until`, or at MAX_POINTS of those, evenly spaced among them.

    A record holds only the platform's latest totals. The earlier ones are in the `stored` statuses, and
    before those there are only the pledges.
    """
    changes = sorted((change for change in _changes(pledges) if change.time <= until), key=lambda c: c[:2])
    times = {change.time for change in changes}
    known = (time for time in (*times, project.updated_at or until) if time > EARLIEST)
    times.add(min(known, default=until) if project.launched_at is None else project.launched_at)
    reported_at = Basis.of(project, tiers).latest() or EARLIEST
    kept = {status.as_of: status for status in stored if status.as_of < reported_at}
    first_stored = min(kept, default=reported_at)
    times = {time for time in times if not first_stored <= time < reported_at} | {reported_at, *kept}
    moments = sorted(time for time in times if EARLIEST < time <= until)
    if len(moments) > MAX_POINTS:
        moments = [moments[at] for at in np.linspace(0, len(moments) - 1, MAX_POINTS).round().astype(int)]

    unreported = project._replace(pledged=None), [tier._replace(claimed=None) for tier in tiers]
    early, late = [t for t in moments if t < first_stored], [t for t in moments if t >= reported_at]
    return [
        *_counted(*unreported, changes, early, params, usual),
        *(kept[time] for time in moments if time in kept),
        *_counted(project, tiers, changes, late, params, usual),
    ]


def _counted(
    project: ProjectRow,
    tiers: Sequence[RewardRow],
    changes: Sequence[_Change],
    moments: Sequence[Micros],
    params: StatusParams,
    usual: UsualAmounts,
) -> Iterator[Status]:
    tally, waiting = Tally(Basis.of(project, tiers), project.currency, EARLIEST), deque(changes)
    held: defaultdict[object, dict[int, PledgeFacts]] = defaultdict(dict)  # by pledger, then by number
    for moment in moments:
        earlier: dict[object, list[PledgeFacts]] = {}
        while waiting and waiting[0].time <= moment:
            _, number, facts = waiting.popleft()
            who = number if pledger(facts) == ANONYMOUS else pledger(facts)
            if who not in earlier:
                earlier[who] = list(held[who].values())
            held[who][number] = facts
        before = [facts for theirs in earlier.values() for facts in theirs]
        after = [facts for who in earlier for facts in held[who].values()]
        tally = tally.with_backers(before, after, moment, usual).with_funds(before, after)
        yield tally.status(project, tiers, params)
