"""An export's request, its recipients split into jobs, and the lists of each job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.compute import binary_join_element_wise

from app.domain.experiments import CONTROL
from app.domain.options import GroupOptions, ListOptions, ModelName
from app.exporter import recipients
from app.exporter.group_blocks import GroupBlock, lists_of_groups
from app.exporter.items import Items
from app.numerics.arrays import DAY, UNKNOWN, Mask, Offsets, Rows
from app.services.deployment import Deployment
from app.services.experiments import ActiveExperiment
from app.serving.batch import BatchContext, Block, lists_of
from app.serving.history_store import NO_ROWS
from app.serving.plans import Plan, Planner, recipient_of
from app.serving.postprocess import RankedList, apply_filters, needs_choosing, top_n
from app.serving.scoring import ANYONE, FOLLOWED, Caller, eligible_for, for_follower
from app.serving.view import RequestContext
from app.store.sql import privacy

ITEMS_AT_ONCE = 600_000
LISTS_AT_ONCE = 2_000  # where they are made one by one
GROUPS_AT_ONCE = 500  # they are few and slow, and every core should get some
REMINDER_HOURS = 48.0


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


class Job(NamedTuple):
    """Some recipients who share a plan."""

    ids: Sequence[str]
    plan: Plan[GroupOptions]
    sent: tuple[Offsets, Rows]
    block: Block | GroupBlock | None  # None: their lists are made one by one
    digest: str  # names its checkpoint


def _digest(*parts: object) -> str:
    digest = sha256()
    for part in parts:
        digest.update(part.data if isinstance(part, np.ndarray) else f"{part}\0".encode())
    return digest.hexdigest()[:32]


def _fits_a_block(plan: Plan[GroupOptions]) -> bool:
    """Whether the best scores simply win, so that one kernel can make many lists."""
    rules = plan.shelf and plan.shelf.rules
    return not (needs_choosing(plan.options) or plan.options.reasons or rules or plan.model == FOLLOWED)


class Jobs:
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

    def __iter__(self) -> Iterator[Job]:
        for ids in filter(None, self._batches()):
            if not self._experiment.is_running:
                yield self._job(ids, self.plan)
                continue
            by_arm: dict[object, tuple[list[str], Plan[GroupOptions]]] = {}
            for owner_id in ids:
                if (plan := self._plan_for(self._caller(owner_id))).model != CONTROL:
                    by_arm.setdefault(plan.arm, ([], plan))[0].append(owner_id)
            yield from (self._job(*arm) for arm in by_arm.values())

    def _job(self, ids: Sequence[str], plan: Plan[GroupOptions]) -> Job:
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
            people = self._current(ids) if request.ids else ids
            people = people if plan.model == "default" else ()  # no other model reads interactions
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
        return Job(ids, plan, sent, block, _digest(*parts))

    def list_ids(self, job: Job, items: Items, run: str, first: int) -> list[str] | pa.Array:
        context, plan, uniques = self._context, job.plan, range(first, first + len(job.ids))
        if plan.shelf_name is None:
            start = plan.list_id(context, f"{run}-", NO_ROWS)
            numbers = pa.array(np.arange(first, uniques.stop)).cast(pa.string())
            return binary_join_element_wise(start, numbers, "")
        lengths = np.count_nonzero(items.indices != UNKNOWN, axis=1).tolist()
        return [
            plan._replace(recipient=recipient_of(context, self._caller(owner_id), None)).list_id(
                context, f"{run}-{number}", indices[:length]
            )
            for owner_id, number, indices, length in zip(
                job.ids, uniques, items.indices, lengths, strict=True
            )
        ]

    def _one_by_one(self, job: Job) -> Iterator[RankedList]:
        context, (indptr, sent_rows), ids = self._context, job.sent, self._current(job.ids)
        followed = self._followed and self._followed.look_up(ids)
        for at, owner_id in enumerate(ids):
            plan = job.plan._replace(caller=self._caller(owner_id))
            if followed:
                scored = for_follower(context, owner_id, followed[1][followed[0][at] : followed[0][at + 1]])
            else:
                scored = plan.score(context)
            scored = scored.without(sent_rows[indptr[at] : indptr[at + 1]])
            yield top_n(scored, plan.options, plan.shelf, plan.caller, with_cursor=False)

    def items_of(self, job: Job) -> Items:
        if job.block is not None:
            return items_of_block(self.shared, job.block)
        shape = len(job.ids), job.plan.options.limit, self.plan.options.reasons
        return Items.of_lists(self._one_by_one(job), *shape)


def items_of_block(shared: BatchContext, block: Block | GroupBlock) -> Items:
    return Items.of_block(
        lists_of(shared, block) if isinstance(block, Block) else lists_of_groups(shared, block)
    )
