"""The latest visits of a view. They follow from the stored pledges alone, so every replica has the same."""

from collections.abc import Collection, Iterator
from itertools import count, islice, pairwise

import numpy as np

from app.data.amounts import UsualAmounts, pledge_weights, usual_in
from app.data.visits import MOST_PLEDGES, RECENT_VISITS, PledgeLog, Visits, visits_of
from app.data.vocabulary import GrowingVocabulary
from app.domain.values import CLOCK_SKEW
from app.models.snapshot import Snapshot
from app.numerics.arrays import offsets_of
from app.store.sql.database import Connection
from app.store.sql.visit_pledges import visit_pledges

KEPT_VISITS = RECENT_VISITS * 5 // 4  # so that refunds and erasures leave enough
MOST_BATCHES = 16  # of KEPT_VISITS backers, however many of them only renewed


class VisitStore:
    """It holds the pledges of the backers behind those visits, and nothing else grows."""

    def __init__(self, snapshot: Snapshot, project_ids: GrowingVocabulary) -> None:
        self._project_ids = project_ids
        self._pledges: dict[str, bytes] = {}  # by backer: a project row, a time and a weight for each
        self._shared_ids: set[str] = set()
        self._usual: UsualAmounts | None = None
        self._oldest = -np.inf  # of the kept visits, once there are enough
        self._snapshot: Snapshot | None = snapshot  # until its latest backers have been read
        self._changed: dict[str, float] = {}  # backers to read again, with the time of their latest pledge
        self.visits = self._build()

    def touch(self, backer_id: str, time: float) -> None:
        """Note that their pledges or preferences changed."""
        if time > self._changed.get(backer_id, -np.inf) or backer_id in self._pledges:
            self._changed[backer_id] = max(time, self._changed.get(backer_id, time))

    def update(self, connection: Connection, usual: UsualAmounts, now: float) -> bool:
        """Whether the visits may have changed."""
        ours = [name for name in self._pledges if usual != self._usual or name in self._changed]
        waiting = sorted(
            self._changed.keys() - self._pledges.keys(), key=self._changed.__getitem__, reverse=True
        )
        if ours:
            self._read(connection, ours, usual, now)
        others = [(name, self._changed[name]) for name in waiting[: MOST_BATCHES * KEPT_VISITS]]
        fitted = self._latest_in(self._snapshot, now) if self._snapshot else iter(())
        changed = bool(ours or waiting)
        for backers in fitted, iter(others):
            for number in count():
                if not (batch := list(islice(backers, KEPT_VISITS))):
                    break
                if number:
                    self._build()
                changed = True
                if not (names := [name for name, time in batch if time >= self._oldest]):
                    break
                self._read(connection, names, usual, now)
        if changed:
            self.visits = self._build()
        self._usual, self._snapshot, self._changed = usual, None, {}
        return changed

    @staticmethod
    def _latest_in(snapshot: Snapshot, now: float) -> Iterator[tuple[str, float]]:
        backed, most = snapshot.backed, MOST_BATCHES * KEPT_VISITS
        is_latest = backed.times <= now + CLOCK_SKEW / 1e6
        if len(past := backed.times[is_latest]) > most:
            past.partition(-most)
            is_latest &= backed.times >= past[-most]
        edges = np.flatnonzero(is_latest)
        owners = np.searchsorted(backed.indptr, edges, "right") - 1
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        times = np.maximum.reduceat(backed.times[edges], firsts)
        order = np.argsort(-times)[:most]
        names = map(snapshot.names.backers.id, owners[firsts[order]].tolist())
        return zip(names, times[order].tolist(), strict=True)

    def _read(
        self, connection: Connection, backer_ids: Collection[str], usual: UsualAmounts, now: float
    ) -> None:
        found = visit_pledges(connection, set(backer_ids) - self._shared_ids)
        owners, project_ids, currencies, times, amounts, is_active = found
        rows = {project_id: self._project_ids.add(project_id) for project_id in set(project_ids)}
        weights = pledge_weights(amounts, usual_in(usual, currencies)) * is_active
        table = np.column_stack((np.fromiter(map(rows.__getitem__, project_ids), float), times, weights))
        numbers = {backer_id: number for number, backer_id in enumerate(backer_ids)}
        is_past = ~(table[:, 1] > now + CLOCK_SKEW / 1e6)
        theirs = np.fromiter(map(numbers.__getitem__, owners), np.int64, len(owners))[is_past]
        table, indptr = table[is_past][np.argsort(theirs, kind="stable")], offsets_of(theirs, len(numbers))
        for backer_id, (start, stop) in zip(numbers, pairwise(indptr.tolist()), strict=True):
            if stop - start > MOST_PLEDGES:
                self._shared_ids.add(backer_id)
            self._pledges[backer_id] = b"" if backer_id in self._shared_ids else table[start:stop].tobytes()

    def _build(self) -> Visits:
        """Backers with no visit among the latest are dropped."""
        names = sorted(self._pledges)
        packed = list(map(self._pledges.__getitem__, names))
        rows, times, weights = np.frombuffer(b"".join(packed)).reshape(-1, 3).T
        owners = np.repeat(
            np.arange(len(names), dtype=np.int32), np.fromiter(map(len, packed), int, len(packed)) // 24
        )
        log = PledgeLog.of(owners, rows.astype(np.int32), times, weights.astype(np.float32))
        visits = visits_of(log, KEPT_VISITS)
        self._oldest = visits.times[0] if visits.stop == KEPT_VISITS else -np.inf
        has_visit = np.zeros(len(names), bool)
        has_visit[log.owners[visits.log_offsets]] = True
        for owner in np.flatnonzero(~has_visit).tolist():
            del self._pledges[names[owner]]
        return visits
