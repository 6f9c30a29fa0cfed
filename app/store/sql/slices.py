"""What the status job writes: slices, the current statuses, and the history of reported totals."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, delete, select

from app.data.curve import MAX_POINTS
from app.data.tally import Basis, Tally
from app.domain.durations import DAY
from app.domain.status import Slice, Status, changes_from, status_from, to_json
from app.domain.values import Micros
from app.store.sql import tables
from app.store.sql.database import among, insert_rows
from app.store.sql.records import rows_with

KEPT_SLICES = 300
HISTORY_AFTER_CLOSE = 30 * DAY

_slice, _point = tables.slices.c, tables.status_points.c


class SliceHead(NamedTuple):
    version: int
    revision: int
    as_of: Micros
    formula: str
    pledge_writes: int | None  # when the usual amounts were measured
    usual_amounts: dict[str, float]


_LATEST = select(*(_slice[name] for name in SliceHead._fields)).order_by(_slice.version.desc()).limit(1)


def latest_slice(connection: Connection) -> SliceHead | None:
    row = connection.execute(_LATEST).first()
    return None if row is None else SliceHead._make((*row[:-1], orjson.loads(row[-1] or "{}")))


def slices_after(connection: Connection, version: int) -> list[Slice]:
    query = select(_slice.version, _slice.as_of, _slice.changes).where(_slice.version > version)
    rows = connection.execute(query.order_by(_slice.version))
    return [Slice(version, as_of, changes_from(changes)) for version, as_of, changes in rows]


def all_statuses(connection: Connection) -> dict[str, Status]:
    rows = connection.execute(select(tables.statuses.c.project_id, tables.statuses.c.status))
    return {project_id: status_from(status) for project_id, status in rows}


def with_status(connection: Connection, project_ids: Collection[str]) -> set[str]:
    column = tables.statuses.c.project_id
    return set(connection.scalars(select(column).where(among(connection, column, project_ids))))


def get_tallies(connection: Connection, project_ids: Collection[str]) -> dict[str, Tally]:
    tallies = {}
    for row in rows_with(connection, tables.statuses.c.project_id, project_ids):
        saved = orjson.loads(row.tally)
        tallies[row.project_id] = Tally(**saved | {"basis": Basis(**saved["basis"])})
    return tallies


def history(connection: Connection, project_id: str) -> list[Status]:
    """Oldest first. Only the platform's own totals need storing: the rest is counted again from pledges."""
    query = select(_point.status).where(_point.project_id == project_id).order_by(_point.as_of)
    return [status_from(status) for status in connection.scalars(query)]


def save_slice(
    connection: Connection,
    head: SliceHead,
    current: Mapping[str, tuple[Status, Tally]],
    closed: Collection[str],
) -> Slice:
    """Store the next slice, and drop what it makes unnecessary."""
    changes = dict.fromkeys(closed) | {project_id: status for project_id, (status, _) in current.items()}
    insert_rows(connection, tables.slices, [(*head[:-1], to_json(head.usual_amounts), to_json(changes))])
    connection.execute(delete(tables.slices).where(_slice.version <= head.version - KEPT_SLICES))
    connection.execute(delete(tables.changes).where(tables.changes.c.replaced_in <= head.revision))
    if changes:
        changed = among(connection, tables.statuses.c.project_id, changes)
        connection.execute(delete(tables.statuses).where(changed))
        reporting = {key for key, (_, tally) in current.items() if tally.basis.latest() is not None}
        if reporting:
            same_moment = among(connection, _point.project_id, reporting), _point.as_of == head.as_of
            connection.execute(delete(tables.status_points).where(*same_moment))
        statuses, points = [], []
        for project_id, (status, tally) in current.items():
            text, count = to_json(status), tally.points
            if project_id in reporting:
                count = 1 + (count if 0 < count < MAX_POINTS else _thin(connection, project_id))
                points.append((project_id, head.as_of, text))
            statuses.append((project_id, text, to_json(replace(tally, points=count))))
        insert_rows(connection, tables.statuses, statuses)
        insert_rows(connection, tables.status_points, points)
    return Slice(head.version, head.as_of, changes)


def _thin(connection: Connection, project_id: str) -> int:
    """Leave a full history with its first point and the last of each equal span. Returns its length."""
    ours = _point.project_id == project_id
    times: list[int] = list(connection.scalars(select(_point.as_of).where(ours).order_by(_point.as_of)))
    if len(times) < MAX_POINTS:
        return len(times)
    span = (times[-1] - times[0]) // (MAX_POINTS // 2) + 1
    kept = {times[0], *{(time - times[0]) // span: time for time in times}.values()}
    connection.execute(delete(tables.status_points).where(ours, _point.as_of.not_in(kept)))
    return len(kept)


def drop_old_histories(connection: Connection, now: Micros) -> None:
    """Of projects that are no longer open, points go when they are a month old."""
    still_open = select(tables.statuses).where(tables.statuses.c.project_id == _point.project_id).exists()
    old = _point.as_of < now - HISTORY_AFTER_CLOSE
    connection.execute(delete(tables.status_points).where(old, ~still_open))
