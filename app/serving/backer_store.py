"""The backers and groups of a view."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.data.history import Histories, History
from app.data.selection import Exclusions
from app.domain.values import Micros
from app.models.snapshot import Snapshot
from app.numerics.arrays import UNKNOWN, Doubles, Rows
from app.serving.backer_index import BackerIndex, spliced
from app.serving.catalogue import Catalogue
from app.serving.history_store import NO_ROWS, NO_TIMES, HistoryStore
from app.serving.state import ScoringState
from app.store.sql import feed
from app.store.sql.database import Connection
from app.store.sql.groups import get_members
from app.store.sql.merged_ids import latest_merges, merged_among
from app.store.sql.tombstones import deleted_ids

MOST_MERGES = 200_000  # the latest, which take about 40 MB; lists for an older id are those of a stranger

NO_HISTORY = History(UNKNOWN, NO_ROWS, NO_TIMES, UNKNOWN)


class BackerProfile(NamedTuple):
    history: History  # NO_HISTORY after an opt-out
    backed_rows: Rows
    excluded_rows: Rows  # backed or dismissed
    creator: int


NOBODY = BackerProfile(NO_HISTORY, NO_ROWS, NO_ROWS, UNKNOWN)


class BackerStore:
    """One thread at a time changes it; any may read."""

    def __init__(self, snapshot: Snapshot, catalogue: Catalogue) -> None:
        self._snapshot, self._catalogue = snapshot, catalogue
        self._backer_row, self._homes = snapshot.names.backers.row, snapshot.backer_location.data
        self._index = BackerIndex(snapshot)
        self.backed, self.chosen = HistoryStore(snapshot.backed), HistoryStore(snapshot.chosen)
        self.moved: dict[str, int] = {}
        self.members: dict[str, list[str]] = {}
        self.merged: dict[str, str] = {}  # old ids to current ones, oldest first
        self._merges_loaded_at = 0
        self.deleted_groups: set[str] = set()
        self.opted_out: set[str] = set()
        self.dismissed: dict[str, Rows] = {}

    def current_id(self, backer_id: str) -> str:
        return self.merged.get(backer_id, backer_id)

    def distinct(self, backer_ids: Iterable[str]) -> list[str]:
        """Each person once, under their current id, in order."""
        ids, merged = set(backer_ids), self.merged
        old = merged.keys() & ids
        return sorted((ids - old).union(map(merged.get, old, old)) if old else ids)

    def profile(self, backer_id: str, state: ScoringState) -> BackerProfile:
        backer_id = self.merged.get(backer_id, backer_id)
        row = self._backer_row(backer_id)
        rows, times = self.backed.of(backer_id, row, len(state.selector.index_of))
        creator = self._catalogue.creators.row(backer_id)
        dismissed = self.dismissed.get(backer_id)
        excluded = rows if dismissed is None else np.concatenate((rows, dismissed))
        if backer_id in self.opted_out:
            return BackerProfile(NO_HISTORY, rows, excluded, creator)
        home = self.moved.get(backer_id, UNKNOWN if row == UNKNOWN else self._homes[row])
        # With no history left, as after an erasure, what the fit learned of them must not serve either.
        history = History(row if len(rows) else UNKNOWN, rows, times, home)
        return BackerProfile(history, rows, excluded, creator)

    def look_up(
        self, backer_ids: Sequence[str], state: ScoringState, *, dismissals: bool
    ) -> tuple[Histories, Exclusions]:
        """What `profile` gives each of these distinct backers. One kernel finds the unchanged ones."""
        histories, exclusions = self._index.look_up(backer_ids)
        wanted = set(backer_ids)
        newer = self.backed.changes, self.moved, self._catalogue.creators.added, self.dismissed, self.merged
        changed = (self.opted_out & wanted).union(*[held.keys() & wanted for held in newer if held])
        if not changed:
            return histories, exclusions
        rows, times, excluded = {}, {}, {}
        for index, backer_id in enumerate(backer_ids):
            if backer_id in changed:
                history, backed, all_excluded, exclusions.creators[index] = self.profile(backer_id, state)
                histories.backer_rows[index], rows[index], times[index], histories.locations[index] = history[
                    :4
                ]
                excluded[index] = all_excluded if dismissals else backed
        indptr, all_rows = spliced(histories.indptr, histories.project_rows, rows)
        _, all_times = spliced(histories.indptr, histories.times, times)
        return (
            Histories(histories.backer_rows, indptr, all_rows, all_times, histories.locations),
            Exclusions(*spliced(exclusions.indptr, exclusions.excluded_rows, excluded), exclusions.creators),
        )

    def group(self, group_id: str, state: ScoringState) -> tuple[Sequence[str], Rows, Doubles]:
        """Its members' ids, and its own choices with their times."""
        if group_id in self.deleted_groups:
            return (), NO_ROWS, NO_TIMES
        names = self._snapshot.names
        row, members = names.groups.row(group_id), self.members.get(group_id)
        if members is None:
            rows = () if row == UNKNOWN else self._snapshot.members.row(row).tolist()
            members = [names.backers.id(backer_row) for backer_row in rows]
        return members, *self.chosen.of(group_id, row, len(state.selector.index_of))

    def group_size(self, group_id: str) -> int:
        if (members := self.members.get(group_id)) is not None:
            return len(members)
        row = self._snapshot.names.groups.row(group_id)
        return 0 if row == UNKNOWN else len(self._snapshot.members.row(row))

    def catch_up(self, changes: feed.Feed) -> None:
        """Applying a change twice does no harm, so a failure part of the way can simply be retried."""
        connection = changes.connection
        project_rows: dict[str, int] = {}
        for backings in changes.batches("backings"):
            for backer_id, group_id, project_id, time in backings:
                if (row := project_rows.get(project_id)) is None:
                    row = project_rows[project_id] = self._catalogue.ids.add(project_id)
                if backer_id is not None:
                    self.backed.add(backer_id, row, time)
                    self._touch(backer_id, time)
                if group_id is not None:
                    self.chosen.add(group_id, row, time)
        for places in changes.batches("places"):
            self.moved.update((backer_id, self._catalogue.places.add(place)) for backer_id, place in places)
        for groups in changes.batches("groups"):
            self._reload_members(connection, ids := [group_id for (group_id,) in groups])
            self.deleted_groups.difference_update(ids)
        for merges in changes.batches("merges") if changes.seen >= self._merges_loaded_at else ():
            self._add_merges(merges)
        for ids in changes.rewritten("removed group"):
            self.deleted_groups |= deleted_ids(connection, "group", ids)
            self._reload_members(connection, ids)
        for ids in changes.rewritten("backer"):
            self._reload_backers(connection, ids)
        for ids in changes.rewritten("group"):
            self._replace(self.chosen, ids, (edge[1:] for edge in feed.backings_of_groups(connection, ids)))

    def load_merges(self, connection: Connection, revision: int) -> None:
        """In the transaction of the first `catch_up`, which then need not read any."""
        self.merged, self._merges_loaded_at = latest_merges(connection, MOST_MERGES), revision

    def _add_merges(self, merges: Iterable[tuple[str, str]]) -> None:
        self.merged.update((old_id, backer_id) for old_id, backer_id in merges)
        if (excess := len(self.merged) - MOST_MERGES) > MOST_MERGES // 8:
            self.merged = dict(islice(self.merged.items(), excess, None))

    def load_preferences(self, connection: Connection, ids: Collection[str] | None = None) -> None:
        """Opt-outs and dismissals, which no snapshot holds: of these backers, or of all."""
        opted_out, dismissed = feed.opted_out(connection, ids), defaultdict(list)
        for backer_id, project_id in feed.dismissals(connection, ids):
            dismissed[backer_id].append(self._catalogue.ids.add(project_id))
        self.opted_out |= opted_out
        self.dismissed.update((backer_id, np.array(rows, np.int32)) for backer_id, rows in dismissed.items())
        for backer_id in ids or ():
            if backer_id not in opted_out:
                self.opted_out.discard(backer_id)
            if backer_id not in dismissed:
                self.dismissed.pop(backer_id, None)

    def _touch(self, backer_id: str, time: Micros | None) -> None:
        self._catalogue.visit_store.touch(backer_id, -np.inf if time is None else time / 1e6)

    def _reload_members(self, connection: Connection, ids: list[str]) -> None:
        members = get_members(connection, ids)
        self.members.update((group_id, members[group_id]) for group_id in ids)

    def _reload_backers(self, connection: Connection, ids: list[str]) -> None:
        edges = [(edge[0], *edge[2:]) for edge in feed.backings_of_backers(connection, ids)]
        self._replace(self.backed, ids, edges)
        for backer_id, _, time in [*edges, *((backer_id, "", None) for backer_id in ids)]:
            self._touch(str(backer_id), time)
        places = feed.places_of(connection, ids)
        self.moved.update((backer_id, self._catalogue.places.add(places.get(backer_id))) for backer_id in ids)
        self.load_preferences(connection, ids)
        if old := self.merged.keys() & ids:
            for erased_id in old - merged_among(connection, old).keys():
                del self.merged[erased_id]

    def _replace(
        self, histories: HistoryStore, ids: list[str], edges: Iterable[tuple[str | None, str, Micros | None]]
    ) -> None:
        by_owner = defaultdict(list)
        for owner_id, project_id, time in edges:
            by_owner[owner_id].append((self._catalogue.ids.add(project_id), time))
        for owner_id in ids:
            histories.replace(owner_id, by_owner[owner_id])
