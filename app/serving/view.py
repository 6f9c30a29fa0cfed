"""A view: one snapshot, kept current with the writes and slices that came after it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from app.data.status import StatusParams
from app.domain.rows import ProjectRow
from app.domain.status import Slice
from app.models.snapshot import Snapshot
from app.services.deployment import Deployment
from app.services.snapshots import earlier_than, stored_snapshots
from app.serving.backer_store import BackerStore
from app.serving.catalogue import Catalogue, ScoringState
from app.store.snapshots.array_files import DamagedError
from app.store.sql import feed, slices
from app.store.sql.database import Connection, server_of
from app.store.sql.head import Head, read_head
from app.telemetry import log


class View:
    def __init__(self, snapshot_id: str | None, snapshot: Snapshot, params: StatusParams) -> None:
        self.snapshot_id, self.snapshot = snapshot_id, snapshot
        self.revision = snapshot.revision
        self.slice_version = 0
        self.server = ""
        self.diverged = False  # SQL may have lost writes that this view holds, so it can follow no further
        self._head: Head | None = None
        self._offered: Slice | None = None
        self._trusts_redis = False
        self.catalogue = Catalogue(snapshot, params)
        self.backer_store = BackerStore(snapshot, self.catalogue)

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
        """Apply those that follow on. `catch_up` mends a gap."""
        for piece in newer:
            if self.slice_version and piece.version == self.slice_version + 1:
                self.catalogue.put_statuses(piece.changes, piece.as_of)
                self.slice_version = piece.version

    def catch_up(self, connection: Connection, head: Head) -> None:
        self._head, self.server = head, server_of(connection)
        if (offered := self._offered) is not None:
            self._trusts_redis = slices.slices_after(connection, offered.version - 1)[:1] == [offered]
            self._offered = None
        if head.revision > self.revision:
            changes = feed.Feed(connection, self.revision)
            for projects in changes.batches("projects"):
                self.catalogue.put_projects(map(ProjectRow._make, projects))
            self.backer_store.catch_up(changes)
        if 0 < self.slice_version < head.slice_version:
            self._take_slices(slices.slices_after(connection, self.slice_version))
        if self.slice_version < head.slice_version and (latest := slices.latest_slice(connection)):
            statuses = dict.fromkeys(self.catalogue.statuses) | slices.all_statuses(connection)
            self.catalogue.put_statuses(statuses, latest.as_of)
            self.slice_version = latest.version
        self.revision = max(self.revision, head.revision)


class RequestContext(NamedTuple):
    """All that one request reads, so that a swap or a slice cannot give it a mixed reply."""

    view: View
    state: ScoringState
    now: float


def open_view(deployment: Deployment, snapshot_id: str | None, snapshot: Snapshot) -> View:
    view = View(snapshot_id, snapshot, deployment.status_params())
    with deployment.database.reading() as connection:
        view.backer_store.load_preferences(connection)
        view.catch_up(connection, read_head(connection))
    view.catalogue.publish(deployment.clock())
    return view


def load_serving_snapshot(deployment: Deployment) -> tuple[str | None, Snapshot]:
    """The active snapshot. If it is damaged, the newest sound one before it, or none."""
    head, rows = stored_snapshots(deployment)
    for row in [row for row in rows if row.id == head.snapshot_id] + earlier_than(rows, head.snapshot_id):
        try:
            return row.id, deployment.snapshot_store.load(row.folder)
        except DamagedError as error:
            log.error("snapshot refused", cause=str(error))
    return None, Snapshot.empty()
