"""Choosing among stored snapshots: activate, roll back, pin, prune."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile

from app.domain.errors import ConflictError, NotFoundError
from app.services.deployment import Deployment
from app.store.snapshots.array_files import DamagedError, OutdatedError
from app.store.sql.head import Head, read_head
from app.store.sql.process_reports import any_snapshot_fault
from app.store.sql.snapshots import Fault as Fault
from app.store.sql.snapshots import SnapshotRow, list_snapshots, remove_snapshots, set_fault, set_rolled_back
from app.store.sql.writes import Write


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


def _note_fault(deployment: Deployment, row: SnapshotRow, fault: Fault | None) -> None:
    if fault != row.fault:
        with deployment.database.writing() as connection:
            set_fault(connection, row.folder, fault)


def inspect_snapshots(deployment: Deployment) -> Fault | None:
    """Store what is wrong with each one's files, and give the active one's fault.

    Checksums are slow, so they are read only where a fault has been seen, here or by an API process.
    """
    head, rows = stored_snapshots(deployment)
    suspect_id, faults = head.snapshot_id if deployment.read(any_snapshot_fault) else None, {}
    for row in rows:
        faults[row.id] = fault_of(deployment, row, checksums=bool(row.fault) or row.id == suspect_id)
        _note_fault(deployment, row, faults[row.id])
    return faults.get(head.snapshot_id or "")


def _from(rows: list[SnapshotRow], snapshot_id: str | None) -> list[SnapshotRow]:
    """That snapshot and those before it, newest first."""
    return list(dropwhile(lambda row: row.id != snapshot_id, rows))


def earlier_than(rows: list[SnapshotRow], snapshot_id: str | None) -> list[SnapshotRow]:
    """Those before that one which passed their checks and were not rolled back from, newest first."""
    return [row for row in _from(rows, snapshot_id)[1:] if row.is_trusted]


def rollback_target(head: Head, rows: list[SnapshotRow]) -> str | None:
    return next((row.id for row in earlier_than(rows, head.snapshot_id) if not row.fault), None)


@contextmanager
def _choosing(deployment: Deployment, snapshot_id: str) -> Iterator[tuple[Write, list[SnapshotRow]]]:
    """A write in which the snapshot is still stored, after its files have passed their checks."""
    gone = NotFoundError("no snapshot has this id: a refit may have pruned it. Nothing was changed")
    if (row := next(iter(_from(deployment.read(list_snapshots), snapshot_id)), None)) is None:
        raise gone
    try:
        deployment.snapshot_store.load(row.folder)
    except DamagedError as error:
        _note_fault(deployment, row, fault_in(error))
        raise
    _note_fault(deployment, row, None)
    with deployment.write() as write:
        if not _from(rows := list_snapshots(write.connection), snapshot_id):
            raise gone
        yield write, rows


def activate(deployment: Deployment, snapshot_id: str, *, pin: bool) -> None:
    """An operator's choice: it overrides a refusal or a rollback, and replaces any earlier pin."""
    with _choosing(deployment, snapshot_id) as (write, _):
        set_rolled_back(write, [snapshot_id], None)
        write.set_head(snapshot_id=snapshot_id, pinned=pin)


def roll_back(deployment: Deployment, to: str | None) -> None:
    """Pin `to`, or else the snapshot before the active one. Naming the same `to` again changes nothing.

    All from the active one back to it count as rolled back from: a refit may have replaced the one that
    the operator meant.
    """
    if not (to := to or rollback_target(*stored_snapshots(deployment))):
        raise ConflictError("there is no earlier snapshot to go back to")
    with _choosing(deployment, to) as (write, rows):
        kept = _from(rows, to)
        if not (target := kept[0]).is_trusted:
            cause = "failed its checks" if target.refusal else "has been rolled back from"
            raise ConflictError(f"snapshot {to} {cause}; to serve it all the same, pin it")
        left = [row for row in _from(rows, read_head(write.connection).snapshot_id) if row not in kept]
        set_rolled_back(write, [row.id for row in left if row.rolled_back_at is None], write.now)
        write.set_head(snapshot_id=to, pinned=True)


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
