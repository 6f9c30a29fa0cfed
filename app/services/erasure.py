"""Taking erased backers out of stored snapshots. It runs under the refit lease, so no fit is in flight."""

from app.services.deployment import Deployment
from app.services.snapshots import fault_in, remove_unused_folders
from app.services.status import slice_if_idle
from app.store.snapshots.array_files import DamagedError
from app.store.sql import jobs, privacy
from app.store.sql.head import read_head
from app.store.sql.leases import Lease
from app.store.sql.snapshots import list_snapshots, move_snapshot, new_name, remove_snapshots


def scrub(deployment: Deployment, lease: Lease) -> None:
    with deployment.database.reading() as connection:
        backer_ids, rows = list(privacy.unscrubbed(connection)), list_snapshots(connection)
    if not backer_ids:
        return
    remove_unused_folders(deployment)
    slice_if_idle(deployment)  # which drops the old versions of their pledges
    privacy.drop_rejected_rows(deployment.settings.data_dir, backer_ids)
    moved, unreadable = {}, {}
    for row in rows:
        try:
            snapshot = deployment.snapshot_store.load(row.folder)
        except DamagedError as error:
            unreadable[row.id] = fault_in(error)  # it cannot be rewritten, and it cannot be kept
            continue
        if (scrubbed := snapshot.forget(backer_ids)) is not snapshot:
            moved[row.id] = new_name(deployment.now())
            deployment.snapshot_store.save(moved[row.id], scrubbed)
    with deployment.write() as write:
        lease.confirm(write.connection)
        for snapshot_id, folder in moved.items():
            move_snapshot(write, snapshot_id, folder)
        remove_snapshots(write, unreadable)
        if fault := unreadable.get(read_head(write.connection).snapshot_id or ""):
            intact = (row.id for row in rows if row.id not in unreadable and row.is_trusted)
            write.set_head(snapshot_id=next(intact, None), pinned=False)
            jobs.queue_job(write.connection, "upgrade" if fault == "outdated" else "repair", write.now)
        privacy.finish_scrub(write, backer_ids)
    remove_unused_folders(deployment)
    deployment.database.truncate_log()
