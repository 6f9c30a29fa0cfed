"""A backer's preferences and data rights: opt-out, dismissals, a copy of their data, and erasure."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, delete, select, update

from app.domain.rows import BackerRow, PledgeRow, backer_digest
from app.domain.values import Micros
from app.store.sql import aliases, interactions, journal, tables, tombstones
from app.store.sql.database import among, upsert
from app.store.sql.experiments import in_any_experiment
from app.store.sql.merged_ids import current_id, old_ids
from app.store.sql.records import get_rows, rows_with
from app.store.sql.writes import Write

REJECTS_NAME = "rejected-rows.csv"

_erasure, _exposure = tables.erasures.c, tables.exposures.c


def _set(write: Write, table: Table, present: bool, **key: str) -> None:
    if write.erased_among([key["backer_id"]]):
        return
    if present:
        write.connection.execute(upsert(write.connection, table).values(key).on_conflict_do_nothing())
    else:
        write.connection.execute(delete(table).filter_by(**key))
    write.rewrite("backer", [key["backer_id"]])


def set_opt_out(write: Write, backer_id: str, opted_out: bool) -> None:
    backer_id = write.current_id(backer_id)
    _set(write, tables.opt_outs, opted_out, backer_id=backer_id)
    if not write.erased_among([backer_id]):
        interactions.rewrite_interactions(write, [backer_id])


def set_dismissed(write: Write, backer_id: str, project_id: str, dismissed: bool) -> None:
    _set(write, tables.dismissals, dismissed, backer_id=write.current_id(backer_id), project_id=project_id)


def _exposures_of(connection: Connection, ids: Collection[str]) -> list[Any]:
    return [in_any_experiment(), among(connection, _exposure.backer_digest, list(map(backer_digest, ids)))]


def data_of(connection: Connection, backer_id: str) -> dict[str, Any]:
    """Everything stored about a backer, apart from their own record."""
    backer_id = current_id(connection, backer_id)
    merged = {old_id: BackerRow(id=old_id) for old_id in old_ids(connection, [backer_id])}
    merged |= {row.id: row for row in get_rows(connection, BackerRow, tables.backers.c.id, merged)}

    def rows(table: Table) -> list[Any]:
        return sorted(rows_with(connection, table.c.backer_id, [backer_id]))

    served = select(_exposure.experiment_id, _exposure.arm).where(*_exposures_of(connection, [backer_id]))
    arms = connection.execute(served)
    created = select(tables.projects.c.id).where(tables.projects.c.creator_id == backer_id)
    pledges = get_rows(connection, PledgeRow, tables.pledges.c.backer_id, [backer_id])
    return {
        "merged_from": [row._asdict() for row in merged.values()],
        "pledges": [pledge._asdict() for pledge in sorted(pledges)],
        "interactions": [row._asdict() for row in interactions.get_interactions(connection, backer_id)],
        "group_ids": [row.group_id for row in rows(tables.memberships)],
        "dismissed_project_ids": [row.project_id for row in rows(tables.dismissals)],
        "created_project_ids": sorted(connection.scalars(created)),
        "deleted_ids": {
            record: [row.id for row in rows(tables.deletions) if row.record == record]
            for record in {row.record for row in rows(tables.deletions)}
        },
        "opted_out": bool(rows(tables.opt_outs)),
        "experiment_arms": dict(arms.all()),
    }


def erase(write: Write, backer_id: str, erased_at: Micros | None = None) -> None:
    """Their pledges stay, for the campaigns' totals, and so do their projects; neither names them.

    Any of a person's ids erases all of them, since what came under each can no longer be told apart.
    """
    connection, project = write.connection, tables.projects.c
    if write.erased_among([backer_id]):
        return
    backer_id = current_id(connection, backer_id)
    ids = [backer_id, *old_ids(connection, [backer_id])]
    times = {"erased_at": erased_at or write.now, "lifted_at": None}
    adding = upsert(connection, tables.erasures)
    anew = {name: adding.excluded[name] for name in (*times, "backer_id")}
    rows = [{"digest": backer_digest(one), "backer_id": one, **times} for one in ids]
    connection.execute(adding.on_conflict_do_update(index_elements=["digest"], set_=anew), rows)
    journal.forget(write, ids)
    aliases.anonymise(write, rows_with(connection, tables.pledges.c.backer_id, [backer_id]))
    tombstones.anonymise(write, [backer_id])
    theirs = update(tables.projects).where(project.creator_id == backer_id)
    connection.execute(theirs.values(creator_id=None, revision=write.revision))
    memberships = rows_with(connection, tables.memberships.c.backer_id, [backer_id])
    write.touch(tables.groups, [row.group_id for row in memberships])
    for table in tables.NAMING_A_BACKER:
        write.remove(table.c.backer_id, [backer_id])
    write.remove(tables.backers.c.id, ids)
    interactions.remove_interactions(write, ids)
    connection.execute(delete(tables.exposures).where(*_exposures_of(connection, ids)))
    write.rewrite("backer", ids)
    write.change_controls()  # so that no process gives them an arm


def lift_erasure(write: Write, backer_id: str) -> bool:
    """Let writes name the backer again. False if they were never erased."""
    write.change_controls()
    theirs = update(tables.erasures).where(_erasure.digest == backer_digest(backer_id))
    return bool(write.connection.execute(theirs.values(lifted_at=write.now, backer_id=None)).rowcount)


def unscrubbed(connection: Connection) -> dict[str, Micros]:
    """Erased backers whom snapshots may still hold, with the time of erasure."""
    query = select(_erasure.backer_id, _erasure.erased_at).where(_erasure.backer_id.is_not(None))
    return dict(connection.execute(query).all())


def drop_rejected_rows(data_dir: Path, backer_ids: Collection[str]) -> None:
    """Remove an import's list of rejected rows if it may name one of them. The import can remake it."""
    with suppress(FileNotFoundError):
        text = (data_dir / REJECTS_NAME).read_text(encoding="utf-8", errors="replace")
        if any(backer_id.partition('"')[0] in text for backer_id in backer_ids):
            (data_dir / REJECTS_NAME).unlink()


def finish_scrub(write: Write, backer_ids: Collection[str]) -> None:
    """No snapshot holds them now, so the last rows that name them can go, and every view starts afresh."""
    connection, rewrite = write.connection, tables.rewrites.c
    scrubbed = update(tables.erasures).where(among(connection, _erasure.backer_id, backer_ids))
    connection.execute(scrubbed.values(backer_id=None))
    theirs = rewrite.kind == "backer", among(connection, rewrite.id, backer_ids)
    connection.execute(delete(tables.rewrites).where(*theirs))
    interactions.forget_rewrites(connection, backer_ids)
    write.set_head(scrub_revision=write.revision)
