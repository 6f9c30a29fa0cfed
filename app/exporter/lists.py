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

from app.domain.errors import InvalidError, NotFoundError
from app.domain.experiments import CONTROL
from app.domain.options import GroupOptions, ListOptions, ModelName
from app.exporter import recipients
from app.exporter.forks import Forks
from app.exporter.group_blocks import GroupBlock, lists_of_groups
from app.exporter.items import DigestColumns, Items
from app.exporter.list_file import Checkpoints, digest_file
from app.numerics.arrays import DAY, UNKNOWN, Mask, Offsets, Rows
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.services.experiments import ActiveExperiment
from app.services.snapshots import stored_snapshots
from app.services.status import slice_if_idle
from app.serving.batch import BatchContext, Block, lists_of
from app.serving.history_store import NO_ROWS
from app.serving.plans import Plan, Planner, recipient_of
from app.serving.postprocess import RankedList, apply_filters, needs_choosing, top_n
from app.serving.scoring import ANYONE, FOLLOWED, Caller, eligible_for, for_follower
from app.serving.view import RequestContext, load_serving_snapshot, open_view
from app.store.sql import privacy

ITEMS_AT_ONCE = 300_000
LISTS_AT_ONCE = 2_000  # where they are made one by one
GROUPS_AT_ONCE = 500  # they are few and slow, and every core should get some
REMINDER_HOURS = 48.0
WITHOUT_VISITS = "personalrank", "trending"  # models that never read them, and they are slow to load


@dataclass(frozen=True)
class Request:
    path: Path
    groups: bool = False
    ids: Sequence[str] | None = None  # None: all
    options: ListOptions = field(default_factory=ListOptions)
    model: ModelName | None = None
    send_at: float | None = None  # None: now
    snapshot_id: str | None = None
    formula_safe: bool = True
    sent: Sequence[Path] = ()  # earlier digests, whose items are left out
    ending_soon: bool = False  # only what each backer follows, by deadline

    @property
    def owner(self) -> str:
        return "group_id" if self.groups else "backer_id"


class Exported(NamedTuple):
    snapshot_id: str | None
    lists: int
    reused: int
    rows: int


class _Job(NamedTuple):
    """Some recipients who share a plan."""

    ids: Sequence[str]
    plan: Plan[GroupOptions]
    sent: tuple[Offsets, Rows]
    block: Block | GroupBlock | None  # None: their lists are made one by one
    digest: str  # names its checkpoint


def _context_of(deployment: Deployment, request: Request, begun_with: str | None) -> RequestContext:
    folders = {row.id: row.folder for row in stored_snapshots(deployment)[1]}
    if request.snapshot_id is not None and request.snapshot_id not in folders:
        raise NotFoundError(f"no snapshot has the id {request.snapshot_id}")
    if (chosen := request.snapshot_id or begun_with) in folders:
        snapshot = deployment.snapshot_store.load(folders[chosen])
    else:
        chosen, snapshot = load_serving_snapshot(deployment)
    view = open_view(deployment, chosen, snapshot, with_visits=request.model not in WITHOUT_VISITS)
    now = deployment.clock() if request.send_at is None else request.send_at
    view.catalogue.publish(now)
    return view.at(now)


def _digest(*parts: object) -> str:
    digest = sha256()
    for part in parts:
        digest.update(part.data if isinstance(part, np.ndarray) else f"{part}\0".encode())
    return digest.hexdigest()[:32]


def _fits_a_block(plan: Plan[GroupOptions]) -> bool:
    """Whether the best scores simply win, so that one kernel can make many lists."""
    rules = plan.shelf and plan.shelf.rules
    return not (needs_choosing(plan.options) or plan.options.reasons or rules or plan.model == FOLLOWED)


class _Lists:
    """Splits a request's recipients into jobs, and makes their lists."""

    def __init__(self, deployment: Deployment, context: RequestContext, request: Request) -> None:
        self._context, self._request = context, request
        self.shared = BatchContext(context.state.scorers, context.state.selector)
        self._experiment = ActiveExperiment(deployment)
        self._planner = Planner(self._experiment)
        with deployment.database.reading() as connection:
            self._planner.load(connection)
            store = context.view.backer_store
            self._left_out = store.opted_out | privacy.unscrubbed(connection).keys()
        self._left_out.update(old_id for old_id, now in store.merged.items() if now in store.opted_out)
        given = request.options.model_dump(exclude_unset=True) | (
            {"model": request.model} if request.model else {}
        )
        shelf = request.options.shelf and self._planner.shelf(request.options.shelf)
        if request.ending_soon and not (shelf and shelf.ending_within_hours is not None):
            given.setdefault("ending_within_hours", REMINDER_HOURS)
        self._options = GroupOptions(**given)
        self.plan = self._plan_for(ANYONE)
        # The file has one set of columns, whatever an arm's shelf says.
        self._options = self._options.model_copy(
            update=self.plan.options.model_dump(include={"reasons", "details"})
        )
        # On one machine, groups go to forked processes, which also share the looking up of members.
        self._has_blocks = not request.groups or deployment.settings.ray_address is not None
        self._sent = recipients.already_sent(context, request.sent, request.owner)
        self._followed = None
        if request.ending_soon:
            self._followed = recipients.followers(deployment, context, self._base_mask(self.plan))

    def _plan_for(self, caller: Caller) -> Plan[GroupOptions]:
        """Nobody counts as served, since nothing says that the mail went out."""
        model = FOLLOWED if self._request.ending_soon else None
        return self._planner.plan(self._context, caller, self._options, model=model)

    def in_blocks(self, plan: Plan[GroupOptions]) -> bool:
        return self._has_blocks and _fits_a_block(plan)

    def _caller(self, owner_id: str) -> Caller:
        store = self._context.view.backer_store
        return Caller(group=owner_id) if self._request.groups else Caller(store.current_id(owner_id))

    def _current(self, ids: Sequence[str]) -> Sequence[str]:
        store = self._context.view.backer_store
        return list(map(store.current_id, ids)) if store.merged and not self._request.groups else ids

    def _base_mask(self, plan: Plan[GroupOptions]) -> Mask:
        apply_filters(self._context, mask := eligible_for(self._context), plan.options, plan.shelf)
        return mask

    def _batches(self) -> Iterator[Sequence[str]]:
        request, size = self._request, max(ITEMS_AT_ONCE // self.plan.options.limit, 1)
        if request.groups or not _fits_a_block(self.plan):
            size = min(size, LISTS_AT_ONCE, GROUPS_AT_ONCE if request.groups else size)
        ids = None if request.ids is None else list(dict.fromkeys(request.ids))
        if request.groups:
            return recipients.in_batches(recipients.all_groups(self._context) if ids is None else ids, size)
        if self._followed:
            owners = self._followed.owners
            ids = (
                owners.ids()
                if ids is None
                else [name for name in ids if owners.row(*self._current([name])) >= 0]
            )
        batches = (
            recipients.all_backers(self._context, size) if ids is None else recipients.in_batches(ids, size)
        )
        return (recipients.reachable(batch, self._left_out) for batch in batches)

    def jobs(self) -> Iterator[_Job]:
        for ids in filter(None, self._batches()):
            if not self._experiment.is_running:
                yield self._job(ids, self.plan)
                continue
            by_arm: dict[object, tuple[list[str], Plan[GroupOptions]]] = {}
            for owner_id in ids:
                if (plan := self._plan_for(self._caller(owner_id))).model != CONTROL:
                    by_arm.setdefault(plan.arm, ([], plan))[0].append(owner_id)
            yield from (self._job(*arm) for arm in by_arm.values())

    def _job(self, ids: Sequence[str], plan: Plan[GroupOptions]) -> _Job:
        (view, state, now), request = self._context, self._request
        block: Block | GroupBlock | None = None
        base_mask, sent = self._base_mask(plan), self._sent.look_up(self._current(ids))
        rules = plan.shelf and [rule for rule in plan.shelf.rules if rule.applies_at(now)]
        parts: list[object] = [
            view.snapshot_id,
            request.send_at,
            plan.model,
            repr(plan.options),
            rules,
            state.index.ids,
        ]
        parts += base_mask, *sent, *(self._followed.look_up(self._current(ids)) if self._followed else ())
        if request.groups:
            parts.append(view.revision)
            if self.in_blocks(plan):
                block = GroupBlock.of(self._context, ids, plan, sent, base_mask)
        else:
            histories, exclusions = view.backer_store.look_up(ids, state, dismissals=True)
            parts += *(getattr(histories, name) for name in histories.__slots__), *exclusions
            people = list(map(view.backer_store.current_id, ids)) if request.ids else ids
            browsing = view.interactions.among(people, len(state.selector.index_of), now)
            parts += *browsing, *(theirs.events.tobytes() for theirs in browsing.values())
            if self.in_blocks(plan):
                exclusions = exclusions.with_more(*sent)
                block = Block(plan.model, histories, exclusions, base_mask, plan.options.limit, browsing)
        if block is None or request.groups:  # a draw goes by id and day, and a reason holds a project's row
            parts += (
                ids,
                plan.options.new_share and now // DAY,
                plan.options.reasons and view.catalogue.ids.added,
            )
        return _Job(ids, plan, sent, block, _digest(*parts))

    def list_ids(self, job: _Job, items: Items, run: str, first: int) -> list[str]:
        context, plan, uniques = self._context, job.plan, range(first, first + len(job.ids))
        if plan.shelf_name is None:
            start = plan.list_id(context, f"{run}-", NO_ROWS)
            return [f"{start}{number}" for number in uniques]
        lengths = np.count_nonzero(items.indices != UNKNOWN, axis=1).tolist()
        return [
            plan._replace(recipient=recipient_of(context, self._caller(owner_id), None)).list_id(
                context, f"{run}-{number}", indices[:length]
            )
            for owner_id, number, indices, length in zip(
                job.ids, uniques, items.indices, lengths, strict=True
            )
        ]

    def _one_by_one(self, job: _Job) -> Iterator[RankedList]:
        context, (indptr, sent_rows), ids = self._context, job.sent, self._current(job.ids)
        followed = self._followed and self._followed.look_up(ids)
        for at, owner_id in enumerate(ids):
            plan = job.plan._replace(caller=self._caller(owner_id))
            if followed:
                scored = for_follower(context, owner_id, followed[1][followed[0][at] : followed[0][at + 1]])
            else:
                scored = plan.score(context)
            scored = scored.without(sent_rows[indptr[at] : indptr[at + 1]])
            yield top_n(scored, plan.options, plan.shelf, plan.caller)

    def items_of(self, job: _Job) -> Items:
        if job.block is not None:
            return _items_of(self.shared, job.block)
        shape = len(job.ids), job.plan.options.limit, self.plan.options.reasons
        return Items.of_lists(self._one_by_one(job), *shape)


def _items_of(shared: BatchContext, block: Block | GroupBlock) -> Items:
    return Items.of_block(
        lists_of(shared, block) if isinstance(block, Block) else lists_of_groups(shared, block)
    )


def _of_block(shared: BatchContext, block: Block | GroupBlock | None) -> Items | None:
    return None if block is None else _items_of(shared, block)


def _of_job(lists: _Lists, job: _Job | None) -> Items | None:
    return None if job is None else lists.items_of(job)


def _made(
    deployment: Deployment, lists: _Lists, checkpoints: Checkpoints
) -> Iterator[tuple[_Job, Items, bool]]:
    """Each job, its items, and whether an earlier run made them."""
    pending: deque[tuple[_Job, bool]] = deque()

    def unsaved() -> Iterator[_Job | None]:
        for job in lists.jobs():
            pending.append((job, is_saved := job.digest in checkpoints))
            yield None if is_saved else job

    if lists.in_blocks(lists.plan):
        blocks = (None if job is None else job.block for job in unsaved())
        made = deployment.runner().map(_of_block, lists.shared, blocks)
    else:
        made = Forks().map(_of_job, lists, unsaved())
    for items in made:
        job, is_saved = pending.popleft()
        # An arm's shelf may fit no block, though the others' do.
        items = checkpoints.load(job.digest) if is_saved else items or lists.items_of(job)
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
    snapshot_id, names, lists = (
        context.view.snapshot_id,
        context.view.snapshot.names,
        _Lists(deployment, context, request),
    )
    columns = DigestColumns(
        deployment, context, request.owner, lists.plan.options.details, lists.plan.options.reasons
    )
    checkpoints.begin(snapshot_id)
    expected = len(request.ids or (names.groups if request.groups else names.backers)) or 1
    run, done, count, reused = token_hex(6), 0, 0, 0
    with digest_file(request.path, columns.schema, request.formula_safe) as file:
        for job, items, is_saved in _made(deployment, lists, checkpoints):
            list_ids, done = lists.list_ids(job, items, run, done), done + len(job.ids)
            file.add(columns.of(job.ids, list_ids, items, job.plan.model))
            count, reused = count + items.filled(), reused + is_saved * items.filled()
            progress("making lists", min(done / expected, 1.0))
        progress("writing the file", 0.0)
    checkpoints.remove()
    return Exported(snapshot_id, count, reused, file.rows)
