"""Writing and reading projects, rewards, pledges and backers. Each `put` returns an outcome for each row."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from secrets import token_hex
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, insert, literal, select

from app.domain.rows import ERASED_PREFIX, BackerRow, Outcome, PledgeRow, ProjectRow, RewardRow
from app.store import tables
from app.store.database import among, insert_rows
from app.store.merge import Row, Stored, merge
from app.store.writes import Write

_BACKER, _GROUP = PledgeRow._fields.index("backer_id"), PledgeRow._fields.index("group_id")


def rows_with(connection: Connection, column: Any, values: Collection[str]) -> Sequence[Any]:
    """Whole rows of the column's table."""
    return connection.execute(select(column.table).where(among(connection, column, values))).all()


def _stored(found: Sequence[Any], width: int) -> dict[Any, Stored]:
    return {row[0]: Stored(row[:width], row[width]) for row in found}


def _replace(write: Write, table: Table, stored: Collection[str], rows: Sequence[Row]) -> None:
    write.remove(table.c.id, [row[0] for row in rows if row[0] in stored] if stored else ())
    insert_rows(write.connection, table, rows)


def get_projects(connection: Connection, ids: Collection[str]) -> dict[str, ProjectRow]:
    found = rows_with(connection, tables.projects.c.id, ids)
    return {row.id: ProjectRow(*row[: len(ProjectRow._fields)]) for row in found}


def get_rewards(connection: Connection, project_ids: Collection[str]) -> dict[str, list[RewardRow]]:
    """By project, in the order of their ids. A project with none gives an empty list."""
    by_project = defaultdict(list)
    for row in sorted(rows_with(connection, tables.rewards.c.project_id, project_ids)):
        by_project[row.project_id].append(RewardRow(*row[: len(RewardRow._fields)]))
    return by_project


def get_pledge(connection: Connection, pledge_id: str) -> PledgeRow | None:
    found = rows_with(connection, tables.pledges.c.id, [pledge_id])
    return PledgeRow(*found[0][: len(PledgeRow._fields)]) if found else None


def get_backer(connection: Connection, backer_id: str) -> BackerRow | None:
    """A backer that only a pledge or a group names exists too, with nothing filled in."""
    if found := rows_with(connection, tables.backers.c.id, [backer_id]):
        return BackerRow(*found[0][: len(BackerRow._fields)])
    naming = (tables.pledges, tables.memberships, tables.opt_outs, tables.dismissals)
    named = (select(table).where(table.c.backer_id == backer_id).exists() for table in naming)
    return BackerRow(backer_id, None, None, None) if any(connection.execute(select(*named)).one()) else None


def put_projects(
    write: Write, rows: Sequence[Row], rewards: Sequence[Sequence[RewardRow]] | None = None
) -> list[Outcome]:
    """With `rewards`, one sorted list for each row, they are part of the record. Without, they stay."""
    ids = [row[0] for row in rows]
    stored = _stored(rows_with(write.connection, tables.projects.c.id, ids), len(ProjectRow._fields))
    if rewards is None:
        outcomes, winners = merge(ids, rows, stored, write.arrival)
        _replace(write, tables.projects, stored, [write.stamped(row) for row in winners.values()])
        return outcomes

    def whole(row: Row, tiers: Sequence[RewardRow]) -> Row:
        return (*row[:-1], tuple(tier[:-1] for tier in tiers), row[-1])

    held = get_rewards(write.connection, stored)
    stored = {key: Stored(whole(old.row, held[key]), old.received_at) for key, old in stored.items()}
    outcomes, winners = merge(ids, list(map(whole, rows, rewards)), stored, write.arrival)
    _replace(
        write, tables.projects, stored, [write.stamped((*row[:-2], row[-1])) for row in winners.values()]
    )
    write.remove(tables.rewards.c.project_id, winners)
    tiers = [write.stamped((*tier, row[-1])) for row in winners.values() for tier in row[-2]]
    insert_rows(write.connection, tables.rewards, tiers)
    return outcomes


def put_rewards(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    table, width = tables.rewards, len(RewardRow._fields)
    found = rows_with(write.connection, table.c.project_id, {row[0] for row in rows})
    stored = {row[:2]: Stored(row[:width], row[width]) for row in found}
    outcomes, winners = merge([row[:2] for row in rows], rows, stored, write.arrival)
    if replaced := [{"project": key[0], "reward": key[1]} for key in winners if key in stored]:
        same_key = (table.c.project_id == bindparam("project")) & (table.c.id == bindparam("reward"))
        write.connection.execute(delete(table).where(same_key), replaced)
    insert_rows(write.connection, table, [write.stamped(row) for row in winners.values()])
    write.touch(tables.projects, {project_id for project_id, _ in winners})
    return outcomes


def put_backers(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    erased = write.erased_among(row[0] for row in rows)
    kept = [row for row in rows if row[0] not in erased]
    ids = [row[0] for row in kept]
    stored = _stored(rows_with(write.connection, tables.backers.c.id, ids), len(BackerRow._fields))
    outcomes, winners = merge(ids, kept, stored, write.arrival)
    _replace(write, tables.backers, stored, [write.stamped(row) for row in winners.values()])
    of_kept = iter(outcomes)
    return [Outcome.ERASED if row[0] in erased else next(of_kept) for row in rows]


def put_pledges(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """A pledge by an erased backer is kept under an alias: it counts in totals and names nobody."""
    ids = [row[0] for row in rows]
    found = {row[0]: row for row in rows_with(write.connection, tables.pledges.c.id, ids)}
    if erased := write.erased_among(row[_BACKER] for row in rows):
        rows = [_aliased(row, found.get(row[0])) if row[_BACKER] in erased else row for row in rows]
    outcomes, winners = merge(ids, rows, _stored(list(found.values()), len(PledgeRow._fields)), write.arrival)
    if not winners:
        return outcomes

    replaced = [old for pledge_id, old in found.items() if pledge_id in winners]
    retire_pledges(write, replaced)
    latest, arrived_at, revision = write.now, write.arrival.at, write.revision
    received_at = write.arrival.received_at
    written = []
    for row in winners.values():
        counted_at, updated_at = row[-2], row[-1]
        if counted_at is None and received_at is not None:  # a file's undated pledge is not today's momentum
            counted_at = updated_at
            if counted_at is None:
                counted_at = found[row[0]].counted_at if row[0] in found else arrived_at
        if counted_at is not None and counted_at > latest:
            counted_at = latest
        written.append(
            (*row[:-1], arrived_at if updated_at is None else updated_at, received_at, revision, counted_at)
        )
    _replace(write, tables.pledges, found, written)
    write.set_head(pledge_writes=tables.head.c.pledge_writes + len(written))
    return outcomes


def retire_pledges(write: Write, old: Sequence[Any]) -> None:
    """Before stored pledges change: keep their old versions for the status job, and tell the views."""
    if not old:
        return
    kept = [column.name for column in tables.changes.columns]
    versions = select(literal(write.revision), *(tables.pledges.c[name] for name in kept[1:]))
    chosen = among(write.connection, tables.pledges.c.id, [row[0] for row in old])
    write.connection.execute(insert(tables.changes).from_select(kept, versions.where(chosen)))
    write.rewrite("backer", {row[_BACKER] for row in old} - {None})
    write.rewrite("group", {row[_GROUP] for row in old} - {None})


def new_alias() -> str:
    return ERASED_PREFIX + token_hex(12)


def _aliased(row: Row, stored: Any) -> Row:
    has_alias = stored is not None and (stored.backer_id or "").startswith(ERASED_PREFIX)
    return PledgeRow(*row)._replace(backer_id=stored.backer_id if has_alias else new_alias(), list_id=None)
