"""The lists of many stored groups, as a shard that needs no view and so can run on a cluster."""

from collections.abc import Sequence
from operator import methodcaller
from typing import NamedTuple

from app.data.history import GroupQuery
from app.data.selection import Exclusions, Lists
from app.domain.options import GroupOptions
from app.numerics.arrays import Mask, Offsets, Rows
from app.serving.batch import BatchContext, put_list
from app.serving.plans import Plan
from app.serving.view import RequestContext


class GroupBlock(NamedTuple):
    model: str
    options: GroupOptions
    groups: list[tuple[GroupQuery, Exclusions]]  # each with what its members have backed or own
    sent: tuple[Offsets, Rows]
    base_mask: Mask
    now: float

    @classmethod
    def of(
        cls,
        context: RequestContext,
        group_ids: Sequence[str],
        plan: Plan[GroupOptions],
        sent: tuple[Offsets, Rows],
        base_mask: Mask,
    ) -> "GroupBlock":
        store, state, groups = context.view.backer_store, context.state, []
        for group_id in group_ids:
            member_ids, chosen, times = store.group(group_id, state)
            histories, members = store.look_up(store.distinct(member_ids), state, dismissals=False)
            groups.append(
                (GroupQuery(histories.with_history(), chosen, times, plan.options.aggregation), members)
            )
        return cls(plan.model, plan.options, groups, sent, base_mask, context.now)


def lists_of_groups(shared: BatchContext, block: GroupBlock) -> Lists:
    selector, options, (indptr, sent_rows) = shared.selector, block.options, block.sent
    lists = Lists.blank(len(block.groups), options.limit)
    for at, (query, members) in enumerate(block.groups):
        eligible = selector.eligible_for_group(block.now, query.project_rows, members, options.exclude_backed)
        eligible &= block.base_mask
        selector.exclude(eligible, sent_rows[indptr[at] : indptr[at + 1]])
        put_list(shared, block.model, query, methodcaller("take", eligible), lists, at)
    return lists
