"""`crowdrec export`: lists from one snapshot, eligible at one send time.

Each finished block is kept under a digest of all that went into it, so a second run reuses a block exactly
when its backers, their pledges and the open campaigns are still the same.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex
from typing import NamedTuple

from app.domain.errors import InvalidError, NotFoundError
from app.exporter.forks import Forks
from app.exporter.group_blocks import GroupBlock
from app.exporter.items import DigestColumns, Items
from app.exporter.jobs import Job, Jobs, items_of_block
from app.exporter.jobs import Request as Request
from app.exporter.list_file import Checkpoints, digest_file
from app.models.snapshot import Snapshot
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.services.snapshots import stored_snapshots
from app.services.status import slice_if_idle
from app.serving.batch import BatchContext, Block
from app.serving.interaction_store import InteractionStore
from app.serving.view import RequestContext, load_serving_snapshot, open_view

WITHOUT_VISITS = "personalrank", "trending"  # models that never read them, and they are slow to load


class Exported(NamedTuple):
    snapshot_id: str | None
    lists: int
    reused: int
    rows: int


def _snapshot_of(
    deployment: Deployment, request: Request, begun_with: str | None
) -> tuple[str | None, Snapshot]:
    folders = {row.id: row.folder for row in stored_snapshots(deployment)[1]}
    if request.snapshot_id is not None and request.snapshot_id not in folders:
        raise NotFoundError(f"no snapshot has the id {request.snapshot_id}")
    if (chosen := request.snapshot_id or begun_with) in folders:
        return chosen, deployment.snapshot_store.load(folders[chosen])
    return load_serving_snapshot(deployment)


def _context_of(deployment: Deployment, request: Request, begun_with: str | None) -> RequestContext:
    with ThreadPoolExecutor(1) as pool:  # checking the snapshot's files leaves Python free
        loading = pool.submit(_snapshot_of, deployment, request, begun_with)
        (interactions := InteractionStore(deployment)).catch_up()
    with_visits = request.model not in WITHOUT_VISITS
    view = open_view(deployment, *loading.result(), interactions, with_visits=with_visits)
    now = deployment.clock() if request.send_at is None else request.send_at
    view.catalogue.publish(now)
    return view.at(now)


def _of_block(shared: BatchContext, block: Block | GroupBlock | None) -> Items | None:
    return None if block is None else items_of_block(shared, block)


def _of_job(jobs: Jobs, job: Job | None) -> Items | None:
    return None if job is None else jobs.items_of(job)


def _made(deployment: Deployment, jobs: Jobs, checkpoints: Checkpoints) -> Iterator[tuple[Job, Items, bool]]:
    """Each job, its items, and whether an earlier run made them."""
    pending: deque[tuple[Job, bool]] = deque()

    def unsaved() -> Iterator[Job | None]:
        for job in jobs:
            pending.append((job, is_saved := job.digest in checkpoints))
            yield None if is_saved else job

    if jobs.in_blocks(jobs.plan):
        blocks = (None if job is None else job.block for job in unsaved())
        made = deployment.runner().map(_of_block, jobs.shared, blocks)
    else:
        made = Forks().map(_of_job, jobs, unsaved())
    for items in made:
        job, is_saved = pending.popleft()
        # An arm's shelf may fit no block, though the others' do.
        items = checkpoints.load(job.digest) if is_saved else items or jobs.items_of(job)
        if not is_saved:
            checkpoints.save(job.digest, items)
        yield job, items, is_saved


def export(deployment: Deployment, request: Request, progress: Progress = silent) -> Exported:
    if request.send_at is not None and request.send_at < deployment.clock() - 3600:
        raise InvalidError("the send time is in the past, so the lists would hold campaigns that have ended")
    if request.ending_soon and (request.groups or request.model):
        raise InvalidError("--ending-soon lists what backers follow, so it takes no --groups and no --model")
    checkpoints = Checkpoints(request.path)
    progress("loading the snapshot", 0.0)
    slice_if_idle(deployment)
    context = _context_of(deployment, request, checkpoints.snapshot_id())
    snapshot_id, names = context.view.snapshot_id, context.view.snapshot.names
    jobs = Jobs(deployment, context, request)
    columns = DigestColumns(
        deployment, context, request.owner, jobs.plan.options.details, jobs.plan.options.reasons
    )
    checkpoints.begin(snapshot_id)
    expected = len(request.ids or (names.groups if request.groups else names.backers)) or 1
    run, done, count, reused = token_hex(6), 0, 0, 0
    with digest_file(request.path, columns.schema, request.formula_safe) as file:
        for job, items, is_saved in _made(deployment, jobs, checkpoints):
            list_ids, done = jobs.list_ids(job, items, run, done), done + len(job.ids)
            file.add(columns.of(job.ids, list_ids, items, job.plan.model))
            count, reused = count + items.filled(), reused + is_saved * items.filled()
            progress("making lists", min(done / expected, 1.0))
        progress("writing the file", 0.0)
    checkpoints.remove()
    return Exported(snapshot_id, count, reused, file.rows)
