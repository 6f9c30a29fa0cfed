"""What the last import changed, so that it can be taken back.

A record whose revision is one of the import's is still as the import left it. The journal holds the version
that it replaced, if there was one, so a first import writes nothing here but its revisions.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import orjson
from sqlalchemy import (
    Table,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    func,
    insert,
    literal,
    literal_column,
    null,
    select,
    tuple_,
    update,
)

from app.domain.rows import is_alias
from app.store.sql import tables
from app.store.sql.database import among, any_row, insert_rows, upsert
from app.store.sql.deletions import remove_records
from app.store.sql.interactions import count_for_shelves, rewrite_interactions
from app.store.sql.shelf_figures import drop_credits
from app.store.sql.writes import Write

_entry, _import = tables.import_journal.c, tables.import_writes.c
_REVISIONS = select(_import.revision)
# The records that have versions, each with the column by which its parts name it.
_PARTS: dict[Table, Any] = {
    tables.pledges: None,
    tables.groups: tables.memberships.c.group_id,
    tables.backers: None,
    tables.projects: tables.rewards.c.project_id,
}
_PERSON = {"pledges": "backer_id", "memberships": "backer_id", "backers": "id", "projects": "creator_id"}


def start(write: Write) -> int:
    """Forget the import before. Gives the revision by which this one is known."""
    write.connection.execute(delete(tables.import_journal))
    write.connection.execute(delete(tables.import_writes))
    write.connection.execute(insert(tables.import_writes).values(revision=write.revision))
    return write.revision


def journaled(write: Write, started_in: int) -> Write:
    """The same write, as a part of that import. If another has started since, that one is the last."""
    if not any_row(write.connection, _import.revision == started_in):
        return write
    write.connection.execute(insert(tables.import_writes).values(revision=write.revision))
    return _JournaledWrite(**vars(write))


def _entries_of(write: Write, table: Table, ids: Collection[str]) -> tuple[Any, Any]:
    return _entry.kind == table.name, among(write.connection, _entry.id, ids)


def _person_in(table: Table) -> Any:
    return table.c[_PERSON[table.name]] if table.name in _PERSON else null()


def _add(write: Write, table: Table, *where: Any) -> None:
    """The rows are copied within the database."""
    pairs = chain(*((literal_column(f"'{column.name}'", Text), column) for column in table.c))
    is_sqlite = write.connection.dialect.name == "sqlite"
    version = func.json_object(*pairs) if is_sqlite else func.row_to_json(table.table_valued())
    entries = select(literal(table.name), table.c[0], _person_in(table), cast(version, Text)).where(*where)
    # OR FAIL spares SQLite a journal for undoing the statement.
    adding = insert(tables.import_journal).prefix_with("OR FAIL", dialect="sqlite")
    write.connection.execute(adding.from_select(_entry.keys(), entries))


@dataclass(frozen=True)
class _JournaledWrite(Write):
    def before_change(self, table: Table, ids: Collection[str]) -> None:
        if not ids or (table not in _PARTS and table is not tables.rewards):
            return
        is_earlier = (table.c.revision + 0).not_in(_REVISIONS)
        earlier = among(self.connection, table.c[0], ids), is_earlier
        kinds = [table.name, *([tables.memberships.name] if table is tables.groups else [])]
        # Batches come in the order of their ids, so one look at the range often finds that none is noted.
        in_range = _entry.kind.in_(kinds) & (_entry.id >= min(ids)) & (_entry.id <= max(ids))
        if table is not tables.rewards and any_row(self.connection, in_range):
            # A live write has come between two of the import's, or this write has been here already.
            noted = _entry.kind.in_(kinds), among(self.connection, _entry.id, ids)
            is_changed = exists().where(table.c.id == _entry.id, is_earlier)
            self.connection.execute(delete(tables.import_journal).where(*noted, is_changed))
        if table is tables.groups:
            _add(self, tables.memberships, _PARTS[table].in_(select(table.c.id).where(*earlier)))
        _add(self, table, *earlier)

    def after_rename(self, new_ids: Mapping[str, str]) -> None:
        theirs = _entry.kind == tables.pledges.name, _entry.id == bindparam("old")
        pairs = [{"old": old, "new": new} for old, new in new_ids.items()]
        self.connection.execute(
            update(tables.import_journal).where(*theirs).values(id=bindparam("new")), pairs
        )
        # Nothing may lead from an erased backer's pledge to its former id.
        if hidden := [new for old, new in new_ids.items() if is_alias(old) or is_alias(new)]:
            self.connection.execute(
                delete(tables.import_journal).where(*_entries_of(self, tables.pledges, hidden))
            )
            confirm(self, tables.pledges, hidden)


def note_interactions(write: Write) -> None:
    """After an import's write has stored some. They have revisions of their own."""
    latest = select(tables.interaction_head.c.revision).scalar_subquery()
    noted = update(tables.import_writes).where(_import.revision == write.revision)
    write.connection.execute(noted.values(interactions_revision=latest))


def _is_confirmed(table: Table) -> Any:
    return exists().where(_entry.kind == table.name, _entry.id == table.c.id, _entry.version.is_(None))


def confirm(write: Write, table: Table, ids: Collection[str]) -> None:
    """A live write has said the same as the import, and so an undo must leave these records alone."""
    if ids and table in _PARTS:
        imported = among(write.connection, table.c.id, ids), (table.c.revision + 0).in_(_REVISIONS)
        entries = select(literal(table.name), table.c.id, _person_in(table), null()).where(
            *imported, ~_is_confirmed(table)
        )
        write.connection.execute(insert(tables.import_journal).from_select(_entry.keys(), entries))


def forget(write: Write, backer_ids: Collection[str]) -> None:
    """Before an erasure. An earlier version that someone else's record may go back to only loses the name."""
    connection, pledge = write.connection, tables.pledges.c
    their_pledges = select(pledge.id).where(among(connection, pledge.backer_id, backer_ids))
    connection.execute(
        delete(tables.import_journal).where(_entry.kind == "pledges", _entry.id.in_(their_pledges))
    )
    theirs = delete(tables.import_journal).where(among(connection, _entry.person_id, backer_ids))
    for kind, key, _, version in connection.execute(theirs.returning(*_entry)).all():
        if kind == "projects" or (kind == "pledges" and any_row(connection, pledge.id == key)):
            emptied = dict.fromkeys([_PERSON[kind], *(tables.PERSONAL_FIELDS if kind == "pledges" else ())])
            version = version and orjson.dumps(orjson.loads(version) | emptied).decode()
            insert_rows(connection, tables.import_journal, [(kind, key, None, version)])


def undo_some(write: Write, most: int) -> Counter[tuple[str, str]] | None:
    """Take back up to `most` records, the latest first. Counts by kind and what was done; None at the end."""
    connection, done = write.connection, Counter[tuple[str, str]]()
    if not (
        last := connection.execute(select(tables.import_writes).order_by(_import.revision.desc())).first()
    ):
        connection.execute(delete(tables.import_journal))
        return None
    for table in _PARTS:
        untouched = select(table.c.id).where(table.c.revision == last.revision, ~_is_confirmed(table))
        if ids := connection.scalars(untouched.limit(most)).all():
            _remove_rewards(
                write, among(connection, tables.rewards.c.project_id, ids if table is tables.projects else ())
            )
            remove_records(write, table, ids)
            done[table.name, "restored"] = restored = _restore(write, table, ids)
            done[table.name, "removed"] = len(ids) - restored
            if table is tables.pledges:
                drop_credits(connection, ids)
            if _PARTS[table] is not None:
                _restore(write, _PARTS[table].table, ids)
            return done
    if last.interactions_revision is not None and (count := _remove_interactions(write, last, most)):
        return Counter({("interactions", "removed"): count})
    reward = tables.rewards.c
    unrecorded = reward.revision == last.revision, ~exists().where(tables.projects.c.id == reward.project_id)
    _restore(write, tables.rewards, _remove_rewards(write, *unrecorded))
    connection.execute(delete(tables.import_writes).where(_import.revision == last.revision))
    return done


def _remove_rewards(write: Write, *where: Any) -> set[str]:
    """Of the import's. Gives their projects."""
    theirs = delete(tables.rewards).where(*where, tables.rewards.c.revision.in_(_REVISIONS))
    return set(write.connection.scalars(theirs.returning(tables.rewards.c.project_id)))


def _restore(write: Write, table: Table, ids: Collection[str]) -> int:
    versions = select(_entry.version).where(*_entries_of(write, table, ids), _entry.version.is_not(None))
    rows = [
        orjson.loads(version) | {"revision": write.revision} for version in write.connection.scalars(versions)
    ]
    if table.name in _PERSON and table is not tables.backers:  # they may have been merged since
        person = _PERSON[table.name]
        current = write.merged_among(row[person] for row in rows)
        rows = [row | {person: current.get(row[person], row[person])} for row in rows]
    if rows:
        stored = [{name: row.get(name) for name in table.c.keys()} for row in rows]  # noqa: SIM118
        write.connection.execute(upsert(write.connection, table).on_conflict_do_nothing(), stored)
    return len(rows)


def _remove_interactions(write: Write, last: Any, most: int) -> int:
    table, key = tables.interactions, tables.interactions.primary_key
    rewrite_interactions(write, ())  # for its lock
    some = select(*key).where(table.c.revision == last.interactions_revision).limit(most)
    removed = write.connection.execute(delete(table).where(tuple_(*key).in_(some)).returning(*key)).all()
    count_for_shelves(write.connection, removed, -1)
    write.rewrite("interactions", {row.backer_id for row in removed})
    return len(removed)
