"""What a deleted record leaves behind, and the writes that it refuses. docs/integration.md has the rules.

A tombstone stays when its record comes back, so that it still knows a retry of the delete.
"""

import hmac
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, delete, exists, or_, select

from app.domain.durations import DAY
from app.domain.rows import Outcome, PledgeRow, ProjectRow, is_alias
from app.domain.values import Micros
from app.store.sql import tables
from app.store.sql.aliases import hashed_ids
from app.store.sql.database import among, insert_rows
from app.store.sql.merge import Row
from app.store.sql.writes import Write

RETRY_MICROS = 3 * DAY  # for how long senders of webhooks commonly retry

Deletable = Literal["project", "pledge", "group"]
TABLES = {"project": tables.projects, "pledge": tables.pledges, "group": tables.groups}

_tombstone = tables.deletions.c
_PERSON = {"project": ProjectRow._fields.index("creator_id"), "pledge": PledgeRow._fields.index("backer_id")}
_EMPTIED = set(map(PledgeRow._fields.index, tables.PERSONAL_FIELDS))


class Tombstone(NamedTuple):
    record: Deletable
    id: str  # for an erased backer's pledge, the hashed one
    deleted_at: Micros  # a dated write must be later than this
    backer_id: str | None = None  # the backer or creator whom the deleted version named
    written_at: Micros | None = None  # when that version arrived, if it had no `updated_at`
    content_digest: str | None = None  # of that version, likewise


def person_in(record: Deletable, row: Row) -> str | None:
    person: str | None = row[_PERSON[record]] if record in _PERSON else None
    return None if is_alias(person) else person


def content_digest(write: Write, record: Deletable, row: Row) -> str:
    """Of what an erasure would leave. A group is nothing but people, so its digest needs the secret."""
    left_out = {0, _PERSON.get(record), *(_EMPTIED if record == "pledge" else ())}
    content = orjson.dumps([value for at, value in enumerate(row[:-1]) if at not in left_out])
    return hmac.digest(write.secret.encode() if record == "group" else b"", content, "sha256")[:16].hex()


def stored_ids(write: Write, record: Deletable, ids: Collection[str]) -> dict[str, str]:
    """From each id under which one of these records may be stored, to the id that was given."""
    hashed = hashed_ids(write.secret, ids if record == "pledge" and write.any_erasures else ())
    return {key: key for key in ids} | {stored: key for key, stored in hashed.items()}


def tombstones_of(write: Write, record: Deletable, ids: Collection[str]) -> dict[str, Tombstone]:
    if tables.deletions not in write.used:
        return {}
    given = stored_ids(write, record, ids)
    theirs = _tombstone.record == record, among(write.connection, _tombstone.id, given)
    rows = write.connection.execute(select(tables.deletions).where(*theirs))
    return {given[row.id]: Tombstone._make(row) for row in rows}


def save(write: Write, record: Deletable, tombstones: Collection[Tombstone], replaced: Iterable[str]) -> None:
    if tombstones:
        old = among(write.connection, _tombstone.id, {*replaced, *(one.id for one in tombstones)})
        write.connection.execute(delete(tables.deletions).where(_tombstone.record == record, old))
        insert_rows(write.connection, tables.deletions, list(tombstones))
        write.start_using(tables.deletions)


def in_force(*records: Deletable) -> ColumnElement[bool]:
    """For the tombstones whose record has not come back."""
    gone = (
        (_tombstone.record == one) & ~exists().where(TABLES[one].c.id == _tombstone.id) for one in records
    )
    return or_(*gone)


def deleted_ids(connection: Connection, record: Deletable, ids: Collection[str] | None = None) -> set[str]:
    """Among these, or among all."""
    query = select(_tombstone.id).where(in_force(record))
    return set(
        connection.scalars(query if ids is None else query.where(among(connection, _tombstone.id, ids)))
    )


def unless_deleted(
    write: Write, record: Deletable, rows: Sequence[Row], put: Callable[[Write, Sequence[Row]], list[Outcome]]
) -> list[Outcome]:
    """Put the rows that no tombstone refuses. Each starts with the record's id, and ends with its time."""
    if not (tombstones := tombstones_of(write, record, {row[0] for row in rows})):
        return put(write, rows)
    given, key = stored_ids(write, record, tombstones), TABLES[record].c.id
    back = {
        given[one] for one in write.connection.scalars(select(key).where(among(write.connection, key, given)))
    }
    stale = [
        row[0] in tombstones and _refuses(write, tombstones[row[0]], row, row[0] in back) for row in rows
    ]
    kept = iter(put(write, [row for row, is_stale in zip(rows, stale, strict=True) if not is_stale]))
    return [Outcome.STALE if is_stale else next(kept) for is_stale in stale]


def _refuses(write: Write, tombstone: Tombstone, row: Any, is_back: bool) -> bool:
    if row[-1] is not None:  # a dump dates a version that had no time at its arrival
        return row[-1] <= tombstone.deleted_at or (write.arrival.is_dump and row[-1] == tombstone.written_at)
    if is_back:
        return False
    if write.arrival.saved_at is not None:  # copying a file renews its time, so that proves nothing
        return True
    if tombstone.written_at is None or write.now > tombstone.written_at + RETRY_MICROS:
        return False
    person = person_in(tombstone.record, row)
    is_same_person = person == tombstone.backer_id or bool(write.erased_among([person]))
    return is_same_person and content_digest(write, tombstone.record, row) == tombstone.content_digest


def anonymise(write: Write, backer_ids: Collection[str]) -> None:
    """Their tombstones stop naming them, and those of their pledges get the ids that the pledges would."""
    theirs = select(tables.deletions).where(among(write.connection, _tombstone.backer_id, backer_ids))
    found = list(map(Tombstone._make, write.connection.execute(theirs)))
    save(write, "project", [one._replace(backer_id=None) for one in found if one.record == "project"], ())
    pledges = [one for one in found if one.record == "pledge"]
    hashed = hashed_ids(write.secret, [one.id for one in pledges])
    save(write, "pledge", [one._replace(id=hashed[one.id], backer_id=None) for one in pledges], hashed)
