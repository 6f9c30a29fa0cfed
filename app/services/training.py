"""One refit: read, fit, check, publish."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from app.data.candidates import Candidates, candidates_of
from app.data.dataset import Dataset
from app.domain.errors import CrowdRecError, UnavailableError
from app.domain.values import CLOCK_SKEW
from app.models.crowdrec.labels import labels_of
from app.models.crowdrec.model import TopicModel
from app.models.forecast.fitting import fit_forecast
from app.models.forecast.model import ForecastModel
from app.models.quality_gate import REMEDY, fault_in_models, regression
from app.models.registry import Models, fit_models
from app.models.relearning import LearnedFrom, is_large
from app.models.snapshot import Snapshot, candidate_rows
from app.numerics.arrays import Rows
from app.numerics.memory import evict
from app.numerics.parallel import Progress, Steps, silent
from app.services import preview
from app.services.deployment import Deployment
from app.services.snapshots import active_row, fault_of, prune, remove_unused_folders, stored_snapshots
from app.store.snapshots.array_files import DamagedError
from app.store.sql import jobs
from app.store.sql.extract import Extract, read_extract
from app.store.sql.head import read_head
from app.store.sql.jobs import JobRow, Trigger
from app.store.sql.leases import Lease
from app.store.sql.records import get_projects
from app.store.sql.snapshots import SnapshotRow, add_snapshot, new_name, remove_snapshots

TOPICS_SHOWN = 24
PROJECTS_PER_TOPIC = 5
PROGRESS_SECONDS = 0.5


def train(deployment: Deployment, progress: Progress = silent) -> JobRow:
    """Refit now, after any refit that is already running."""
    lease = deployment.lease("refit")
    while not lease.acquire():
        progress("waiting for another refit", 0.0)
        time.sleep(0.25)
    with lease.kept():
        return run_refit(deployment, lease, "command", progress)


def run_refit(deployment: Deployment, lease: Lease, trigger: Trigger, progress: Progress = silent) -> JobRow:
    """Run the queued job, or a new one, under a lease that the caller keeps."""
    with deployment.database.writing() as connection:
        lease.confirm(connection)
        jobs.fail_running_jobs(connection, deployment.now())
        job = jobs.queue_job(connection, trigger, deployment.now())
        jobs.update_job(connection, job.id, state="running")
    try:
        remove_unused_folders(deployment)
        return _refit(deployment, lease, job.id, _recorded(deployment, lease, job.id, progress))
    except BaseException as error:
        detail = _cause(error)
        with suppress(UnavailableError), deployment.database.writing() as connection:
            jobs.update_job(connection, job.id, state="failed", detail=detail, finished_at=deployment.now())
        raise


def _cause(error: BaseException) -> str:
    """Any key may read it, so an unexpected error's own words stay in the log."""
    if isinstance(error, CrowdRecError):
        return str(error)
    if isinstance(error, MemoryError):
        return "it ran out of memory"
    if isinstance(error, Exception):
        return f"an unexpected {type(error).__name__}, which is in the log"
    return "it was interrupted"


def _recorded(deployment: Deployment, lease: Lease, job_id: str, progress: Progress) -> Progress:
    """Each stage's start is stored, so that a failed job says where it was."""
    last, begun = -np.inf, set[str]()

    def record(stage: str, done: float) -> None:
        nonlocal last
        if stage not in begun or time.monotonic() - last >= PROGRESS_SECONDS:
            begun.add(stage)
            with suppress(UnavailableError), deployment.database.writing() as connection:
                lease.confirm(connection)
                jobs.update_job(connection, job_id, stage=stage, progress=float(done))
            last = time.monotonic()
        progress(stage, done)

    return record


def _active_snapshot(deployment: Deployment) -> Snapshot | None:
    """One that was fitted at a later time than now is neither a start nor a standard for this fit."""
    row = active_row(*stored_snapshots(deployment))
    with suppress(DamagedError):
        if row and not preview.is_later(row.created_at, deployment.read_clock()):
            return deployment.snapshot_store.load(row.folder)
    return None


def _refused_snapshot(deployment: Deployment) -> Snapshot | None:
    """The latest, if its pledges were refused and nobody has activated it since."""
    head, rows = stored_snapshots(deployment)
    with suppress(DamagedError):
        if rows and rows[0].id != head.snapshot_id and (rows[0].refusal or "").endswith(REMEDY):
            return deployment.snapshot_store.load(rows[0].folder)
    return None


def _read(deployment: Deployment, active: Snapshot | None) -> tuple[Extract, Dataset, Rows, float]:
    """The records to fit to, all that are stored, the candidates' rows, and the time."""
    with deployment.database.reading() as connection:
        extract = read_extract(
            connection, (active.names, active.stored) if active and active.stored else None
        )
        preview_at = deployment.preview_time(connection, extract.head)
        running = preview.open_in_preview(connection, preview_at) if preview_at else ()
    if is_large(extract.dataset):
        spilled = deployment.snapshot_store.spilled
        extract = replace(extract, stored=spilled(extract.stored), names=spilled(extract.names))
        extract = replace(extract, dataset=replace(extract.dataset, pledges=spilled(extract.dataset.pledges)))
    stored, now = extract.dataset, (preview_at or deployment.now()) / 1e6
    columns = candidate_rows(extract.projects, now)
    if preview_at:
        horizon = now + CLOCK_SKEW / 1e6
        past = stored.where(~(stored.pledges.time > horizon))
        extract = replace(
            extract, dataset=replace(past, reported=past.reported and past.reported.before(horizon))
        )
        columns = np.union1d(columns, np.array(list(map(extract.names.projects.row, running)), np.int32))
    return extract, stored, columns, now


def _fit(
    deployment: Deployment,
    extract: Extract,
    candidates: Candidates,
    active: Snapshot | None,
    progress: Progress,
) -> tuple[Models, bool, str | None]:
    """The models, whether they kept the active snapshot's weights, and any reason to refuse them."""
    params, learnable, names = deployment.model_params(), extract.learnable(), extract.names
    state = LearnedFrom.of(learnable, candidates, extract.head.pledge_writes, params, extract.left_out())
    rows, refused = active.rows_in(names) if active else None, _refused_snapshot(deployment)
    evict(active, names)

    def forecast_and_check(progress: Progress) -> tuple[ForecastModel, str | None]:
        fault = regression(learnable, names, active, rows, refused) if active and rows else None
        evict(active, refused, names)
        return fit_forecast(extract.funding(), candidates.now), fault

    with Steps(in_turn := is_large(extract.dataset), progress) as steps:
        others = steps.start(forecast_and_check)
        if in_turn:  # first, while no model takes memory: both need a few copies of the pledges
            others()
        previous = (active.models, rows) if active and active.models and rows else None
        runner = deployment.runner()
        models = fit_models(
            learnable, candidates, params, previous=previous, state=state, runner=runner, progress=progress
        )
        forecast, fault = others()
    return (
        replace(models, forecast=forecast),
        models.learned_from is not state,
        fault_in_models(models) or fault,
    )


def _refit(deployment: Deployment, lease: Lease, job_id: str, progress: Progress) -> JobRow:
    started = time.perf_counter()
    progress("reading pledges", 0.0)
    active, params = _active_snapshot(deployment), deployment.model_params()
    extract, stored, columns, now = _read(deployment, active)
    candidates = candidates_of(extract.dataset, columns, now, params.status)
    models, kept_weights, refusal = _fit(deployment, extract, candidates, active, progress)

    progress("writing the snapshot", 0.0)
    evict(stored)
    name, head = new_name(deployment.now()), extract.head
    # Even a preview's snapshot holds every pledge, so that it serves correctly under any clock.
    graph = stored.backed, stored.chosen, stored.members, stored.backer_location
    deployment.snapshot_store.save(
        name,
        Snapshot(head.revision, extract.names, extract.projects, columns, *graph, models, extract.stored),
    )
    figures = _figures(deployment, extract, models) | {
        "open_projects": int(candidates.is_open.sum()),
        "damping": params.damping,
        "warm_start": models.topics.is_warm,
        "kept_weights": kept_weights,
        "walk_error": models.walk_error,
        "seconds": round(time.perf_counter() - started, 2),
    }
    fitted_writes = head.pledge_writes - (len(stored.pledges) - len(extract.dataset.pledges))
    row = SnapshotRow(name, name, deployment.now(), head.revision, fitted_writes, refusal, figures)
    return _publish(deployment, lease, job_id, row)


def _publish(deployment: Deployment, lease: Lease, job_id: str, row: SnapshotRow) -> JobRow:
    outdated = [old.id for old in stored_snapshots(deployment)[1] if fault_of(deployment, old) == "outdated"]
    with deployment.write() as write:
        lease.confirm(write.connection)
        add_snapshot(write, row)
        detail, head = row.refusal, read_head(write.connection)
        if head.pinned and head.snapshot_id not in outdated:
            detail = detail or "stored but not activated, because another snapshot is pinned"
        if detail is None:
            write.set_head(snapshot_id=row.id, pinned=False)
            remove_snapshots(write, outdated)
            detail = "active, and the outdated snapshot's pin has ended" if head.pinned else None
        prune(write, deployment.settings.keep_snapshots)
        ending = {"stage": None, "progress": 1.0, "snapshot_id": row.id, "finished_at": write.now}
        state = "refused" if row.refusal else "succeeded"
        job = jobs.update_job(write.connection, job_id, state=state, detail=detail, **ending)
    remove_unused_folders(deployment)
    return job


def _topics(deployment: Deployment, extract: Extract, model: TopicModel) -> list[dict[str, Any]]:
    shares = model.topic_shares()
    largest = [k for k in np.argsort(-shares, kind="stable")[:TOPICS_SHOWN] if shares[k] > 0]
    typical = [[extract.names.projects.id(row) for row in model.typical[k] if row >= 0] for k in largest]
    with deployment.database.reading() as connection:
        records = get_projects(connection, {project_id for ids in typical for project_id in ids})
    texts = {project_id: (record.category, record.title) for project_id, record in records.items()}
    labels = labels_of([[texts.get(project_id, (None, None)) for project_id in ids] for ids in typical])
    return [
        {"share": float(shares[k]), "project_ids": ids[:PROJECTS_PER_TOPIC], **label._asdict()}
        for k, ids, label in zip(largest, typical, labels, strict=True)
    ]


def _figures(deployment: Deployment, extract: Extract, models: Models) -> dict[str, Any]:
    names, tuning = extract.names, models.topics.tuning
    return {
        "projects": len(names.projects),
        "backers": len(names.backers),
        "groups": len(names.groups),
        "pledges": len(extract.dataset.pledges),
        "likelihood": [float(value) for value in models.topics.trace],
        "validation": models.validation,
        "topics": _topics(deployment, extract, models.topics),
        "topic_settings": models.topics.settings(),
        "topic_tuning": tuning and {name: value for name, value in vars(tuning).items() if name != "start"},
    }
