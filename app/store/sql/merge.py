"""Which version of a record wins. The outcome never depends on the order in which dated writes arrive.

A version is dated when the platform gave it an `updated_at`. An undated one shows its time of arrival
there instead. The two kinds of time come from different clocks, so an undated version also keeps the last
time that the platform gave, and dated writes are compared with that.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from app.domain.rows import LIVE, Outcome
from app.domain.values import CLOCK_SKEW, EARLIEST, Micros

Row = tuple[Any, ...]
"""A record with its key first and its `updated_at`, which may be None, last."""

Progress = Callable[[Row], tuple[Any, ...]]
"""How far a version has come: its stage of life, then its totals."""


@dataclass(frozen=True)
class Arrival:
    """When and how a batch arrived."""

    at: Micros
    saved_at: Micros | None = None  # for a file, when it was last saved; None over HTTP
    is_dump: bool = False

    @property
    def received_at(self) -> Micros | None:
        return self.at if self.saved_at is None else None


class Version(NamedTuple):
    row: Row  # its `updated_at` is filled in
    received_at: Micros | None
    last_dated_at: Micros | None  # None: it is dated itself

    @property
    def dated_at(self) -> Micros:
        """The latest `updated_at` that the platform gave the record."""
        return self.row[-1] if self.last_dated_at is None else self.last_dated_at

    @property
    def is_datable(self) -> bool:
        """Whether we know when it was true. An undated file may be of any age, and a placeholder has none."""
        return self.received_at is not None or (self.last_dated_at is None and self.row[-1] > EARLIEST)


def version_of(row: Row, arrival: Arrival, replaced: Version | None = None) -> Version:
    if row[-1] is not None:
        return Version(row, arrival.received_at, None)
    return Version((*row[:-1], arrival.at), arrival.received_at, replaced.dated_at if replaced else EARLIEST)


def no_progress(_: Row) -> tuple[int]:
    """For records that have neither a state nor a total."""
    return (LIVE,)


def precedence(row: Row, progress: Progress) -> tuple[Any, ...]:
    """Orders versions by time, the undated first, then by progress. Their content settles the rest."""
    return row[-1] is not None, row[-1] or 0, progress(row), repr(row[:-1])


def merge(
    keys: Sequence[Hashable],
    rows: Sequence[Row],
    stored: Mapping[Any, Version],
    arrival: Arrival,
    progress: Progress = no_progress,
) -> tuple[list[Outcome], dict[Any, Version]]:
    """Each row's outcome, and the versions to write by key."""
    winners: dict[Any, Version] = {}
    outcomes = []
    for key, row in zip(keys, rows, strict=True):
        held = winners.get(key) or stored.get(key)
        outcome = Outcome.CREATED if held is None else outcome_of(row, held, arrival, progress)
        if outcome is Outcome.CREATED or outcome is Outcome.UPDATED:
            winners[key] = version_of(row, arrival, held)
        outcomes.append(outcome)
    has_repeats = len(set(keys)) < len(keys)
    for key in stored.keys() & winners.keys() if has_repeats else ():
        row, _, last_dated_at = winners[key]
        as_sent = row if last_dated_at is None else (*row[:-1], None)
        if outcome_of(as_sent, stored[key], arrival, progress) is Outcome.DUPLICATE:
            del winners[key]  # the batch changed it and changed it back
    return outcomes, winners


def outcome_of(row: Row, held: Version, arrival: Arrival, progress: Progress = no_progress) -> Outcome:
    if row[:-1] == held.row[:-1] and row[-1] in (None, held.row[-1]):
        # A webhook that confirms a file's stop is kept, so that an older file cannot undo the stop.
        confirms = arrival.saved_at is None and not held.is_datable and progress(row)[0] > LIVE
        return Outcome.UPDATED if confirms else Outcome.DUPLICATE
    wins = _undated_wins if row[-1] is None else _dated_wins
    return Outcome.UPDATED if wins(row, held, arrival, progress) else Outcome.STALE


def _undated_wins(row: Row, held: Version, arrival: Arrival, progress: Progress) -> bool:
    if arrival.saved_at is None or not held.is_datable:
        return True
    if held.received_at is not None and held.received_at > arrival.saved_at:
        return False
    # Copying a file renews its time, so that time is no proof that it knows of a stop or a launch.
    held_stage: int = progress(held.row)[0]
    return held_stage <= min(progress(row)[0], LIVE)


def _dated_wins(row: Row, held: Version, arrival: Arrival, progress: Progress) -> bool:
    time, held_time, horizon = row[-1], held.row[-1], arrival.at + CLOCK_SKEW
    if held.last_dated_at is None or arrival.is_dump:  # a dump's times are those that we stored
        return held_time > horizon or precedence(row, progress) > precedence(held.row, progress)
    if time < held.last_dated_at <= horizon:
        return False
    stops: bool = progress(row)[0] > max(progress(held.row)[0], LIVE)
    if held.received_at is None:
        return time != held.last_dated_at or stops
    is_later: bool = time > held_time or held_time > horizon
    return time != held.last_dated_at and (is_later or (stops and arrival.saved_at is None))
