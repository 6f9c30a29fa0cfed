"""Commands that look after a deployment."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.console import configure, open_deployment, progress_bar
from app.domain.errors import ConflictError

commands = typer.Typer()


@commands.command()
def train() -> None:
    """Train the models on the stored data, and activate them.

    The result is called a snapshot. Running servers switch to it by themselves.
    """
    from app.services import training
    from app.services.preview import why_none_is_open
    from app.services.snapshots import stored_snapshots
    from app.services.status import slice_if_idle

    deployment = open_deployment()
    with progress_bar() as progress:
        job = training.train(deployment, progress)
    slice_if_idle(deployment)
    if job.state == "refused":
        raise ConflictError(f"snapshot {job.snapshot_id} was stored but not activated: {job.detail}")
    figures = next(row.figures for row in stored_snapshots(deployment)[1] if row.id == job.snapshot_id)
    print(f"Snapshot {job.snapshot_id} is {job.detail or 'active'}.")
    print(
        "Fitted to {pledges:,} pledges, {backers:,} backers and {projects:,} projects "
        "({open_projects:,} open) in {seconds:.1f} s.".format(**figures)
    )
    if cause := why_none_is_open(deployment):
        print(f"Note: {cause}.")


@commands.command()
def migrate() -> None:
    """Bring the database's schema up to date. The other commands do this too."""
    from app.store.sql.tables import SCHEMA_VERSION

    open_deployment()
    print(f"The schema is at version {SCHEMA_VERSION}.")


@commands.command()
def backup(file: Annotated[Path, typer.Argument(help="The new file to write.")]) -> None:
    """Copy the database to one file, while the service runs."""
    from app.services.backups import back_up

    back_up(configure(), file)
    print(f"Wrote and checked {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="A file that `crowdrec backup` wrote.")]) -> None:
    """Replace the database with a backup. Stop every CrowdRec process first."""
    from app.services import backups

    with progress_bar() as progress:
        snapshot_id = backups.restore(configure(), file, progress)
    print(f"Restored {file}. {f'Snapshot {snapshot_id}' if snapshot_id else 'No snapshot'} is active.")
    print("Send again every change since the backup: writes, deletes, merges, erasures and key revocations.")


@commands.command()
def doctor() -> None:
    """Check the settings, database, Redis, snapshot and worker. Exits with 1 if a check fails."""
    from app.services.doctor import examine

    levels = set()
    for finding in examine(configure()):
        print(f"{finding.level:8} {finding.subject:12} {finding.detail}", flush=True)
        levels.add(finding.level)
    raise typer.Exit("failed" in levels)
