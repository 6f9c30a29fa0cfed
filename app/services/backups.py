"""Backing the database up, and making a deployment serve from a backup."""

from contextlib import closing
from pathlib import Path

from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.settings import Settings
from app.store.sql.backups import restore_backup, write_backup
from app.store.sql.database import Database


def back_up(settings: Settings, path: Path) -> None:
    """It migrates nothing, so a new version can back up what an old one left."""
    with closing(Database(settings)) as database:
        write_backup(database, path)


def restore(settings: Settings, path: Path, progress: Progress = silent) -> str | None:
    """Gives the id of the snapshot that will serve."""
    progress("restoring the database", 0.0)
    with closing(Database(settings)) as database:
        restore_backup(database, path, settings.data_dir)
    deployment = Deployment.open(settings)
    with closing(deployment.database):
        return _match_snapshots(deployment, progress)


def _match_snapshots(deployment: Deployment, progress: Progress) -> str | None:
    """Forget the snapshots that cannot be read, remove the later ones' files, and fit one if need be."""
    # These bring in numba, which a backup should not wait for.
    from app.services.snapshots import fault_of, remove_unused_folders, stored_snapshots
    from app.services.status import slice_if_idle
    from app.services.training import train
    from app.store.sql.snapshots import remove_snapshots

    head, rows = stored_snapshots(deployment)
    unreadable = {row.id for row in rows if fault_of(deployment, row, checksums=True)}
    with deployment.write() as write:
        remove_snapshots(write, unreadable)
        if head.snapshot_id in unreadable:
            write.set_head(snapshot_id=None, pinned=False)
    if head.snapshot_id in unreadable:
        train(deployment, progress)
    elif (lease := deployment.lease("refit")).acquire():
        with lease.kept():
            remove_unused_folders(deployment)
    slice_if_idle(deployment)
    return stored_snapshots(deployment)[0].snapshot_id
