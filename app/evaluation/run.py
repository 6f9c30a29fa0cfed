"""An offline evaluation, of the stored data or of files."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from app.data.funding import has_target
from app.domain.errors import InvalidError
from app.evaluation.forecast import TOO_FEW, backtest
from app.evaluation.logged import LoggedLists
from app.evaluation.options import FORECAST, Options
from app.evaluation.plan import check_names, make_plan
from app.evaluation.results import Evaluation, run_plan, sizes_of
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
    list_tasks = tuple(task for task in options.tasks if task != FORECAST)
    forecast, notes = None, list(logs.notes) if logs else []
    if FORECAST in options.tasks or not options.tasks:
        forecast = backtest(extract.funding(), options, deployment.clock(), progress)
        if forecast is None and options.tasks:
            raise InvalidError(f"cannot evaluate the forecast: {TOO_FEW}")
        if forecast is None and has_target(extract.projects, slice(None)).any():
            notes.append(f"Left out the forecast: {TOO_FEW}.")
    params, sizes = deployment.model_params(), sizes_of(extract.dataset)
    evaluation = Evaluation("replay", [], options, params.seed, params.damping, sizes, {}, [], None, [], {})
    names_lists = bool(logs or list_tasks or options.methods or options.against or options.cohort)
    if options.tasks and not list_tasks:
        if names_lists:
            raise InvalidError("--methods, --against, --cohort and --logged need a task other than forecast")
    else:
        logged = LoggedLists.of(logs, extract.names) if logs else None
        try:
            plan = make_plan(extract.learnable(), params, replace(options, tasks=list_tasks), logged)
            evaluation = run_plan(plan, deployment.runner(), progress)
        except InvalidError as error:
            if forecast is None or names_lists:
                raise
            notes.append(f"Left out the lists: {error}.")
    return replace(evaluation, options=options, notes=notes + evaluation.notes, forecast=forecast)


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
