"""Removing records. `remove_records` only takes them away; `delete_records` also leaves tombstones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table

from app.domain.durations import SECOND
from app.domain.rows import Outcome
from app.domain.values import CLOCK_SKEW, Micros
from app.store.sql import groups, records, tables, tombstones
from app.store.sql.aliases import hashed_ids
from app.store.sql.merge import Row, Version
from app.store.sql.tombstones import Deletable, Tombstone
from app.store.sql.writes import Write

_STORED: dict[Deletable, Callable[[Connection, Collection[str]], dict[str, Version]]] = {
    "project": records.stored_projects,
    "pledge": records.stored_pledges,
    "group": groups.stored_groups,
}


def remove_records(write: Write, table: Table, keys: Collection[Any]) -> None:
    """Remove them so that views, status, Redis and the next fit follow. Any write may bring them back.

    Keys are ids as stored, and for rewards pairs of a project's id and the reward's. A group's memberships
    go with it; a project's rewards and pledges do not. To restore an earlier version, insert its row
    afterwards with this write's revision.
    """
    if table is tables.rewards:
        records.remove_rewards(write, keys)
        write.touch(tables.projects, {project_id for project_id, _ in keys})
        return
    if table is tables.pledges:
        if old := records.rows_with(write.connection, table.c.id, keys):
            write.retire_pledges(old)
            write.count_pledge_writes(len(old))
    elif table is tables.backers:
        write.rewrite("backer", {*keys, *write.merged_among(keys).values()})
    elif table is tables.groups:
        write.remove(tables.memberships.c.group_id, keys)
        write.rewrite("removed group", set(keys))
    else:
        write.rewrite("removed project", set(keys))
    write.remove(table.c.id, keys)


def delete_records(
    write: Write, record: Deletable, deletes: Mapping[str, Tombstone | None]
) -> dict[str, Outcome]:
    """By id. One with no tombstone of its own happens now, and wins. CREATED means that it took effect."""
    given = tombstones.stored_ids(write, record, deletes)
    stored = {given[key]: version for key, version in _STORED[record](write.connection, given).items()}
    earlier = tombstones.tombstones_of(write, record, deletes)
    outcomes, saved, removed = {}, {}, []
    for key, asked in deletes.items():
        held, before = stored.get(key), earlier.get(key)
        if before and (asked.deleted_at <= before.deleted_at if asked else held is None):
            outcomes[key] = Outcome.STALE if held else Outcome.DUPLICATE
            continue
        time = asked.deleted_at if asked else _time_of_undated(write, held, before)
        if held is None or (asked and _is_newer(write, held, asked)):
            outcomes[key] = Outcome.STALE if held else Outcome.CREATED
            blank = Tombstone(record, held.row[0] if held else key, time)
            saved[key] = (before or (None if held else asked) or blank)._replace(deleted_at=time)
        else:
            outcomes[key], saved[key] = Outcome.CREATED, _tombstone_of(write, record, held, time)
            if asked and asked.written_at == held.row[-1]:  # a dump has since dated that very version
                saved[key] = asked._replace(id=held.row[0])
            removed.append(held.row[0])
    tombstones.save(write, record, saved.values(), (earlier[key].id for key in saved.keys() & earlier.keys()))
    remove_records(write, tombstones.TABLES[record], removed)
    if record == "pledge":
        write.remove(tables.shelf_pledges.c.pledge_id, removed)
    else:  # views must also hear of one that only pledges name
        gone = [key for key in saved if outcomes[key] is Outcome.CREATED]
        write.rewrite("removed project" if record == "project" else "removed group", set(gone) - set(removed))
        write.remove(tables.rewards.c.project_id, gone if record == "project" else ())
    return outcomes


def _time_of_undated(write: Write, held: Version | None, before: Tombstone | None) -> Micros:
    """A write that follows the delete may be dated earlier, since many platforms keep whole seconds."""
    if held is None:  # a write of this very time is then more likely the one that the delete overtook
        return write.now
    time = max(write.now // SECOND * SECOND - 1, held.dated_at)
    return max(time, before.deleted_at) if before else time


def _is_newer(write: Write, held: Version, asked: Tombstone) -> bool:
    """Like a dated stop, a dated delete is compared with the platform's last time. A dump's are our own."""
    time: Micros = held.row[-1] if write.arrival.is_dump else held.dated_at
    return time > asked.deleted_at and time != asked.written_at


def _tombstone_of(write: Write, record: Deletable, held: Version, time: Micros) -> Tombstone:
    row = held.row
    undated = () if held.last_dated_at is None else (row[-1], tombstones.content_digest(write, record, row))
    return Tombstone(record, row[0], time, tombstones.person_in(record, row), *undated)


def put_tombstones(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """The rows of a file. One that names an erased backer is kept as their erasure would have left it."""
    rows = write.with_current_ids(rows, Tombstone._fields.index("backer_id"))
    asked = sorted(map(Tombstone._make, rows), key=lambda one: one.deleted_at)
    if not write.arrival.is_dump:  # a time far ahead would refuse every write to come
        asked = [one._replace(deleted_at=min(one.deleted_at, write.now + CLOCK_SKEW)) for one in asked]
    erased = write.erased_among(one.backer_id for one in asked)
    outcomes: list[Outcome] = []
    for record in _STORED:
        latest = {one.id: one for one in asked if one.record == record}
        anonymous = [key for key, one in latest.items() if one.backer_id in erased]
        for key, hashed in hashed_ids(write.secret, anonymous).items():
            latest[key] = latest[key]._replace(id=hashed if record == "pledge" else key, backer_id=None)
        outcomes += delete_records(write, record, latest).values()
    return outcomes + [Outcome.DUPLICATE] * (len(rows) - len(outcomes))
