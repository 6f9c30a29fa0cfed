"""Merging one id into another. What the old id has moves at once, and writes under it are renamed."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Table, delete, literal, select, update

from app.domain.rows import Outcome, is_alias
from app.store.sql import interactions, privacy, tables
from app.store.sql.database import among, insert_rows, upsert
from app.store.sql.experiments import join_exposures
from app.store.sql.merge import Row
from app.store.sql.merged_ids import current_id_of
from app.store.sql.records import rows_with
from app.store.sql.writes import Write

_RENAMED = tables.pledges.c.backer_id, tables.projects.c.creator_id, tables.deletions.c.backer_id
# The id is part of these tables' keys, so the backer may have the row already.
_UNITED = tables.memberships, tables.opt_outs, tables.dismissals


def put_merges(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Each row is an old id and a backer's. STALE: the old id is already someone else's, and stays so."""
    named = {name for row in rows for name in row}
    parents = write.merged_among(named)
    erased, stored = write.erased_among(named), set(parents)

    def current(name: str) -> str:
        while name in parents:
            name = parents[name]
        return name

    outcomes, to_erase = [], []
    for old_id, backer_id in rows:
        if old_id in erased or is_alias(old_id) or is_alias(backer_id):
            outcomes.append(Outcome.ERASED)
        elif current(old_id) == (person := current(backer_id)):
            outcomes.append(Outcome.DUPLICATE)
        elif old_id in parents:
            outcomes.append(Outcome.STALE)
        elif person in erased:  # as if the merge had come before the erasure
            outcomes.append(Outcome.ERASED)
            erased.add(old_id)
            to_erase.append(old_id)
        else:
            outcomes.append(Outcome.CREATED)
            parents[old_id] = person
    if moves := {old_id: current(old_id) for old_id in parents.keys() - stored}:
        _move(write, moves)
    for old_id in to_erase:
        privacy.erase(write, old_id)
    return outcomes


def _move(write: Write, moves: Mapping[str, str]) -> None:
    """Most merges move only interactions, and then no view has anything to load but the merge itself."""
    connection, merge = write.connection, tables.merges.c
    chained = {row.from_id: moves[row.backer_id] for row in rows_with(connection, merge.backer_id, moves)}
    renamed = {**chained, **moves}
    write.remove(merge.from_id, chained)
    insert_rows(connection, tables.merges, [(*pair, write.revision) for pair in sorted(renamed.items())])
    write.start_using(tables.merges)

    columns = *_RENAMED, *(table.c.backer_id for table in _UNITED), tables.backers.c.id
    naming = (select(column).where(among(connection, column, renamed)).exists() for column in columns)
    *found, any_experiments = connection.execute(select(*naming, select(tables.experiments).exists())).one()
    holding = {column.table for column, is_named in zip(columns, found, strict=True) if is_named}
    if tables.pledges in holding:
        write.retire_pledges(rows_with(connection, tables.pledges.c.backer_id, moves))
    if tables.memberships in holding:
        memberships = rows_with(connection, tables.memberships.c.backer_id, moves)
        write.touch(tables.groups, {row.group_id for row in memberships})
    for column in _RENAMED:
        if column.table in holding:
            _rename(write, column, moves)
    for table in _UNITED:
        if table in holding:
            _unite(write, table, among(connection, table.c.backer_id, moves))
    everyone = {*moves, *moves.values()}
    if holding & {tables.opt_outs, tables.dismissals, tables.backers}:
        write.rewrite("backer", everyone)
    revision = interactions.rewrite_interactions(write, everyone if tables.opt_outs in holding else moves)
    _unite(write, tables.interactions, interactions.of_backers(connection, moves), revision=literal(revision))
    if any_experiments:
        join_exposures(connection, moves, revision)


def _rename(write: Write, column: Any, old_ids: Collection[str]) -> None:
    table = column.table
    values = {column.name: current_id_of(column)} | (
        {"revision": write.revision} if "revision" in table.c else {}
    )
    write.connection.execute(update(table).where(among(write.connection, column, old_ids)).values(values))


def _unite(write: Write, table: Table, theirs: Any, **values: Any) -> None:
    values["backer_id"] = current_id_of(table.c.backer_id)
    copies = select(*(values.get(column.name, column) for column in table.c)).where(theirs)
    adding = upsert(write.connection, table).from_select(table.c.keys(), copies)
    write.connection.execute(adding.on_conflict_do_nothing())
    write.connection.execute(delete(table).where(theirs))
