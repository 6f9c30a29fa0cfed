"""Writes that arrive over HTTP."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from app.domain.errors import ConflictError
from app.domain.records import Backer, Group, Pledge, Project, Record
from app.domain.rows import MAX_GROUP_SIZE, GroupRow, Outcome
from app.domain.values import Micros
from app.store.sql.backer_merges import put_merges
from app.store.sql.deletions import delete_records
from app.store.sql.groups import get_group, put_groups
from app.store.sql.journal import confirm
from app.store.sql.tables import TABLE_OF
from app.store.sql.tombstones import RETRY_MICROS, Deletable, Tombstone, tombstones_of
from app.store.sql.writers import writer_of
from app.store.sql.writes import Write

AnyRecord = Pledge | Project | Backer | Group


def put_records(write: Write, records: Sequence[tuple[str, Record]]) -> list[Outcome]:
    """Takes ids with records of any kinds, and gives their outcomes in the same order."""
    rows: defaultdict[type[Record], list[Any]] = defaultdict(list)
    for record_id, record in records:
        rows[type(record)].append(record.row(record_id))
    outcomes = {kind: iter(writer_of(TABLE_OF[kind]).put(write, of_kind)) for kind, of_kind in rows.items()}
    in_order = [next(outcomes[type(record)]) for _, record in records]
    for kind in rows if Outcome.DUPLICATE in in_order else ():
        pairs = zip(records, in_order, strict=True)
        repeated = [key for (key, record), one in pairs if one is Outcome.DUPLICATE and type(record) is kind]
        confirm(write, TABLE_OF[kind], repeated)
    return in_order


def delete_record(write: Write, record: Deletable, record_id: str, deleted_at: Micros | None) -> Outcome:
    asked = None if deleted_at is None else Tombstone(record, record_id, deleted_at)
    return delete_records(write, record, {record_id: asked})[record_id]


def merge_backer(write: Write, backer_id: str, from_id: str) -> Outcome:
    (outcome,) = put_merges(write, [(from_id, backer_id)])
    if outcome is Outcome.STALE:
        raise ConflictError(
            "from: it was merged into another backer and stays theirs; give visitors a new id at sign-out"
        )
    return outcome


def set_member(write: Write, group_id: str, backer_id: str, is_member: bool) -> Outcome:
    """A change of one member is newer than the group's record, whatever time that carries."""
    backer_id = write.current_id(backer_id)
    group = get_group(write.connection, group_id) or GroupRow(id=group_id, members=[])
    members = {*group.members, backer_id} if is_member else {*group.members} - {backer_id}
    if len(members) == len(group.members):
        confirm(write, TABLE_OF[Group], [group_id])
        return Outcome.DUPLICATE
    if write.erased_among([backer_id]):
        return Outcome.ERASED
    tombstone = tombstones_of(write, "group", [group_id]).get(group_id) if group.updated_at is None else None
    if tombstone and write.now <= tombstone.deleted_at + RETRY_MICROS:  # it cannot be told from a retry
        return Outcome.STALE
    if len(members) > MAX_GROUP_SIZE:
        raise ConflictError(f"a group has at most {MAX_GROUP_SIZE:,} members")
    return put_groups(write, [group._replace(members=tuple(sorted(members)), updated_at=None)])[0]
