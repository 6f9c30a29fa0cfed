"""Each person's latest interactions, and the attention that all of them together pay to each project.

Both follow from the set of interactions alone, whatever their order and however often each is added.
Serving and training feed the same index, so they compute the same features.
"""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from app.domain.records import INTERACTION_KINDS
from app.numerics.arrays import DAY, Doubles, Offsets, Rows, kernel, offsets_of

VIEW, CLICK, FOLLOW, UNFOLLOW, CHECKOUT, IMPRESSION = range(len(INTERACTION_KINDS))
VIEWS, INTENTS, IMPRESSIONS = range(3)
FAMILY_OF = np.array([VIEWS, VIEWS, INTENTS, INTENTS, INTENTS, IMPRESSIONS])
MOST_KEPT = np.array([96, 64, 256])  # of each family, so that no number of views pushes a follow out

ATTENTION = {
    "views_1h": (VIEWS, DAY / 24),
    "views_1d": (VIEWS, DAY),
    "views_7d": (VIEWS, 7 * DAY),
    "intents_1d": (INTENTS, DAY),
    "intents_7d": (INTENTS, 7 * DAY),
    "impressions_7d": (IMPRESSIONS, 7 * DAY),
}
"""Decayed counts of people, by family and half-life."""
_FAMILIES, _HALF_LIVES = (np.array(column) for column in zip(*ATTENTION.values(), strict=True))
MOST_VOTES = 5.0  # that one person adds to a count over all projects together, so a crawler adds little

EVENT = np.dtype([("micros", np.int64), ("project", np.int32), ("kind", np.int32)])
Events = np.ndarray[Any, np.dtype[np.void]]
"""An array of EVENT. One person's are in order of time."""
NO_EVENTS: Events = np.empty(0, EVENT)

BYTES_A_PERSON = 170  # beside their events: the id, the object that holds them, and a slot in the dict


class InteractionLog(NamedTuple):
    """Many people's interactions, in order of time."""

    person_rows: Rows  # the backer row, or a higher number for someone who is no backer
    events: Events

    def before(self, time: float) -> "InteractionLog | None":
        count = int(np.searchsorted(self.events["micros"], time * 1e6))
        return InteractionLog(self.person_rows[:count], self.events[:count]) if count else None


class Browsing(NamedTuple):
    """One person's interactions, by project row, as they stood at a time."""

    events: Events
    now: float


def events_of(micros: Any, projects: Any, kinds: Any) -> Events:
    events = np.empty(len(micros), EVENT)
    events["micros"], events["project"], events["kind"] = micros, projects, kinds
    return events


@kernel(inline="always")
def _compare(one: Any, other: Any) -> int:
    difference: int = (one.micros - other.micros) or (one.project - other.project) or (one.kind - other.kind)
    return difference


@kernel()
def _merge(old: Events, new: Events, since: int, out: Events) -> int:
    """Write the latest distinct ones of each family to the start of `out`, and give their number."""
    left, at, old_at, new_at = MOST_KEPT.copy(), len(out), len(old) - 1, len(new) - 1
    while old_at >= 0 or new_at >= 0:
        if new_at < 0 or (old_at >= 0 and _compare(old[old_at], new[new_at]) > 0):
            event, old_at = old[old_at], old_at - 1
        else:
            event, new_at = new[new_at], new_at - 1
        is_repeat = at < len(out) and _compare(event, out[at]) == 0
        if event.micros >= since and left[FAMILY_OF[event.kind]] and not is_repeat:
            left[FAMILY_OF[event.kind]] -= 1
            at -= 1
            out[at] = event
    for place in range(len(out) - at):
        out[place] = out[at + place]
    return len(out) - at


@kernel(fastmath=True)
def _add_votes(events: Events, family: int, sign: float, now: float, counts: Doubles, seen: Rows) -> None:
    """One person's part of a family's counts: the latest event for each project. `seen` is all zeros."""
    latest, votes, size = np.empty(MOST_KEPT[family], np.int32), np.empty(MOST_KEPT[family]), 0
    for at in range(len(events) - 1, -1, -1):
        event = events[at]
        if FAMILY_OF[event.kind] == family and not seen[event.project]:
            seen[event.project], latest[size] = 1, at
            size += event.kind != UNFOLLOW
    for event in events:
        seen[event.project] = 0
    for column in range(len(_FAMILIES) if size else 0):
        if _FAMILIES[column] == family:
            rate, last = 1e-6 / _HALF_LIVES[column], events[latest[0]].micros
            for slot in range(size):
                votes[slot] = np.exp2(max((events[latest[slot]].micros - last) * rate, -60.0))
            scale = sign * min(MOST_VOTES / votes[:size].sum(), 1.0) * np.exp2((last - now * 1e6) * rate)
            for slot in range(size):
                counts[events[latest[slot]].project, column] += scale * votes[slot]


@kernel()
def _update(
    old: Events,
    old_indptr: Offsets,
    new: Events,
    new_indptr: Offsets,
    since: int,
    now: float,
    counts: Doubles,
    seen: Rows,
) -> tuple[Events, Offsets]:
    """Each person's events from `since` on. `counts` loses their old votes and gains their new ones."""
    merged, indptr = np.empty(len(old) + len(new), EVENT), np.zeros(len(old_indptr), np.int64)
    for person in range(len(indptr) - 1):
        before = old[old_indptr[person] : old_indptr[person + 1]]
        added = new[new_indptr[person] : new_indptr[person + 1]]
        after = merged[indptr[person] : indptr[person] + len(before) + len(added)]
        after = after[: _merge(before, added, since, after)]
        indptr[person + 1] = indptr[person] + len(after)
        changed = 7 if len(before) and before[0].micros < since else 0
        for event in added:
            changed |= 1 << FAMILY_OF[event.kind]
        for family in range(len(MOST_KEPT)):
            if changed >> family & 1:
                _add_votes(before, family, -1.0, now, counts, seen)
                _add_votes(after, family, 1.0, now, counts, seen)
    return merged[: indptr[-1]], indptr


class InteractionIndex:
    """One thread at a time changes it; any may read. Projects are numbered from 0 by the caller."""

    def __init__(self, now: float) -> None:
        self.people: dict[Hashable, bytes] = {}
        self.size = 0  # about how many bytes it holds
        self._attention = now, np.zeros((0, len(ATTENTION)))  # as of a time, by project
        self._seen = np.zeros(0, np.int32)

    def events(self, person: Hashable) -> Events:
        return np.frombuffer(packed, EVENT) if (packed := self.people.get(person)) else NO_EVENTS

    def attention(self, projects: Rows, now: float) -> Doubles:
        """Shape (counts, projects). A project may be UNKNOWN."""
        as_of, counts = self._attention
        known, found = (projects >= 0) & (projects < len(counts)), np.zeros((len(projects), len(ATTENTION)))
        found[known] = counts[projects[known]] * np.exp2(min(as_of - now, DAY) / _HALF_LIVES)
        return np.ascontiguousarray(np.where(found > 1e-6, found, 0.0).T)  # the rest is rounding

    def add(self, people: Sequence[Hashable], events: Events, now: float, since: int = -(2**62)) -> None:
        """Each event with its person. None may be much later than `now`. Those before `since` are dropped."""
        numbers: dict[Hashable, int] = {}
        owners = np.array([numbers.setdefault(person, len(numbers)) for person in people], np.int32)
        order = np.lexsort((events["kind"], events["project"], events["micros"], owners))
        self._replace(list(numbers), events[order], offsets_of(owners, len(numbers)), now, since)

    def drop(self, people: Sequence[Hashable], now: float) -> None:
        self._replace(people, NO_EVENTS, np.zeros(len(people) + 1, np.int64), now, 2**62)

    def last_times(self) -> tuple[list[Hashable], Offsets]:
        """Everyone, and the time of their latest event."""
        lasts = b"".join([packed[-EVENT.itemsize :] for packed in self.people.values()])
        return list(self.people), np.frombuffer(lasts, EVENT)["micros"]

    def _replace(self, who: Sequence[Hashable], new: Events, indptr: Offsets, now: float, since: int) -> None:
        people, (as_of, counts) = self.people, self._attention
        if (missing := int(new["project"].max(initial=-1)) + 1 - len(counts)) > 0:
            counts = np.vstack((counts, np.zeros((missing + len(counts) // 4, len(ATTENTION)))))
            self._seen = np.zeros(len(counts), np.int32)
        if now - as_of > _HALF_LIVES.min():  # so that new votes stay near 1
            as_of, counts = now, counts * np.exp2((as_of - now) / _HALF_LIVES)
        held = [people.get(person, b"") for person in who]
        old = np.frombuffer(bytearray().join(held), EVENT)
        old_indptr = np.cumsum([0, *map(len, held)]) // EVENT.itemsize
        merged, bounds = _update(old, old_indptr, new, indptr, since, as_of, counts, self._seen)
        self._attention, packed, count = (as_of, counts), merged.tobytes(), len(people)
        for person, (start, stop) in zip(who, pairwise((bounds * EVENT.itemsize).tolist()), strict=True):
            if start < stop:
                people[person] = packed[start:stop]
            else:
                people.pop(person, None)
        self.size += len(packed) - old.nbytes + BYTES_A_PERSON * (len(people) - count)
