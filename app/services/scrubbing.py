"""Taking erased backers out of stored snapshots. It runs under the refit lease, so no fit is in flight."""

import numpy as np

from app.models.arrays import UNKNOWN
from app.services.deployment import Deployment
from app.services.shelving import sweep
from app.store import privacy
from app.store.arrayfiles import DamagedError
from app.store.head import read_head
from app.store.leases import Lease
from app.store.snapshots import list_snapshots, move_snapshot, new_name, remove_snapshots
from app.store.writes import begin_write


def scrub(deployment: Deployment, lease: Lease) -> None:
    with deployment.database.reading() as connection:
        backer_ids, rows = list(privacy.unscrubbed(connection)), list_snapshots(connection)
    if not backer_ids:
        return
    sweep(deployment)
    privacy.drop_rejected_rows(deployment.settings.data_dir, backer_ids)
    moved, damaged = {}, []
    for row in rows:
        try:
            snapshot = deployment.shelf.load(row.folder)
        except DamagedError:
            damaged.append(row.id)  # it cannot be rewritten, and it cannot be kept
            continue
        backer_rows = np.array([snapshot.names.backers.row(backer_id) for backer_id in backer_ids], np.int32)
        if (backer_rows != UNKNOWN).any():
            moved[row.id] = new_name(deployment.now())
            deployment.shelf.save(
                moved[row.id], snapshot.forget(np.sort(backer_rows[backer_rows != UNKNOWN]))
            )
    with begin_write(deployment.database, deployment.now()) as write:
        lease.confirm(write.connection)
        for snapshot_id, folder in moved.items():
            move_snapshot(write, snapshot_id, folder)
        remove_snapshots(write, damaged)
        if read_head(write.connection).snapshot_id in damaged:
            sound = (row.id for row in rows if row.id not in damaged and not row.refusal)
            write.set_head(snapshot_id=next(sound, None), pinned=False)
        privacy.finish_scrub(write, backer_ids)
    sweep(deployment)
