"""Putting checked columns into the database, through the rules that every write follows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select, union, update

from app.domain.records import Record
from app.domain.rows import Outcome, backer_digest
from app.importer.bulk import add_if_new
from app.importer.kinds import DUMP_TIMES
from app.importer.staging import Staged
from app.importer.validation import Columns
from app.store.sql import backfill, journal, keys, privacy, records, tables
from app.store.sql.aliases import hashed_ids
from app.store.sql.backer_merges import put_merges
from app.store.sql.database import Database, chunks, upsert
from app.store.sql.deletions import put_tombstones
from app.store.sql.groups import add_memberships
from app.store.sql.interactions import put_interactions
from app.store.sql.merge import Row
from app.store.sql.shelf_figures import put_credits, raise_counts
from app.store.sql.writers import writer_of
from app.store.sql.writes import Write, erased_digests

Put = Callable[[Write], Sequence[Outcome]]
Timed = tuple[Any, Mapping[Any, list[str]], list[Any]]  # a column of times, its rows' keys, and its values


def prepare(
    database: Database, file: Staged, columns: Columns, are_derived: bool, overlap: Counter[str]
) -> Put:
    """Do all that needs no lock, and give the step that writes. It counts pledges' twins in `overlap`."""
    table, record = tables.metadata.tables[file.kind.name], file.kind.record
    known = {name: columns.pop(name) for name in DUMP_TIMES if name in columns}
    if {"pledged", "claimed", "rewards"} & {*file.fields} and not (file.dumped or "total_at" in file.fields):
        # A row's `updated_at` is its last edit, whereas its totals are as new as the file.
        known["total_at"] = [None if time is None else file.saved_at for time in columns["updated_at"]]
    ids = {column: columns[column.name] for column in table.primary_key if known}
    timed = [(table.c[name], ids, times) for name, times in known.items()]
    if table is tables.projects and "rewards" in file.fields:
        timed += [
            (tables.rewards.c.total_at, {tables.rewards.c.project_id: columns["id"]}, known["total_at"])
        ]
    if table in (tables.pledges, tables.backers):
        put: Put = partial(_put_many, table, columns, are_derived, overlap)
    elif table is tables.projects and "rewards" not in file.fields:
        del columns["rewards"]
        put = partial(records.put_projects, rows=_rows(columns))
    else:
        columns |= {name: list(map(pack, columns[name])) for name, pack in (record or Record).nested.items()}
        put = partial(_put_of(database, table, rows := _rows(columns)), rows=rows)
    return partial(_put_with_times, put, timed)


def _put_of(database: Database, table: Table, rows: Sequence[Row]) -> Callable[..., Sequence[Outcome]]:
    if table is tables.erasures:
        with database.reading() as connection:
            return partial(_put_erasures, _still_named(connection, rows))
    own: dict[Table, Callable[..., Sequence[Outcome]]] = {
        tables.interactions: _put_interactions,
        tables.deletions: put_tombstones,
        tables.merges: put_merges,
        tables.memberships: add_memberships,
        tables.api_keys: _put_keys,
        tables.shelf_counts: partial(_put_figures, raise_counts),
        tables.shelf_pledges: partial(_put_figures, put_credits),
    }
    return own.get(table) or (
        writer_of(table).put if "updated_at" in table.c else partial(_add_missing, table)
    )


def _rows(columns: Columns) -> list[Row]:
    return list(zip(*columns.values(), strict=True))


def _put_interactions(write: Write, rows: Sequence[Row]) -> Sequence[Outcome]:
    """Those with no time get the file's, so that importing it again changes nothing."""
    outcomes = put_interactions(write.connection, rows, min(write.arrival.saved_at or write.now, write.now))
    journal.note_interactions(write)
    return outcomes


def _put_many(
    table: Table, columns: Columns, are_derived: bool, overlap: Counter[str], write: Write
) -> Sequence[Outcome]:
    twins = backfill.Twins({}, 0)
    if table is tables.pledges and backfill.may_have_twins(write, columns["backer_id"], are_derived):
        twins = backfill.twins_of(write, _rows(columns))
        overlap.update(same=len(twins.stored), doubtful=twins.doubtful)
    if are_derived:
        write.set_head(backfilled_at=write.arrival.at)
    if not twins.stored and add_if_new(write, table, columns):
        return [Outcome.CREATED] * len(columns["id"])
    return writer_of(table).put(write, _rows(columns))


def _put_with_times(put: Put, timed: Sequence[Timed], write: Write) -> Sequence[Outcome]:
    outcomes = put(write)
    for column, ids, times in [one for one in timed if one[2].count(None) < len(one[2])]:
        given = [row for row in zip(times, *ids.values(), strict=True) if row[0] is not None]
        if write.any_erasures and column.table is tables.pledges:
            hashed = hashed_ids(write.secret, [key for _, key in given])
            given += [(at, hashed[key]) for at, key in given if key in hashed]
        names = {f"key_{key.name}": key for key in ids}
        theirs = (key == bindparam(name) for name, key in names.items())
        written = update(column.table).where(*theirs, column.table.c.revision + 0 == write.revision)
        values = [dict(zip(names, key, strict=True), time=min(at, write.now)) for at, *key in given]
        write.connection.execute(written.values({column: bindparam("time")}), values)
    return outcomes


def _still_named(connection: Connection, erasures: Sequence[Row]) -> dict[str, int]:
    """The stored backers whom another deployment has erased, with the time. A lift since then stands."""
    times = {digest: erased_at for digest, erased_at, lifted_at in erasures if lifted_at is None}
    for stored in records.rows_with(connection, tables.erasures.c.digest, times):
        if stored.lifted_at is None or stored.lifted_at >= times[stored.digest]:
            del times[stored.digest]
    if not times:
        return {}
    naming = (table.c.backer_id for table in (*tables.NAMING_A_BACKER, tables.interactions))
    columns = tables.backers.c.id, tables.projects.c.creator_id, tables.merges.c.from_id, *naming
    everyone = union(*map(select, columns)).subquery()
    ids = (backer_id for chunk in chunks(connection, select(everyone)) for (backer_id,) in chunk if backer_id)
    return {backer_id: times[digest] for backer_id in ids if (digest := backer_digest(backer_id)) in times}


def _put_erasures(still_named: Mapping[str, int], write: Write, rows: Sequence[Row]) -> Sequence[Outcome]:
    for backer_id, erased_at in still_named.items():
        privacy.erase(write, backer_id, erased_at)
    outcomes = Counter(_add_missing(tables.erasures, write, rows))
    outcomes.update({Outcome.CREATED: len(still_named), Outcome.DUPLICATE: -len(still_named)})
    return list(outcomes.elements())


def _put_keys(write: Write, rows: Sequence[Row]) -> Sequence[Outcome]:
    """A key that was revoked or rotated on either side stays so."""
    outcomes = _add_missing(tables.api_keys, write, rows)
    for key in map(keys.KeyRow._make, rows):
        if key.expires_at is not None:
            keys.expire_key(write, key.id, key.expires_at)
    return outcomes


def _put_figures(
    put: Callable[[Connection, Sequence[Row]], int], write: Write, rows: Sequence[Row]
) -> Sequence[Outcome]:
    """The dump's interactions and pledges, which came first, have made many of these already."""
    changed = put(write.connection, rows)
    return [Outcome.CREATED] * changed + [Outcome.DUPLICATE] * (len(rows) - changed)


def _add_missing(table: Table, write: Write, rows: Sequence[Row]) -> Sequence[Outcome]:
    """For tables whose rows have no versions: what is stored stays as it is."""
    connection, names = write.connection, table.columns.keys()
    if table in tables.NAMING_A_BACKER:
        rows = write.with_current_ids(rows, names.index("backer_id"))
    fresh = [dict(zip(names, row, strict=False)) for row in rows]
    if table is tables.exposures:
        erased = erased_digests(connection, [record["backer_digest"] for record in fresh])
        fresh = [record for record in fresh if record["backer_digest"] not in erased]
    elif table in tables.NAMING_A_BACKER:
        erased = write.erased_among(record["backer_id"] for record in fresh)
        fresh = [record for record in fresh if record["backer_id"] not in erased]
    adding = upsert(connection, table).on_conflict_do_nothing().returning(table.columns[0])
    added = connection.scalars(adding, fresh).all() if fresh else []
    if table in tables.NAMING_A_BACKER:
        write.rewrite("backer", set(added))
    elif added and table in (tables.api_keys, tables.shelves, tables.experiments, tables.erasures):
        write.change_controls()
    known, dropped = len(fresh) - len(added), len(rows) - len(fresh)
    return [Outcome.CREATED] * len(added) + [Outcome.DUPLICATE] * known + [Outcome.ERASED] * dropped
