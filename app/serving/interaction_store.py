"""The interactions that a process holds: the latest people's, within a bound. It outlives any one view."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np

from app.data.interactions import Browsing, InteractionIndex, events_of
from app.data.vocabulary import GrowingVocabulary, Vocabulary
from app.domain.durations import DAY
from app.domain.values import CLOCK_SKEW, Micros
from app.numerics.arrays import UNKNOWN, Doubles, Rows
from app.services.deployment import Deployment
from app.services.interactions import retained_since
from app.store.sql import interactions
from app.store.sql.database import Connection, server_of
from app.store.sql.interactions import EVERYONE, Progress, Usable

MOST_BYTES = 300 << 20
KEPT_SHARE = 0.9  # of that, after the people who were active longest ago have been dropped
MOST_PROJECTS = 500_000  # anyone may name any project, so their ids are bounded too
PEOPLE_AT_ONCE = 20_000


class Held:
    """An index, and the ids of the projects that it numbers."""

    def __init__(self, now: float) -> None:
        self.index, self.projects = InteractionIndex(now), GrowingVocabulary(Vocabulary.of([]))


class InteractionStore:
    """Any thread may read it or have it catch up."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._changing = deployment, threading.Lock()
        self.held = Held(deployment.clock())
        self.progress, self._server = Progress("", 0, 0, 0), ""
        self.since = retained_since(deployment)
        self._next_time: Micros | None = None  # of the first that lies ahead of the clock, as in a preview
        self._expired_day = 0

    def catch_up(self) -> None:
        with self._changing, self._deployment.database.reading(patient=False) as connection:
            seen, progress = self.progress, interactions.read_progress(connection)
            self._now, self.since = self._deployment.now(), retained_since(self._deployment)
            rewritten = []
            if progress.rewritten_in > seen.main_revision and seen.database_id:
                rewritten = interactions.rewritten_since(connection, seen.main_revision)
            if EVERYONE in rewritten or self._must_reload(connection, progress):
                self._reload(connection)
            elif progress.revision > seen.revision:
                if rewritten:
                    self.held.index.drop(rewritten, self._now / 1e6)
                    self._add(self.held, interactions.usable_of(connection, rewritten))
                self._add(self.held, interactions.usable_since(connection, seen.revision))
            if self._expired_day != self.since // DAY:
                self._drop_oldest(self.held.index)
            self.progress, self._server = progress, server_of(connection)

    def _must_reload(self, connection: Connection, progress: Progress) -> bool:
        """As for a view, any new server may have lost writes."""
        return (
            (progress.database_id, server_of(connection)) != (self.progress.database_id, self._server)
            or progress.revision < self.progress.revision
            or len(self.held.projects) > 2 * MOST_PROJECTS
            or (self._next_time is not None and self._next_time <= self._now + CLOCK_SKEW)
        )

    def _reload(self, connection: Connection) -> None:
        held, horizon = Held(self._now / 1e6), self._now + CLOCK_SKEW
        self._next_time = interactions.first_after(connection, horizon)
        for rows in interactions.usable_latest_first(connection, self.since, horizon):
            self._add(held, [rows])
            if held.index.size > KEPT_SHARE * MOST_BYTES or len(held.projects) > MOST_PROJECTS:
                break
        self.held = held

    def _add(self, held: Held, batches: Iterable[Sequence[Usable]]) -> None:
        for rows in batches:
            people, times, project_ids, kinds = zip(*rows, strict=True)
            if max(times) > (horizon := self._now + CLOCK_SKEW):
                ahead = min(time for time in times if time > horizon)
                self._next_time = min(ahead, self._next_time or ahead)
                self._add(held, filter(None, [[row for row in rows if row[1] <= horizon]]))
                continue
            numbers = {project_id: held.projects.add(project_id) for project_id in dict.fromkeys(project_ids)}
            events = events_of(times, list(map(numbers.__getitem__, project_ids)), kinds)
            held.index.add(people, events, self._now / 1e6, self.since)
            if held.index.size > MOST_BYTES:
                self._drop_oldest(held.index)

    def _drop_oldest(self, index: InteractionIndex) -> None:
        """Those who have expired, and as many more as the bound needs."""
        people, times = index.last_times()
        order, expired, done = np.argsort(times, kind="stable"), int((times < self.since).sum()), 0
        while (is_full := index.size > KEPT_SHARE * MOST_BYTES) or done < expired:
            count = min(PEOPLE_AT_ONCE, len(people) // 50 + 1 if is_full else expired - done)
            index.drop([people[at] for at in order[done : done + count].tolist()], self._now / 1e6)
            done += count
        self._expired_day = self.since // DAY


class ViewInteractions:
    """A store's interactions by the project rows of one view. Any thread may read."""

    def __init__(self, store: InteractionStore, ids: GrowingVocabulary) -> None:
        self.store, self._ids, self._mapping = store, ids, threading.Lock()
        self._mapped = store.held, len(ids), np.empty(0, np.int32)  # with that many ids: each number's row

    def _rows(self, held: Held) -> Rows:
        mapped, known, rows = self._mapped
        if mapped is held and known == len(self._ids) and len(rows) == len(held.projects):
            return rows
        with self._mapping:
            mapped, known, rows = self._mapped
            rows, count = rows if mapped is held else rows[:0], len(self._ids)
            newer = [self._ids.row(held.projects.id(at)) for at in range(len(rows), len(held.projects))]
            rows = np.append(rows, np.array(newer, np.int32))
            for row in range(known, count):
                if 0 <= (number := held.projects.row(self._ids.id(row))) < len(rows):
                    rows[number] = row
            self._mapped = held, count, rows
            return rows

    def of(self, backer_id: str, projects: int, now: float) -> Browsing | None:
        """Those that have not expired, with a project row below `projects`."""
        held = self.store.held
        if backer_id not in held.index.people:
            return None
        events = held.index.events(backer_id).copy()
        events["project"] = rows = self._rows(held)[events["project"]]
        events = events[(rows >= 0) & (rows < projects) & (events["micros"] >= self.store.since)]
        return Browsing(events, now) if len(events) else None

    def among(self, backer_ids: Sequence[str], projects: int, now: float) -> dict[int, Browsing]:
        """The same for many, by their place."""
        people = self.store.held.index.people
        places = [at for at, backer_id in enumerate(backer_ids) if backer_id in people] if people else []
        return {at: browsing for at in places if (browsing := self.of(backer_ids[at], projects, now))}

    def attention(self, project_rows: Rows, now: float) -> Doubles | None:
        """Shape (counts, project rows); see `ATTENTION`. None where there are no interactions."""
        if not len(rows := self._rows(held := self.store.held)):
            return None
        numbers = np.full(len(self._ids) + 1, UNKNOWN, np.int32)  # the last entry takes the unknown ones
        numbers[rows] = np.arange(len(rows))
        return held.index.attention(numbers[project_rows], now)
