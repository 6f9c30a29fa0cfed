"""Putting checked columns into the database, through the rules that every write follows."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select, union, update

from app.domain.rows import Outcome, RewardRow, backer_digest
from app.store import privacy, tables
from app.store.database import Database, chunks, upsert
from app.store.files.bulk import add_if_new
from app.store.files.checking import Columns
from app.store.groups import add_memberships, put_groups
from app.store.merge import Row, merge
from app.store.records import put_backers, put_pledges, put_projects, put_rewards
from app.store.writes import Write, erased_digests

Put = Callable[[Write], Sequence[Outcome]]
PutRows = Callable[[Write, Sequence[Row]], list[Outcome]]


def prepare(database: Database, kind: str, columns: Columns, given: Collection[str]) -> Put:
    """Do all that needs no lock, and give the step that writes. `given` are the fields that the file has."""
    if kind == "pledges":
        counted = columns.pop("counted_at")
        times = dict(zip(columns["id"], counted, strict=True)) if "counted_at" in given else {}
        return partial(_put_pledges, columns, {key: at for key, at in times.items() if at is not None})
    if kind == "backers":
        return partial(_put_many, tables.backers, put_backers, columns)
    if kind == "projects":
        tiers = columns.pop("rewards")
        if "rewards" in given:
            return partial(_put_latest, _put_with_rewards, list(map(_with_rewards, _rows(columns), tiers)))
    if kind == "groups":
        columns["members"] = [tuple(sorted(set(members))) for members in columns["members"]]
    rows = _rows(columns)
    if kind == "erasures":
        with database.reading() as connection:
            return partial(_put_erasures, rows, _still_named(connection, set(columns["digest"])))
    if kind == "memberships":
        return partial(add_memberships, rows=rows)
    if kind == "rewards":
        return partial(_put_latest, put_rewards, rows, key_width=2)
    if kind in ("projects", "groups"):
        return partial(_put_latest, put_projects if kind == "projects" else put_groups, rows)
    return partial(_add_missing, tables.metadata.tables[kind], rows)


def _rows(columns: Columns) -> list[Row]:
    return list(zip(*columns.values(), strict=True))


def _put_many(table: Table, put: PutRows, columns: Columns, write: Write) -> Sequence[Outcome]:
    if add_if_new(write, table, columns):
        return [Outcome.CREATED] * len(columns["id"])
    return _put_latest(put, _rows(columns), write)


def _put_latest(put: PutRows, rows: Sequence[Row], write: Write, key_width: int = 1) -> Sequence[Outcome]:
    """Of a file's versions of one record, only the winner meets the stored one.

    Otherwise an undated loser would look newer than the winner that the same file stored the time before.
    """
    keys = [row[0] for row in rows] if key_width == 1 else [row[:key_width] for row in rows]
    if len(set(keys)) == len(keys):
        return put(write, rows)
    winners = merge(keys, rows, {}, write.arrival)[1]
    repeats = sum(row == winners[key] for key, row in zip(keys, rows, strict=True)) - len(winners)
    others = Counter({Outcome.DUPLICATE: repeats, Outcome.STALE: len(rows) - len(winners) - repeats})
    return [*put(write, list(winners.values())), *others.elements()]


def _with_rewards(row: Row, tiers: Sequence[Any]) -> Row:
    return (*row[:-1], tuple(sorted((row[0], tier.id, tier.limit, tier.claimed) for tier in tiers)), row[-1])


def _put_with_rewards(write: Write, rows: Sequence[Row]) -> list[Outcome]:
    tiers = [[RewardRow._make((*tier, None)) for tier in row[-2]] for row in rows]
    return put_projects(write, [(*row[:-2], row[-1]) for row in rows], tiers)


def _put_pledges(columns: Columns, counted: dict[str, int], write: Write) -> Sequence[Outcome]:
    """`counted` is from a dump: the times at which pledges with no date of their own came over HTTP."""
    outcomes = _put_many(tables.pledges, put_pledges, columns, write)
    if counted:
        pledge = tables.pledges.c
        just_written = update(tables.pledges).where(
            pledge.id == bindparam("key"), pledge.revision + 0 == write.revision
        )
        times = [{"key": key, "time": min(time, write.now)} for key, time in counted.items()]
        write.connection.execute(just_written.values(counted_at=bindparam("time")), times)
    return outcomes


def _still_named(connection: Connection, digests: set[str]) -> list[str]:
    """The stored backers among those whom another deployment has erased."""
    digests -= erased_digests(connection, digests)
    if not digests:
        return []
    naming = (tables.pledges, tables.memberships, tables.opt_outs, tables.dismissals)
    everyone = union(select(tables.backers.c.id), *(select(table.c.backer_id) for table in naming)).subquery()
    ids = (backer_id for chunk in chunks(connection, select(everyone)) for (backer_id,) in chunk if backer_id)
    return [backer_id for backer_id in ids if backer_digest(backer_id) in digests]


def _put_erasures(rows: Sequence[Row], still_named: Sequence[str], write: Write) -> Sequence[Outcome]:
    for backer_id in still_named:
        privacy.erase(write, backer_id)
    outcomes = Counter(_add_missing(tables.erasures, rows, write))
    outcomes.update({Outcome.CREATED: len(still_named), Outcome.DUPLICATE: -len(still_named)})
    return list(outcomes.elements())


def _add_missing(table: Table, rows: Sequence[Row], write: Write) -> Sequence[Outcome]:
    """For tables whose rows have no versions: what is stored stays as it is."""
    connection, names = write.connection, table.columns.keys()
    records = [dict(zip(names, row, strict=False)) for row in rows]
    if table is tables.exposures:
        erased = erased_digests(connection, [record["backer_digest"] for record in records])
        records = [record for record in records if record["backer_digest"] not in erased]
    elif table in (tables.opt_outs, tables.dismissals):
        erased = write.erased_among(record["backer_id"] for record in records)
        records = [record for record in records if record["backer_id"] not in erased]
    adding = upsert(connection, table).on_conflict_do_nothing().returning(table.columns[0])
    added = connection.scalars(adding, records).all() if records else []
    if table in (tables.opt_outs, tables.dismissals):
        write.rewrite("backer", set(added))
    elif added and table in (tables.api_keys, tables.experiments):
        write.set_head(controls_revision=write.revision)
    counts = {
        Outcome.CREATED: len(added),
        Outcome.DUPLICATE: len(records) - len(added),
        Outcome.ERASED: len(rows) - len(records),
    }
    return list(Counter(counts).elements())
