"""A view: one snapshot, kept current with the writes and slices that came after it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.data.dataset import Edges
from app.data.status import StatusParams
from app.domain.rows import BriefProject
from app.domain.status import Slice
from app.domain.values import Micros
from app.models.snapshot import Snapshot
from app.services.deployment import Deployment
from app.services.preview import is_later, project_at
from app.services.snapshots import earlier_than, stored_snapshots
from app.serving.backer_store import BackerStore
from app.serving.catalogue import Catalogue
from app.serving.history_store import NO_ROWS, NO_TIMES, HistoryStore
from app.serving.interaction_store import InteractionStore
from app.serving.state import ScoringState
from app.store.snapshots.array_files import DamagedError, OutdatedError
from app.store.sql import feed, slices
from app.store.sql.attributes import projects_to_hold
from app.store.sql.clocks import LONGEST_STEP
from app.store.sql.database import Connection, server_of
from app.store.sql.head import Head, read_head
from app.store.sql.snapshots import ids_past_deadline
from app.store.sql.tombstones import deleted_ids
from app.telemetry import log

MOST_INTERIM_PLEDGES = 500_000


class View:
    def __init__(
        self,
        snapshot_id: str | None,
        snapshot: Snapshot,
        params: StatusParams,
        interactions: InteractionStore,
        preview_at: Micros | None = None,
    ) -> None:
        self.snapshot_id, self.snapshot = snapshot_id, snapshot
        self.preview_at = preview_at  # a preview holds for this one time
        self.revision = snapshot.revision
        self.slice_version = self._visits_version = 0
        self.server, self.follows_visits = "", True
        self.diverged = False  # SQL may have lost writes that this view holds, so it can follow no further
        self._head: Head | None = None
        self._offered: Slice | None = None
        self._trusts_redis = False
        self.catalogue = Catalogue(snapshot, params, interactions)
        self.interactions = self.catalogue.interactions
        self.backer_store = BackerStore(snapshot, self.catalogue)
        self.deleted_projects: set[str] = set()  # they keep their rows, since pledges may name them

    def keep_only_pledges(self, keeps: Callable[[int, Micros | None], bool]) -> None:
        """By project row and time, before the first `catch_up`."""
        self.backer_store.backed = _FilteredHistories(self.snapshot.backed, keeps)
        self.backer_store.chosen = _FilteredHistories(self.snapshot.chosen, keeps)

    def load_attributes(self, connection: Connection, now: Micros) -> None:
        """Those of the snapshot's projects, before the first `catch_up`."""
        store, ids = self.catalogue.attribute_store, self.catalogue.ids
        store.held_since = (now - LONGEST_STEP) / 1e6  # a clock that steps back reopens campaigns
        for projects in projects_to_hold(connection, self.revision, now - LONGEST_STEP):
            store.put([ids.add(project.id) for project in projects], projects)

    def load_deletions(self, connection: Connection) -> None:
        """Before the first `catch_up`."""
        self.deleted_projects = deleted_ids(connection, "project")
        self.backer_store.deleted_groups = deleted_ids(connection, "group")

    def at(self, now: float) -> "RequestContext":
        return RequestContext(self, self.catalogue.state, now)

    def check_history(self, connection: Connection, head: Head) -> None:
        """After a failover, new writes can take the revision past the lost ones, so any new server counts."""
        if self._head is not None and (
            (server_of(connection), head.database_id) != (self.server, self._head.database_id)
            or head.revision < self._head.revision
            or head.slice_version < self.slice_version
        ):
            self.diverged = True

    def offer_slices(self, newer: Sequence[Slice]) -> None:
        """From Redis, which may hold slices that SQL has lost, until its newest is found in SQL too."""
        if self._trusts_redis and not self.diverged:
            self._take_slices(newer)
        else:
            self._offered = newer[-1]

    def _take_slices(self, newer: Iterable[Slice]) -> None:
        """Apply those that follow on. `catch_up` fills a gap."""
        for one in newer:
            if self.slice_version and one.version == self.slice_version + 1:
                self.catalogue.put_statuses(one.changes, one.as_of)
                self.slice_version = one.version

    def catch_up(self, connection: Connection, head: Head) -> None:
        self._head, self.server = head, server_of(connection)
        if (offered := self._offered) is not None:
            self._trusts_redis = slices.slices_after(connection, offered.version - 1)[:1] == [offered]
            self._offered = None
        if head.revision > self.revision:
            changes = feed.Feed(connection, self.revision)
            for rows in changes.batches("projects"):
                projects, at = map(BriefProject._make, rows), self.preview_at
                self.catalogue.put_projects((project_at(one, at) for one in projects) if at else projects)
                self.catalogue.read_texts(connection, (row[0] for row in rows))
                self.deleted_projects.difference_update(row[0] for row in rows)
            for ids in changes.rewritten("removed project"):
                self._remove_projects(connection, sorted(feed.unrecorded_projects(connection, ids)))
            self.backer_store.catch_up(changes)
        if 0 < self.slice_version < head.slice_version:
            self._take_slices(slices.slices_after(connection, self.slice_version))
        if self.slice_version < head.slice_version and (latest := slices.latest_slice(connection)):
            statuses = dict.fromkeys(self.catalogue.statuses) | slices.all_statuses(connection)
            self.catalogue.put_statuses(statuses, latest.as_of)
            self.slice_version = latest.version
        # Like status, the visits change once a slice.
        is_due = self.follows_visits and self._visits_version != self.slice_version
        if is_due and (latest := slices.latest_slice(connection)):
            self.catalogue.update_visits(connection, latest.usual_amounts, latest.as_of / 1e6)
            self._visits_version = self.slice_version
        self.revision = max(self.revision, head.revision)

    def _remove_projects(self, connection: Connection, ids: list[str]) -> None:
        """A blank draft is what a fit makes of a project that only pledges name."""
        self.deleted_projects.update(ids)
        self.catalogue.put_projects(
            BriefProject(total_at=0, id=project_id, state="draft") for project_id in ids
        )
        self.catalogue.read_texts(connection, ids)


class RequestContext(NamedTuple):
    """All that one request reads, so that a swap or a slice cannot give it a mixed reply."""

    view: View
    state: ScoringState
    now: float


class _FilteredHistories(HistoryStore):
    """Takes only some of the pledges that it is given."""

    def __init__(self, base: Edges, keeps: Callable[[int, Micros | None], bool]) -> None:
        super().__init__(base)
        self._keeps = keeps

    def add(self, owner_id: str, project_row: int, time: Micros | None) -> None:
        if self._keeps(project_row, time):
            super().add(owner_id, project_row, time)

    def replace(self, owner_id: str, edges: Iterable[tuple[int, Micros | None]]) -> None:
        super().replace(owner_id, (edge for edge in edges if self._keeps(*edge)))


def _without_pledges(snapshot: Snapshot) -> Snapshot:
    """Its models alone: a view of it reads every record from SQL."""
    backed, chosen = (
        Edges(np.zeros_like(edges.indptr), NO_ROWS, NO_TIMES) for edges in (snapshot.backed, snapshot.chosen)
    )
    return replace(snapshot, revision=0, backed=backed, chosen=chosen)


def open_view(
    deployment: Deployment,
    snapshot_id: str | None,
    snapshot: Snapshot,
    interactions: InteractionStore | None = None,
    *,
    is_interim: bool = False,
    with_visits: bool = True,
) -> View:
    """An interim view serves until a refit. Of very many pledges, it skips those of ended projects."""
    if interactions is None:
        (interactions := InteractionStore(deployment)).catch_up()
    with deployment.database.reading() as connection:
        head = read_head(connection)
        preview_at = deployment.preview_time(connection, head)
        snapshot = _without_pledges(snapshot) if preview_at else snapshot
        view = View(snapshot_id, snapshot, deployment.status_params(), interactions, preview_at)
        view.follows_visits = with_visits
        if preview_at:
            view.keep_only_pledges(lambda _, time: not is_later(time, preview_at))
        elif is_interim and head.pledge_writes > MOST_INTERIM_PLEDGES:
            ended = set(map(view.catalogue.ids.add, ids_past_deadline(connection, deployment.now())))
            view.keep_only_pledges(lambda project_row, _: project_row not in ended)
            view.catalogue.text_store.skipped = ended
        view.backer_store.load_preferences(connection)
        view.backer_store.load_merges(connection, head.revision)
        view.load_deletions(connection)
        view.load_attributes(connection, deployment.now())
        view.catch_up(connection, head)
    view.catalogue.publish(deployment.clock())
    return view


def load_serving_snapshot(deployment: Deployment) -> tuple[str | None, Snapshot]:
    """The active snapshot. If it cannot be read, the newest intact one before it, or none."""
    head, rows = stored_snapshots(deployment)
    for row in [row for row in rows if row.id == head.snapshot_id] + earlier_than(rows, head.snapshot_id):
        try:
            return row.id, deployment.snapshot_store.load(row.folder)
        except OutdatedError as error:
            log.warning("snapshot outdated", cause=str(error), remedy="a worker refits it by itself")
            break
        except DamagedError as error:
            log.error("snapshot refused", cause=str(error))
    return None, Snapshot.empty()
