"""Putting checked columns into the database, through the rules that every write follows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, Table, bindparam, or_, select, union, update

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


def prepare(
    database: Database, file: Staged, columns: Columns, are_derived: bool, overlap: Counter[str]
) -> Put:
    """Do all that needs no lock, and give the step that writes. It counts pledges' twins in `overlap`."""
    table, record = tables.metadata.tables[file.kind.name], file.kind.record
    known = {name: columns.pop(name) for name in DUMP_TIMES if name in columns}
    if table is tables.projects and not file.dumped and "total_at" not in file.fields:
        # A row's `updated_at` is its last edit, whereas its total is as new as the file.
        dated = zip(columns["pledged"], columns["updated_at"], strict=True)
        known["total_at"] = [file.saved_at if total and time else None for total, time in dated]
    if table is tables.interactions:
        put: Put = partial(_put_interactions, _rows(columns))
    elif table in (tables.pledges, tables.backers):
        put = partial(_put_many, table, columns, are_derived, overlap)
    elif table is tables.projects and "rewards" not in file.fields:
        del columns["rewards"]
        put = partial(records.put_projects, rows=_rows(columns))
    elif record:
        columns |= {name: list(map(pack, columns[name])) for name, pack in record.nested.items()}
        put = lambda write: writer_of(table).put(write, _rows(columns))  # noqa: E731
    else:
        put = _prepare(database, table, columns)
    for name in [name for name in known if known[name].count(None) < len(known[name])]:
        times = {key: at for key, at in zip(columns["id"], known[name], strict=True) if at is not None}
        put = partial(_put_with_times, put, table.c[name], times)
    return put


def _prepare(database: Database, table: Table, columns: Columns) -> Put:
    rows = _rows(columns)
    if table is tables.erasures:
        with database.reading() as connection:
            return partial(_put_erasures, rows, _still_named(connection, rows))
    if table is tables.deletions:
        return partial(put_tombstones, rows=rows)
    if table is tables.merges:
        return partial(put_merges, rows=rows)
    if table in (tables.shelf_counts, tables.shelf_pledges):
        return partial(_put_figures, raise_counts if table is tables.shelf_counts else put_credits, rows)
    if table is tables.memberships:
        return partial(add_memberships, rows=rows)
    return partial(_put_keys, rows) if table is tables.api_keys else partial(_add_missing, table, rows)


def _rows(columns: Columns) -> list[Row]:
    return list(zip(*columns.values(), strict=True))


def _put_interactions(rows: Sequence[Row], write: Write) -> Sequence[Outcome]:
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


def _put_with_times(put: Put, column: Any, times: dict[str, int], write: Write) -> Sequence[Outcome]:
    outcomes = put(write)
    record, stored_as = column.table.c, hashed_ids(write.secret, times if write.any_erasures else ())
    ids = or_(record.id == bindparam("key"), record.id == bindparam("hashed"))
    written = update(column.table).where(ids, record.revision + 0 == write.revision)
    values = [
        {"key": key, "hashed": stored_as.get(key, key), "time": min(at, write.now)}
        for key, at in times.items()
    ]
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


def _put_erasures(rows: Sequence[Row], still_named: Mapping[str, int], write: Write) -> Sequence[Outcome]:
    for backer_id, erased_at in still_named.items():
        privacy.erase(write, backer_id, erased_at)
    outcomes = Counter(_add_missing(tables.erasures, rows, write))
    outcomes.update({Outcome.CREATED: len(still_named), Outcome.DUPLICATE: -len(still_named)})
    return list(outcomes.elements())


def _put_keys(rows: Sequence[Row], write: Write) -> Sequence[Outcome]:
    """A key that was revoked or rotated on either side stays so."""
    outcomes = _add_missing(tables.api_keys, rows, write)
    for key in map(keys.KeyRow._make, rows):
        if key.expires_at is not None:
            keys.expire_key(write, key.id, key.expires_at)
    return outcomes


def _put_figures(
    put: Callable[[Connection, Sequence[Row]], int], rows: Sequence[Row], write: Write
) -> Sequence[Outcome]:
    """The dump's interactions and pledges, which came first, have made many of these already."""
    changed = put(write.connection, rows)
    return [Outcome.CREATED] * changed + [Outcome.DUPLICATE] * (len(rows) - changed)


def _add_missing(table: Table, rows: Sequence[Row], write: Write) -> Sequence[Outcome]:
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
        write.set_head(controls_revision=write.revision)
    known, dropped = len(fresh) - len(added), len(rows) - len(fresh)
    return [Outcome.CREATED] * len(added) + [Outcome.DUPLICATE] * known + [Outcome.ERASED] * dropped
