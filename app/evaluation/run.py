"""An offline evaluation, of the stored data or of files."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from app.evaluation.logged import LoggedLists
from app.evaluation.options import Options
from app.evaluation.plan import check_names, make_plan
from app.evaluation.results import Evaluation, run_plan
from app.importer.logged_lists import LoggedRows
from app.importer.run import import_paths
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.settings import Settings
from app.store.scratch import scratch_folder
from app.store.sql.extract import read_extract


def evaluate_stored(
    deployment: Deployment, options: Options, progress: Progress = silent, logs: LoggedRows | None = None
) -> Evaluation:
    """Writes nothing: every fold fits models of its own, with the deployment's settings."""
    check_names(options, logs is not None)
    progress("reading pledges", 0.0)
    with deployment.database.reading() as connection:
        extract = read_extract(connection)
    logged = LoggedLists.of(logs, extract.names) if logs else None
    plan = make_plan(extract.learnable(), deployment.model_params(), options, logged)
    evaluation = run_plan(plan, deployment.runner(), progress)
    return replace(evaluation, notes=logs.notes + evaluation.notes) if logs else evaluation


def evaluate_files(
    settings: Settings,
    path: Path,
    options: Options,
    progress: Progress = silent,
    logs: LoggedRows | None = None,
) -> Evaluation:
    """Imports into a temporary database, so the files are read as the service would read them."""
    check_names(options, logs is not None)
    with scratch_folder() as folder:
        isolated = {"data_dir": folder, "database_url": None, "redis_url": None}
        deployment = Deployment.open(settings.model_copy(update=isolated))
        with closing(deployment.database):
            imported = import_paths(deployment, [path], progress=progress)
            evaluation = evaluate_stored(deployment, options, progress, logs)
    notes = imported.notes + [
        f"Rows of {file.path.name} left out: {file.rejected:,}. `crowdrec import --dry-run` says why."
        for file in imported.files
        if file.rejected
    ]
    return replace(evaluation, notes=notes + evaluation.notes)
