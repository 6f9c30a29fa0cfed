"""Writing and reading groups and their members."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from app.domain.rows import GroupRow, Outcome
from app.store.sql import tables
from app.store.sql.database import any_row, insert_rows
from app.store.sql.merge import Row, Version, merge, outcome_of, version_of
from app.store.sql.records import rows_with
from app.store.sql.tombstones import deleted_ids, unless_deleted
from app.store.sql.writes import Write


def get_members(connection: Connection, group_ids: Collection[str]) -> dict[str, list[str]]:
    """Sorted member ids by group. A group with none gives an empty list."""
    members = defaultdict(list)
    for group_id, backer_id in sorted(rows_with(connection, tables.memberships.c.group_id, group_ids)):
        members[group_id].append(backer_id)
    return members


def stored_groups(connection: Connection, ids: Collection[str]) -> dict[str, Version]:
    members = get_members(connection, ids)
    return {
        row.id: Version((row.id, tuple(members[row.id]), row.updated_at), row.received_at, row.last_dated_at)
        for row in rows_with(connection, tables.groups.c.id, ids)
    }


def get_group(connection: Connection, group_id: str) -> GroupRow | None:
    """A group that only a pledge names exists too, with no members, unless it was deleted."""
    if stored := stored_groups(connection, [group_id]):
        return GroupRow._make(stored[group_id].row)
    named = any_row(connection, tables.pledges.c.group_id == group_id)
    return (
        GroupRow(id=group_id, members=[])
        if named and not deleted_ids(connection, "group", [group_id])
        else None
    )


def put_groups(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Each row is a group's whole membership. Erased backers are left out of it."""
    erased = write.erased_among(member for row in rows for member in row[1])
    merged = write.merged_among(member for row in rows for member in row[1])
    rows = [
        (group_id, tuple(sorted({merged.get(one, one) for one in members} - erased)), updated_at)
        for group_id, members, updated_at in rows
    ]
    return unless_deleted(write, "group", rows, _put_groups)


def _put_groups(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    ids = [row[0] for row in rows]
    outcomes, winners = merge(ids, rows, stored_groups(write.connection, ids), write.arrival)
    _date(write, winners)
    write.remove(tables.memberships.c.group_id, winners)
    pairs = [(group_id, member) for group_id, version in winners.items() for member in version.row[1]]
    insert_rows(write.connection, tables.memberships, pairs)
    return outcomes


def add_memberships(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Rows of a file only add members, and not to a group whose record is newer than they are."""
    return unless_deleted(write, "group", write.with_current_ids(rows, 1), _add_memberships)


def _add_memberships(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    erased = write.erased_among(row[1] for row in rows)
    stored = stored_groups(write.connection, {row[0] for row in rows})
    present = {(group_id, member) for group_id, group in stored.items() for member in group.row[1]}
    outcomes, added = [], []
    dated: dict[str, Version] = {}
    for group_id, backer_id, updated_at in rows:
        group, row = stored.get(group_id), (group_id, (backer_id,), updated_at)
        if backer_id in erased:
            outcomes.append(Outcome.ERASED)
        elif (group_id, backer_id) in present:
            outcomes.append(Outcome.DUPLICATE)
        elif group and updated_at != group.row[-1] and outcome_of(row, group, write.arrival) is Outcome.STALE:
            outcomes.append(Outcome.STALE)
        else:
            outcomes.append(Outcome.CREATED)
            present.add((group_id, backer_id))
            added.append((group_id, backer_id))
            version = version_of(row, write.arrival, group)
            dated[group_id] = max(version, dated.get(group_id, version), key=lambda one: one.row[-1])
    _date(write, dated)
    insert_rows(write.connection, tables.memberships, added)
    return outcomes


def _date(write: Write, versions: dict[str, Version]) -> None:
    write.remove(tables.groups.c.id, versions)
    records = [version._replace(row=(key, version.row[-1])) for key, version in versions.items()]
    insert_rows(write.connection, tables.groups, list(map(write.stamped, records)))
