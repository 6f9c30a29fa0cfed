"""Choosing among stored snapshots: activate, roll back, pin, prune."""

from typing import Literal

from app.domain.errors import ConflictError, NotFoundError, found
from app.services.deployment import Deployment
from app.store.snapshots.array_files import DamagedError, OutdatedError
from app.store.sql.head import Head, read_head
from app.store.sql.snapshots import SnapshotRow, list_snapshots, remove_snapshots
from app.store.sql.writes import Write

Fault = Literal["damaged", "outdated"]


def stored_snapshots(deployment: Deployment) -> tuple[Head, list[SnapshotRow]]:
    with deployment.database.reading() as connection:
        return read_head(connection), list_snapshots(connection)


def active_row(head: Head, rows: list[SnapshotRow]) -> SnapshotRow | None:
    return next((row for row in rows if row.id == head.snapshot_id), None)


def fault_of(deployment: Deployment, row: SnapshotRow | None, *, checksums: bool = False) -> Fault | None:
    """What is wrong with the snapshot's files."""
    store = deployment.snapshot_store
    try:
        if row:
            (store.load if checksums else store.check)(row.folder)
    except DamagedError as error:
        return fault_in(error)
    return None


def fault_in(error: DamagedError) -> Fault:
    return "outdated" if isinstance(error, OutdatedError) else "damaged"


def earlier_than(rows: list[SnapshotRow], snapshot_id: str | None) -> list[SnapshotRow]:
    """The snapshots before that one which passed their checks, newest first."""
    ids = [row.id for row in rows]
    older = rows[ids.index(snapshot_id) + 1 :] if snapshot_id in ids else []
    return [row for row in older if not row.refusal]


def activate(deployment: Deployment, snapshot_id: str, *, pin: bool) -> None:
    """An operator's choice: it overrides a refusal, and replaces any earlier pin."""
    row = found({row.id: row for row in deployment.read(list_snapshots)}.get(snapshot_id), "snapshot")
    deployment.snapshot_store.load(row.folder)
    with deployment.write() as write:
        if all(row.id != snapshot_id for row in list_snapshots(write.connection)):
            raise NotFoundError("the snapshot was pruned just now")
        write.set_head(snapshot_id=snapshot_id, pinned=pin)


def roll_back(deployment: Deployment) -> None:
    head, rows = stored_snapshots(deployment)
    if not (earlier := earlier_than(rows, head.snapshot_id)):
        raise ConflictError("there is no earlier snapshot to go back to")
    activate(deployment, earlier[0].id, pin=True)


def unpin(deployment: Deployment) -> None:
    with deployment.write() as write:
        write.set_head(pinned=False)


def prune(write: Write, keep: int) -> set[str]:
    """Keep the active snapshot and the newest `keep`. Gives the others' folders, which stay for now."""
    active_id = read_head(write.connection).snapshot_id
    folders = {row.id: row.folder for row in list_snapshots(write.connection)[keep:] if row.id != active_id}
    remove_snapshots(write, folders)
    return set(folders.values())


def prune_now(deployment: Deployment, keep: int) -> None:
    with deployment.write() as write:
        folders = prune(write, keep)
    deployment.snapshot_store.remove(folders)


def remove_unused_folders(deployment: Deployment) -> None:
    """Remove folders that no snapshot uses. Needs the refit lease, or one being written could go too."""
    snapshot_store = deployment.snapshot_store
    snapshot_store.remove(snapshot_store.folders() - {row.folder for row in stored_snapshots(deployment)[1]})
