"""Who gets a list, cut into blocks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from app.domain.rows import ERASED_PREFIX
from app.models.arrays import UNKNOWN, Rows
from app.models.batches import Block, joined
from app.models.selection import Callers
from app.services.view.view import Moment

Assign = Callable[[str], tuple[str, str]]
"""Gives a backer's model and the start of their list's id."""


class Share(NamedTuple):
    ids: list[str]
    id_prefix: str
    block: Block


def _by_model(ids: Sequence[str], how: str | Assign) -> dict[tuple[str, str], Sequence[int]]:
    if isinstance(how, str):
        return {(how, ""): range(len(ids))} if ids else {}
    places = defaultdict(list)
    for place, backer_id in enumerate(ids):
        places[how(backer_id)].append(place)
    return dict(places)


def named_backers(at: Moment, ids: Sequence[str], how: str | Assign, size: int) -> Iterator[Share]:
    """Each is looked up as a request would."""
    for first in range(0, len(ids), size):
        some = ids[first : first + size]
        for (model, prefix), places in _by_model(some, how).items():
            chosen = [some[place] for place in places]
            people = [at.view.people.person(backer_id, at.frame) for backer_id in chosen]
            rows, histories, times, homes = zip(*(person.taste for person in people), strict=True)
            creators = np.array([person.creator for person in people], np.int32)
            callers = Callers(*joined([person.barred_rows for person in people]), creators)
            tastes = (
                np.array(rows, np.int32),
                *joined(histories),
                np.concatenate(times),
                np.array(homes, np.int32),
            )
            yield Share(chosen, prefix, Block(model, *tastes, callers))


def _fitted_block(at: Moment, model: str, rows: Rows, creators: Rows) -> Block:
    snapshot = at.view.snapshot
    backed = snapshot.backed
    lengths = backed.starts[rows + 1] - backed.starts[rows]
    starts = np.append(0, np.cumsum(lengths))
    edges = np.repeat(backed.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
    project_rows, known = backed.project_rows[edges], np.where(lengths > 0, rows, np.int32(UNKNOWN))
    callers = Callers(starts, project_rows, creators[rows])
    return Block(
        model, known, starts, project_rows, backed.times[edges], snapshot.backer_location[rows], callers
    )


def changed_backers(at: Moment) -> set[str]:
    """Those of whom the snapshot does not know everything."""
    people = at.view.people
    members = {backer_id for group in people.members.values() for backer_id in group}
    return people.backed.changes.keys() | people.moved.keys() | people.dismissed.keys() | members


def all_backers(at: Moment, left_out: Collection[str], how: str | Assign, size: int) -> Iterator[Share]:
    """Straight from the snapshot's arrays, and then those who changed since."""
    names, owners, changed = at.view.snapshot.names.backers, at.view.catalogue.creators, changed_backers(at)
    # One spare entry at the end of each takes what is written for UNKNOWN.
    creators, plain = np.full(len(names) + 1, UNKNOWN, np.int32), np.ones(len(names) + 1, bool)
    creators[[names.row(owners.id(code)) for code in range(len(owners))]] = np.arange(len(owners))
    plain[[names.row(backer_id) for backer_id in (*changed, *left_out)]] = False
    for first in range(0, len(names), size):
        ids = names.ids(first, first + size)
        kept = [
            place
            for place in np.flatnonzero(plain[first : first + len(ids)]).tolist()
            if ids[place] and not ids[place].startswith(ERASED_PREFIX)
        ]
        ids, rows = [ids[place] for place in kept], np.array(kept, np.int32) + first
        for (model, prefix), places in _by_model(ids, how).items():
            whole = len(places) == len(ids)
            block = _fitted_block(at, model, rows if whole else rows[places], creators)
            yield Share(ids if whole else [ids[place] for place in places], prefix, block)
    rest = sorted(name for name in changed if name not in left_out and not name.startswith(ERASED_PREFIX))
    yield from named_backers(at, rest, how, size)


def all_groups(at: Moment) -> list[str]:
    people = at.view.people
    return sorted({*at.view.snapshot.names.groups.ids(), *people.members, *people.chosen.changes})
