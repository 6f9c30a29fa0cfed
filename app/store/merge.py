"""Which version of a record wins. The outcome never depends on the order in which dated writes arrive."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from app.domain.rows import Outcome
from app.domain.values import Micros

Row = tuple[Any, ...]
"""A record with its key first and its `updated_at`, which may be None, last."""


@dataclass(frozen=True)
class Arrival:
    """When and how a batch arrived."""

    at: Micros
    saved_at: Micros | None = None  # for a file, when it was last saved; None over HTTP

    @property
    def received_at(self) -> Micros | None:
        return self.at if self.saved_at is None else None

    def outdated_by(self, received_at: Micros | None) -> bool:
        """A file cannot know better than a live write that came after it was saved."""
        return self.saved_at is not None and received_at is not None and received_at > self.saved_at


class Stored(NamedTuple):
    row: Row
    received_at: Micros | None


def _tie_break(content: Row) -> str:
    # Any fixed order would do. This one puts "canceled" after "active" and "suspended" after "live".
    return repr(content)


def merge(
    keys: Sequence[Hashable], rows: Sequence[Row], stored: Mapping[Any, Stored], arrival: Arrival
) -> tuple[list[Outcome], dict[Any, Row]]:
    """Each row's outcome, and the rows to write by key. A winner with no `updated_at` still has none."""
    winners = dict(zip(keys, rows, strict=True))
    if not stored and len(winners) == len(rows):
        return [Outcome.CREATED] * len(rows), winners

    winners.clear()
    outcomes = []
    for key, row in zip(keys, rows, strict=True):
        before = stored.get(key)
        current = winners.get(key) or (before and before.row)
        outcome = Outcome.CREATED if current is None else _against(row, current, arrival)
        if (
            outcome is Outcome.UPDATED
            and row[-1] is None
            and before
            and arrival.outdated_by(before.received_at)
        ):
            outcome = Outcome.STALE
        if outcome in (Outcome.CREATED, Outcome.UPDATED):
            winners[key] = row
        outcomes.append(outcome)
    for key in stored.keys() & winners.keys():
        if _against(winners[key], stored[key].row, arrival) is Outcome.DUPLICATE:
            del winners[key]  # the batch changed it and changed it back
    return outcomes, winners


def _against(row: Row, current: Row, arrival: Arrival) -> Outcome:
    content, time = row[:-1], row[-1]
    held, held_time = current[:-1], current[-1]
    if content == held and time in (None, held_time):
        return Outcome.DUPLICATE
    if time is None and held_time is None and arrival.saved_at is None:
        return Outcome.UPDATED  # undated twins in one HTTP batch: the later one arrived later
    time, held_time = (arrival.at if when is None else when for when in (time, held_time))
    if time != held_time:
        return Outcome.UPDATED if time > held_time else Outcome.STALE
    return Outcome.UPDATED if _tie_break(content) > _tie_break(held) else Outcome.STALE
