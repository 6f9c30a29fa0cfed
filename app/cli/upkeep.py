"""Commands that look after a deployment."""

import typer

from app.cli.console import open_deployment, progress_bar
from app.domain.errors import ConflictError

commands = typer.Typer()


@commands.command()
def train() -> None:
    """Fit, check and activate one snapshot."""
    from app.services import training
    from app.services.shelving import stored_snapshots
    from app.services.slicing import slice_if_idle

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


@commands.command()
def migrate() -> None:
    """Bring the database's schema up to date. The other commands do this too."""
    from app.store.tables import SCHEMA_VERSION

    open_deployment()
    print(f"The schema is at version {SCHEMA_VERSION}.")


@commands.command()
def doctor() -> None:
    """Check the settings, database, Redis, snapshot and worker. Exits with 1 if a check fails."""
    from app.services.doctor import examine
    from app.settings import load_settings

    levels = set()
    for finding in examine(load_settings()):
        print(f"{finding.level:8} {finding.subject:12} {finding.detail}", flush=True)
        levels.add(finding.level)
    raise typer.Exit("failed" in levels)
