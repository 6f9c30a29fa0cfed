"""Writing and reading projects, rewards, pledges and backers. Each `put` returns an outcome for each row."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, bindparam, case, delete, null, select

from app.domain.rows import (
    BackerRow,
    BriefProject,
    NamedRow,
    Outcome,
    PledgeRow,
    ProjectRow,
    RewardRow,
    pledge_progress,
    project_progress,
    reward_progress,
)
from app.domain.values import Micros
from app.store.sql import aliases, backfill, tables
from app.store.sql.database import among, insert_rows
from app.store.sql.merge import Progress, Row, Version, merge, no_progress
from app.store.sql.merged_ids import current_id, field_of
from app.store.sql.shelf_figures import credit_pledges
from app.store.sql.tombstones import tombstones_of, unless_deleted
from app.store.sql.writes import Write, renamed

_BACKER, _CREATED_AT = map(PledgeRow._fields.index, ("backer_id", "created_at"))
_LISTED = itemgetter(*map(PledgeRow._fields.index, ("id", "project_id", "list_id")))
_CREATOR = ProjectRow._fields.index("creator_id")

# These can outweigh all else, and fits, views and the status job read many projects at a time.
_LONG = "description", "embedding"
_project = tables.projects.c
_BRIEF = (null() if name in _LONG else _project[name] for name in ProjectRow._fields)
_COUNTED_AT = case((_project.total_at > _project.updated_at, _project.total_at), else_=_project.updated_at)
SELECT_PROJECTS = select(*_BRIEF, _COUNTED_AT)
_reward = tables.rewards.c
CLAIMED_AT = case((_reward.total_at > _reward.updated_at, _reward.total_at), else_=_reward.updated_at)
_SELECT_REWARDS = select(*(_reward[name] for name in RewardRow._fields[:-1]), CLAIMED_AT)

Named = TypeVar("Named", bound=NamedRow)


def rows_with(connection: Connection, column: Any, values: Collection[str]) -> Sequence[Any]:
    """Whole rows of the column's table."""
    return connection.execute(select(column.table).where(among(connection, column, values))).all()


def get_rows(
    connection: Connection, row_type: type[Named], column: Any, values: Collection[str]
) -> list[Named]:
    """The same, with only the record's fields."""
    return [row_type._make(row[: len(row_type._fields)]) for row in rows_with(connection, column, values)]


def get_projects(connection: Connection, ids: Collection[str]) -> dict[str, BriefProject]:
    rows = connection.execute(SELECT_PROJECTS.where(among(connection, tables.projects.c.id, ids)))
    return {project.id: project for project in map(BriefProject._make, rows)}


def get_project(connection: Connection, project_id: str) -> ProjectRow | None:
    return next(iter(get_rows(connection, ProjectRow, tables.projects.c.id, [project_id])), None)


def get_rewards(connection: Connection, project_ids: Collection[str]) -> dict[str, list[RewardRow]]:
    """By project, in the order of their ids. A project with none gives an empty list."""
    by_project = defaultdict(list)
    rows = connection.execute(_SELECT_REWARDS.where(among(connection, _reward.project_id, project_ids)))
    for row in sorted(map(RewardRow._make, rows)):
        by_project[row.project_id].append(row)
    return by_project


def get_pledge(connection: Connection, pledge_id: str) -> PledgeRow | None:
    return next(iter(get_rows(connection, PledgeRow, tables.pledges.c.id, [pledge_id])), None)


def get_backer(connection: Connection, backer_id: str) -> BackerRow | None:
    """A backer that only a pledge or a group names exists too, with nothing filled in.

    An old id gives the backer whose it is.
    """
    backer_id, names = current_id(connection, backer_id), BackerRow._fields[1:-1]
    values = connection.execute(select(*(field_of(backer_id, name) for name in names))).one()
    fields = dict(zip(names, values, strict=True))
    if found := get_rows(connection, BackerRow, tables.backers.c.id, [backer_id]):
        return found[0]._replace(**fields)
    named = (select(table).where(table.c.backer_id == backer_id).exists() for table in tables.NAMING_A_BACKER)
    return BackerRow(id=backer_id, **fields) if any(connection.execute(select(*named)).one()) else None


def _versions(table: Table, found: Collection[Any], key: int | slice = 0) -> dict[Any, Version]:
    width = table.c.keys().index("received_at")
    return {row[key]: Version(row[:width], row[width], row[width + 1]) for row in found}


def stored_pledges(connection: Connection, ids: Collection[str]) -> dict[str, Version]:
    return _versions(tables.pledges, rows_with(connection, tables.pledges.c.id, ids))


def stored_projects(connection: Connection, ids: Collection[str]) -> dict[str, Version]:
    """As `Project.row` has them, with their rewards."""
    stored = _versions(tables.projects, rows_with(connection, tables.projects.c.id, ids))
    held = get_rewards(connection, stored)
    return {
        key: old._replace(row=(*old.row[:-1], tuple(tier[1:-1] for tier in held[key]), old.row[-1]))
        for key, old in stored.items()
    }


def may_be_inserted(write: Write, table: Table, ids: Collection[str], backer_ids: Collection[str]) -> bool:
    """Whether these pledges or backers, if none is stored, need no more than an insert."""
    if table is tables.backers:
        return not write.erased_among(ids)
    if write.merged_among(backer_ids):
        return False
    return not (aliases.may_apply(write, ids, backer_ids) or tombstones_of(write, "pledge", ids))


def _replace(write: Write, table: Table, stored: Collection[str], rows: Sequence[Row]) -> None:
    write.remove(table.c.id, [row[0] for row in rows if row[0] in stored] if stored else ())
    _insert(write, table, rows)


def _insert(write: Write, table: Table, rows: Sequence[Row]) -> None:
    """Only an import knows a `total_at`, and sets it afterwards."""
    insert_rows(write.connection, table, [(*row, None) for row in rows] if "total_at" in table.c else rows)


def put_versions(
    write: Write, rows: Sequence[Row], table: Table, progress: Progress = no_progress
) -> list[Outcome]:
    """For any record that has an id and no nested field. One that is about an erased backer is dropped."""
    names, backer = table.c.keys(), "id" if table is tables.backers else "backer_id"
    backer_ids = [row[names.index(backer)] for row in rows] if backer in names else [None] * len(rows)
    erased = write.erased_among(backer_ids)
    kept = [row for row, backer_id in zip(rows, backer_ids, strict=True) if backer_id not in erased]
    ids = [row[0] for row in kept]
    stored = _versions(table, rows_with(write.connection, table.c.id, ids))
    outcomes, winners = merge(ids, kept, stored, write.arrival, progress)
    _replace(write, table, stored, list(map(write.stamped, winners.values())))
    of_kept = iter(outcomes)
    return [Outcome.ERASED if backer_id in erased else next(of_kept) for backer_id in backer_ids]


def _with_current_creators(write: Write, rows: Sequence[Row]) -> Sequence[Row]:
    erased = write.erased_among(row[_CREATOR] for row in rows)
    return write.with_current_ids(renamed(rows, _CREATOR, dict.fromkeys(erased)), _CREATOR)


def put_projects(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Takes `ProjectRow`s. The projects' rewards stay as they are."""
    put = partial(put_versions, table=tables.projects, progress=project_progress)
    return unless_deleted(write, "project", _with_current_creators(write, rows), put)


def whole_project_progress(row: Row) -> tuple[Any, ...]:
    claimed = sum(reward_progress((row[0], *tier, None))[1] for tier in row[-2])
    return (*project_progress((*row[:-2], row[-1])), claimed)


def put_whole_projects(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """Takes the rows of `Project.row`, which hold the rewards too."""
    return unless_deleted(write, "project", _with_current_creators(write, rows), _put_whole_projects)


def _put_whole_projects(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    ids = [row[0] for row in rows]
    stored = stored_projects(write.connection, ids)
    outcomes, winners = merge(ids, rows, stored, write.arrival, whole_project_progress)
    projects, rewards = [], []
    for key, version in winners.items():
        *project, tiers, updated_at = version.row
        projects.append(write.stamped(version._replace(row=(*project, updated_at))))
        rewards += [write.stamped(version._replace(row=(key, *tier, updated_at))) for tier in tiers]
    _replace(write, tables.projects, stored, projects)
    write.remove(tables.rewards.c.project_id, winners)
    _insert(write, tables.rewards, rewards)
    return outcomes


def remove_rewards(write: Write, keys: Collection[tuple[str, str]]) -> None:
    if keys:
        write.before_change(tables.rewards, {project_id for project_id, _ in keys})
        same_key = (_reward.project_id == bindparam("project")) & (_reward.id == bindparam("reward"))
        pairs = [{"project": project_id, "reward": reward_id} for project_id, reward_id in keys]
        write.connection.execute(delete(tables.rewards).where(same_key), pairs)


def put_rewards(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    return unless_deleted(write, "project", rows, _put_rewards)


def _put_rewards(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    table = tables.rewards
    found = rows_with(write.connection, table.c.project_id, {row[0] for row in rows})
    stored = _versions(table, found, key=slice(2))
    outcomes, winners = merge([row[:2] for row in rows], rows, stored, write.arrival, reward_progress)
    remove_rewards(write, winners.keys() & stored.keys())
    _insert(write, table, list(map(write.stamped, winners.values())))
    write.touch(tables.projects, {project_id for project_id, _ in winners})
    return outcomes


def put_pledges(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    """A pledge by an erased backer is kept under an alias: it counts in totals and names nobody."""
    return unless_deleted(write, "pledge", write.with_current_ids(rows, _BACKER), _put_pledges)


def _put_pledges(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    rows = backfill.as_one(write, rows)
    if aliases.may_apply(write, [row[0] for row in rows], [row[_BACKER] for row in rows]):
        rows = aliases.resolve(write, rows)
    ids = [row[0] for row in rows]
    found = {row[0]: row for row in rows_with(write.connection, tables.pledges.c.id, ids)}
    stored = _versions(tables.pledges, found.values())
    outcomes, winners = merge(ids, rows, stored, write.arrival, pledge_progress)

    latest, written = max(write.now, write.arrival.at), []
    for key, earliest in _first_seen(write, rows, found).items():
        version = winners.get(key) or stored[key]
        if (counted_at := version.row[_CREATED_AT]) is None or counted_at > latest:
            counted_at = earliest and min(earliest, latest)
        # A stale version changes nothing, except that it can show a pledge with no time to be older.
        if key in winners or (version.row[_CREATED_AT] is None and counted_at != found[key].counted_at):
            written.append((*write.stamped(version), counted_at))
    if written:
        write.retire_pledges([found[row[0]] for row in written if row[0] in found])
        _replace(write, tables.pledges, found, written)
        write.count_pledge_writes(len(written))
    credit_pledges(write.connection, map(_LISTED, rows))
    return outcomes


def _first_seen(write: Write, rows: Sequence[Row], found: dict[str, Any]) -> dict[str, Micros | None]:
    """The earliest time at which each pledge is known to have existed, so that no update makes it new.

    A live write shows that it exists now. A file does not say how old it is, and then neither does an update.
    """
    earliest: dict[str, Micros | None] = {key: old.counted_at for key, old in found.items()}
    arrived_at = write.arrival.received_at
    for row in rows:
        key, created_at, updated_at = row[0], row[_CREATED_AT], row[-1]
        seen = created_at if created_at is not None or arrived_at is None else updated_at or arrived_at
        if key not in earliest:
            earliest[key] = seen
        elif (known := earliest[key]) is None:
            earliest[key] = created_at
        elif seen is not None and seen < known:
            earliest[key] = seen
    return earliest
