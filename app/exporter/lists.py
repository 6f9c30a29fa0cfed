"""`crowdrec export`: lists from one snapshot, eligible at one send time.

Each finished block is kept under a digest of all that went into it, so a second run reuses a block exactly
when its backers, their pledges and the open campaigns are still the same.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import numpy as np

from app.data.selection import Lists
from app.domain.errors import InvalidError, NotFoundError
from app.domain.options import ListOptions, ModelName
from app.exporter import recipients
from app.exporter.list_file import Checkpoints, digest_file
from app.numerics.arrays import Mask
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.services.experiments import ActiveExperiment
from app.services.snapshots import stored_snapshots
from app.services.status import slice_if_idle
from app.serving.batch import BatchContext, Block, lists_of
from app.serving.postprocess import FALLBACK, apply_filters, source_of, top_n
from app.serving.scoring import eligible_for, for_group
from app.serving.view import RequestContext, load_serving_snapshot, open_view
from app.store.sql import privacy

ITEMS_AT_ONCE = 300_000
GROUPS_AT_ONCE = 2_000


@dataclass(frozen=True)
class Request:
    path: Path
    groups: bool = False
    ids: Sequence[str] | None = None  # None: all
    options: ListOptions = field(default_factory=ListOptions)  # its limit and filters
    model: ModelName | None = None
    send_at: float | None = None  # None: now
    snapshot_id: str | None = None
    formula_safe: bool = True


class Exported(NamedTuple):
    snapshot_id: str | None
    lists: int
    reused: int
    rows: int


class _BlockInfo(NamedTuple):
    """Says whose lists a block holds, and names its checkpoint."""

    ids: Sequence[str]
    model: str
    id_prefix: str
    digest: str


def _context_of(deployment: Deployment, request: Request, begun_with: str | None) -> RequestContext:
    folders = {row.id: row.folder for row in stored_snapshots(deployment)[1]}
    if request.snapshot_id is not None and request.snapshot_id not in folders:
        raise NotFoundError(f"no snapshot has the id {request.snapshot_id}")
    if (chosen := request.snapshot_id or begun_with) in folders:
        view = open_view(deployment, chosen, deployment.snapshot_store.load(folders[chosen]))
    else:
        view = open_view(deployment, *load_serving_snapshot(deployment))
    now = deployment.clock() if request.send_at is None else request.send_at
    view.catalogue.publish(now)
    return view.at(now)


def _digest(*parts: object) -> str:
    digest = sha256()
    for part in parts:
        digest.update(part.data if isinstance(part, np.ndarray) else f"{part}\0".encode())
    return digest.hexdigest()[:32]


def _lists_unless_saved(shared: BatchContext, block: Block | None) -> Lists | None:
    return None if block is None else lists_of(shared, block)


def _backer_lists(
    deployment: Deployment,
    context: RequestContext,
    request: Request,
    base_mask: Mask,
    checkpoints: Checkpoints,
) -> Iterator[tuple[_BlockInfo, Lists | None]]:
    experiment = ActiveExperiment(deployment)
    with deployment.database.reading() as connection:
        experiment.load(connection)
        left_out = context.view.backer_store.opted_out | privacy.unscrubbed(connection).keys()
    in_arms = request.model is None and experiment.is_running
    how: str | recipients.Assign = experiment.assign if in_arms else request.model or "default"
    size = max(ITEMS_AT_ONCE // request.options.limit, 1)
    chosen = None if request.ids is None else list(dict.fromkeys(request.ids))
    batches = recipients.all_backers(context, size) if chosen is None else recipients.in_batches(chosen, size)

    shared = BatchContext(context.state.scorers, context.state.selector, base_mask, request.options.limit)
    project_ids = context.state.index.ids
    common = _digest(context.view.snapshot_id, request.send_at, shared.limit, project_ids, base_mask)
    pending: deque[_BlockInfo] = deque()

    def blocks() -> Iterator[Block | None]:
        for ids, prefix, block in recipients.backer_blocks(context, batches, left_out, how):
            model, histories, exclusions = block
            held = (getattr(histories, name) for name in histories.__slots__)
            pending.append(_BlockInfo(ids, model, prefix, _digest(common, model, *held, *exclusions)))
            yield None if pending[-1].digest in checkpoints else block

    for lists in deployment.runner().map(_lists_unless_saved, shared, blocks()):
        experiment.flush()
        yield pending.popleft(), lists


def _group_lists(
    context: RequestContext, request: Request, base_mask: Mask, checkpoints: Checkpoints
) -> Iterator[tuple[_BlockInfo, Lists | None]]:
    ids = recipients.all_groups(context) if request.ids is None else list(dict.fromkeys(request.ids))
    model, view = request.model or "default", context.view
    common = _digest(view.snapshot_id, view.revision, request.send_at, request.options, model, base_mask)
    for some in recipients.in_batches(ids, GROUPS_AT_ONCE):
        info = _BlockInfo(some, model, "", _digest(common, some))
        if info.digest in checkpoints:
            yield info, None
            continue
        lists = Lists.blank(len(some), request.options.limit)
        for index, group_id in enumerate(some):
            scored = for_group(context, model, group_id)
            _, indices, scores, lists.placed[index], _ = top_n(scored, request.options)
            lists.indices[index, : len(scores)], lists.scores[index, : len(scores)] = indices, scores
        yield info, lists


def export(deployment: Deployment, request: Request, progress: Progress = silent) -> Exported:
    if request.send_at is not None and request.send_at < deployment.clock() - 3600:
        raise InvalidError("the send time is in the past, so the lists would hold campaigns that have ended")
    checkpoints = Checkpoints(request.path)
    progress("loading the snapshot", 0.0)
    slice_if_idle(deployment)
    context = _context_of(deployment, request, checkpoints.snapshot_id())
    snapshot_id, names = context.view.snapshot_id, context.view.snapshot.names
    base_mask = eligible_for(context)
    apply_filters(context, base_mask, request.options)
    checkpoints.begin(snapshot_id)
    owner, everyone = ("group_id", names.groups) if request.groups else ("backer_id", names.backers)
    if request.groups:
        made = _group_lists(context, request, base_mask, checkpoints)
    else:
        made = _backer_lists(deployment, context, request, base_mask, checkpoints)
    run, count, reused, expected = token_hex(6), 0, 0, len(request.ids or everyone) or 1
    with digest_file(request.path, owner, context.state.index.ids, snapshot_id, request.formula_safe) as file:
        for info, lists in made:
            if lists is None:
                lists, reused = checkpoints.load(info.digest), reused + len(info.ids)
            else:
                checkpoints.save(info.digest, lists)
            start, first, count = f"{info.id_prefix}{run}-", count, count + len(info.ids)
            list_ids = [f"{start}{number}" for number in range(first, count)]
            file.add(info.ids, list_ids, lists, (source_of(context, info.model), FALLBACK))
            progress("making lists", min(count / expected, 1.0))
        progress("writing the file", 0.0)
    checkpoints.remove()
    return Exported(snapshot_id, count, reused, file.rows)
