"""Who gets a list, split into blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set

from app.domain.rows import ERASED_PREFIX
from app.numerics.arrays import UNKNOWN
from app.serving.batch import Block
from app.serving.view import RequestContext

Assign = Callable[[str], tuple[str, str]]
"""Gives a backer's model and the start of their list's id."""


def in_batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[first : first + size] for first in range(0, len(ids), size))


def all_backers(context: RequestContext, size: int) -> Iterator[Sequence[str]]:
    """The snapshot's, and then the newcomers."""
    names, store = context.view.snapshot.names.backers, context.view.backer_store
    for first in range(0, len(names), size):
        yield names.ids(first, first + size)
    members = {backer_id for group in store.members.values() for backer_id in group}
    changed = members.union(store.backed.changes, store.moved, store.dismissed)
    yield from in_batches(sorted(name for name in changed if names.row(name) == UNKNOWN), size)


def all_groups(context: RequestContext) -> list[str]:
    store = context.view.backer_store
    named = {*context.view.snapshot.names.groups.ids(), *store.members, *store.chosen.changes}
    return sorted(named - store.deleted_groups)


def backer_blocks(
    context: RequestContext, batches: Iterable[Sequence[str]], left_out: Set[str], how: str | Assign
) -> Iterator[tuple[list[str], str, Block]]:
    """For each model in each batch: the backers' ids, the start of their lists' ids, and their block.

    Erased backers, whose id in a snapshot is empty, and their aliases get no list.
    """
    for batch in batches:
        ids = [name for name in batch if name and name not in left_out and not name.startswith(ERASED_PREFIX)]
        by_model = defaultdict(list)
        if not isinstance(how, str):
            for backer_id in ids:
                by_model[how(backer_id)].append(backer_id)
        elif ids:
            by_model[how, ""] = ids
        for (model, prefix), chosen in by_model.items():
            found = context.view.backer_store.look_up(chosen, context.state, dismissals=True)
            yield chosen, prefix, Block(model, *found)
