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
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.services.experiments import ActiveExperiment
from app.services.snapshots import stored_snapshots
from app.services.status import slice_if_idle
from app.serving.batch import Block, Offer, lists_of
from app.serving.history_store import NO_ROWS
from app.serving.postprocess import FALLBACK, apply_filters, source_of, top_n
from app.serving.scoring import for_group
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


class _Piece(NamedTuple):
    ids: Sequence[str]
    model: str
    id_prefix: str
    digest: str


def _moment(deployment: Deployment, request: Request, begun_with: str | None) -> RequestContext:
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


def _lists_unless_kept(offer: Offer, block: Block | None) -> Lists | None:
    return None if block is None else lists_of(offer, block)


def _backer_lists(
    deployment: Deployment, context: RequestContext, request: Request, kept: Checkpoints
) -> Iterator[tuple[_Piece, Lists | None]]:
    experiment = ActiveExperiment(deployment)
    with deployment.database.reading() as connection:
        experiment.load(connection)
        left_out = context.view.backer_store.opted_out | privacy.unscrubbed(connection).keys()
    in_arms = request.model is None and experiment.is_running
    how: str | recipients.Assign = experiment.assign if in_arms else request.model or "default"
    size = max(ITEMS_AT_ONCE // request.options.limit, 1)
    chosen = None if request.ids is None else list(dict.fromkeys(request.ids))
    batches = recipients.all_backers(context, size) if chosen is None else recipients.in_batches(chosen, size)

    offered = context.state.selector.eligible(context.now, NO_ROWS)
    apply_filters(context, offered, request.options)
    offer = Offer(context.state.scorers, context.state.selector, offered, request.options.limit)
    common = _digest(context.view.snapshot_id, request.send_at, offer.limit, context.state.index.ids, offered)
    pieces: deque[_Piece] = deque()

    def blocks() -> Iterator[Block | None]:
        for ids, prefix, block in recipients.shares(context, batches, left_out, how):
            model, histories, exclusions = block
            held = (getattr(histories, name) for name in histories.__slots__)
            pieces.append(_Piece(ids, model, prefix, _digest(common, model, *held, *exclusions)))
            yield None if pieces[-1].digest in kept else block

    for lists in deployment.runner().map(_lists_unless_kept, offer, blocks()):
        experiment.flush()
        yield pieces.popleft(), lists


def _group_lists(
    context: RequestContext, request: Request, kept: Checkpoints
) -> Iterator[tuple[_Piece, Lists | None]]:
    ids = recipients.all_groups(context) if request.ids is None else list(dict.fromkeys(request.ids))
    model, view, offered = (
        request.model or "default",
        context.view,
        context.state.selector.eligible(context.now, NO_ROWS),
    )
    common = _digest(view.snapshot_id, view.revision, request.send_at, request.options, model, offered)
    for some in recipients.in_batches(ids, GROUPS_AT_ONCE):
        piece = _Piece(some, model, "", _digest(common, some))
        if piece.digest in kept:
            yield piece, None
            continue
        lists = Lists.blank(len(some), request.options.limit)
        for place, group_id in enumerate(some):
            _, indices, scores, lists.placed[place], _ = top_n(
                for_group(context, model, group_id), request.options
            )
            lists.indices[place, : len(scores)], lists.scores[place, : len(scores)] = indices, scores
        yield piece, lists


def export(deployment: Deployment, request: Request, progress: Progress = silent) -> Exported:
    if request.send_at is not None and request.send_at < deployment.clock() - 3600:
        raise InvalidError("the send time is in the past, so the lists would hold campaigns that have ended")
    kept = Checkpoints(request.path)
    progress("loading the snapshot", 0.0)
    slice_if_idle(deployment)
    context = _moment(deployment, request, kept.snapshot_id())
    snapshot_id, names = context.view.snapshot_id, context.view.snapshot.names
    kept.begin(snapshot_id)
    if request.groups:
        owner, everyone, made = "group_id", names.groups, _group_lists(context, request, kept)
    else:
        owner, everyone, made = "backer_id", names.backers, _backer_lists(deployment, context, request, kept)
    run, count, reused, expected = token_hex(6), 0, 0, len(request.ids or everyone) or 1
    with digest_file(
        request.path, owner, context.state.index.ids, snapshot_id, formula_safe=request.formula_safe
    ) as file:
        for piece, lists in made:
            if lists is None:
                lists, reused = kept.load(piece.digest), reused + len(piece.ids)
            else:
                kept.save(piece.digest, lists)
            start, first, count = f"{piece.id_prefix}{run}-", count, count + len(piece.ids)
            list_ids = [f"{start}{number}" for number in range(first, count)]
            file.add(piece.ids, list_ids, lists, (source_of(context, piece.model), FALLBACK))
            progress("making lists", min(count / expected, 1.0))
        progress("writing the file", 0.0)
    kept.remove()
    return Exported(snapshot_id, count, reused, file.rows)
