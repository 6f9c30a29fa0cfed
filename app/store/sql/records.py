"""Writing and reading projects, rewards, pledges and backers. Each `put` returns an outcome for each row."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, select

from app.domain.rows import (
    BackerRow,
    Outcome,
    PledgeRow,
    ProjectRow,
    RewardRow,
    pledge_progress,
    project_progress,
    reward_progress,
)
from app.domain.values import Micros
from app.store.sql import aliases, tables
from app.store.sql.database import among, insert_rows
from app.store.sql.merge import Row, Version, merge
from app.store.sql.writes import Write

_BACKER, _CREATOR = PledgeRow._fields.index("backer_id"), ProjectRow._fields.index("creator_id")


def rows_with(connection: Connection, column: Any, values: Collection[str]) -> Sequence[Any]:
    """Whole rows of the column's table."""
    return connection.execute(select(column.table).where(among(connection, column, values))).all()


def _version(found: Any, width: int) -> Version:
    return Version(found[:width], found[width], found[width + 1])


def _stored(found: Sequence[Any], width: int) -> dict[Any, Version]:
    return {row[0]: _version(row, width) for row in found}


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


def with_rewards(row: Row, tiers: Sequence[Row]) -> Row:
    """A project's row with its sorted rewards as one more field."""
    return (*row[:-1], tuple(tier[:-1] for tier in tiers), row[-1])


def whole_project_progress(row: Row) -> tuple[Any, ...]:
    claimed = sum(reward_progress((*tier, None))[1] for tier in row[-2])
    return (*project_progress((*row[:-2], row[-1])), claimed)


def _without_erased_creators(write: Write, rows: Sequence[Row]) -> Sequence[Row]:
    erased = write.erased_among(row[_CREATOR] for row in rows)
    return [(*row[:_CREATOR], None, *row[_CREATOR + 1 :]) if row[_CREATOR] in erased else row for row in rows]


def put_projects(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Their rewards stay as they are."""
    ids, rows = [row[0] for row in rows], _without_erased_creators(write, rows)
    stored = _stored(rows_with(write.connection, tables.projects.c.id, ids), len(ProjectRow._fields))
    outcomes, winners = merge(ids, rows, stored, write.arrival, project_progress)
    _replace(write, tables.projects, stored, list(map(write.stamped, winners.values())))
    return outcomes


def put_whole_projects(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Takes rows made by `with_rewards`."""
    ids, rows = [row[0] for row in rows], _without_erased_creators(write, rows)
    stored = _stored(rows_with(write.connection, tables.projects.c.id, ids), len(ProjectRow._fields))
    held = get_rewards(write.connection, stored)
    stored = {key: old._replace(row=with_rewards(old.row, held[key])) for key, old in stored.items()}
    outcomes, winners = merge(ids, rows, stored, write.arrival, whole_project_progress)
    projects, rewards = [], []
    for version in winners.values():
        *project, tiers, updated_at = version.row
        projects.append(write.stamped(version._replace(row=(*project, updated_at))))
        rewards += [write.stamped(version._replace(row=(*tier, updated_at))) for tier in tiers]
    _replace(write, tables.projects, stored, projects)
    write.remove(tables.rewards.c.project_id, winners)
    insert_rows(write.connection, tables.rewards, rewards)
    return outcomes


def put_rewards(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    table = tables.rewards
    found = rows_with(write.connection, table.c.project_id, {row[0] for row in rows})
    stored = {row[:2]: _version(row, len(RewardRow._fields)) for row in found}
    outcomes, winners = merge([row[:2] for row in rows], rows, stored, write.arrival, reward_progress)
    if replaced := [{"project": key[0], "reward": key[1]} for key in winners if key in stored]:
        same_key = (table.c.project_id == bindparam("project")) & (table.c.id == bindparam("reward"))
        write.connection.execute(delete(table).where(same_key), replaced)
    insert_rows(write.connection, table, list(map(write.stamped, winners.values())))
    write.touch(tables.projects, {project_id for project_id, _ in winners})
    return outcomes


def put_backers(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    erased = write.erased_among(row[0] for row in rows)
    kept = [row for row in rows if row[0] not in erased]
    ids = [row[0] for row in kept]
    stored = _stored(rows_with(write.connection, tables.backers.c.id, ids), len(BackerRow._fields))
    outcomes, winners = merge(ids, kept, stored, write.arrival)
    _replace(write, tables.backers, stored, list(map(write.stamped, winners.values())))
    of_kept = iter(outcomes)
    return [Outcome.ERASED if row[0] in erased else next(of_kept) for row in rows]


def put_pledges(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """A pledge by an erased backer is kept under an alias: it counts in totals and names nobody."""
    if aliases.are_concerned(write, [row[0] for row in rows], [row[_BACKER] for row in rows]):
        rows = aliases.resolve(write, rows)
    ids, width = [row[0] for row in rows], len(PledgeRow._fields)
    found = {row[0]: row for row in rows_with(write.connection, tables.pledges.c.id, ids)}
    stored = _stored(list(found.values()), width)
    outcomes, winners = merge(ids, rows, stored, write.arrival, pledge_progress)

    latest, written = max(write.now, write.arrival.at), []
    for key, earliest in _first_seen(write, rows, found).items():
        version = winners.get(key) or stored[key]
        if (counted_at := version.row[-2]) is None or counted_at > latest:
            counted_at = earliest and min(earliest, latest)
        # A stale version changes nothing, except that it can show a pledge with no time to be older.
        if key in winners or (version.row[-2] is None and counted_at != found[key].counted_at):
            written.append((*write.stamped(version), counted_at))
    if written:
        write.retire_pledges([found[row[0]] for row in written if row[0] in found])
        _replace(write, tables.pledges, found, written)
        write.set_head(pledge_writes=tables.head.c.pledge_writes + len(written))
    return outcomes


def _first_seen(write: Write, rows: Sequence[Row], found: dict[str, Any]) -> dict[str, Micros | None]:
    """The earliest time at which each pledge is known to have existed, so that no update makes it new.

    A live write shows that it exists now. A file does not say how old it is, and then neither does an update.
    """
    earliest: dict[str, Micros | None] = {key: old.counted_at for key, old in found.items()}
    arrived_at = write.arrival.received_at
    for row in rows:
        key, created_at, updated_at = row[0], row[-2], row[-1]
        seen = created_at if created_at is not None or arrived_at is None else updated_at or arrived_at
        if key not in earliest:
            earliest[key] = seen
        elif (known := earliest[key]) is None:
            earliest[key] = created_at
        elif seen is not None and seen < known:
            earliest[key] = seen
    return earliest
