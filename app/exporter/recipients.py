"""Who gets a list, cut into blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from app.domain.rows import ERASED_PREFIX
from app.numerics.arrays import UNKNOWN
from app.serving.batch import Block
from app.serving.view import RequestContext

Assign = Callable[[str], tuple[str, str]]
"""Gives a backer's model and the start of their list's id."""


class Share(NamedTuple):
    ids: list[str]
    id_prefix: str
    block: Block


def in_batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[first : first + size] for first in range(0, len(ids), size))


def all_backers(context: RequestContext, size: int) -> Iterator[Sequence[str]]:
    """The snapshot's, and then the newcomers."""
    names, backer_store = context.view.snapshot.names.backers, context.view.backer_store
    for first in range(0, len(names), size):
        yield names.ids(first, first + size)
    members = {backer_id for group in backer_store.members.values() for backer_id in group}
    changed = (
        backer_store.backed.changes.keys()
        | backer_store.moved.keys()
        | backer_store.dismissed.keys()
        | members
    )
    yield from in_batches(sorted(name for name in changed if names.row(name) == UNKNOWN), size)


def all_groups(context: RequestContext) -> list[str]:
    backer_store = context.view.backer_store
    return sorted(
        {*context.view.snapshot.names.groups.ids(), *backer_store.members, *backer_store.chosen.changes}
    )


def shares(
    context: RequestContext, batches: Iterable[Sequence[str]], left_out: Set[str], how: str | Assign
) -> Iterator[Share]:
    """A block for each model in each batch. Scrubbed backers, who have no name, and aliases get none."""
    for batch in batches:
        ids = [name for name in batch if name and name not in left_out and not name.startswith(ERASED_PREFIX)]
        by_model = defaultdict(list)
        if not isinstance(how, str):
            for backer_id in ids:
                by_model[how(backer_id)].append(backer_id)
        elif ids:
            by_model[how, ""] = ids
        for (model, prefix), chosen in by_model.items():
            yield Share(
                chosen,
                prefix,
                Block(model, *context.view.backer_store.look_up(chosen, context.state, dismissals=True)),
            )
