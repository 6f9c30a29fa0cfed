"""Stand-ins for the projects of a platform that has sent only pledges, so that they can be recommended."""

from collections.abc import Collection

from sqlalchemy import Connection, select, update

from app.domain.records import Project
from app.domain.rows import Outcome, ProjectRow
from app.domain.values import EARLIEST
from app.store.sql import tables
from app.store.sql.database import among, any_row
from app.store.sql.records import put_projects
from app.store.sql.writes import Write

PLACEHOLDER_TIME = EARLIEST
"""The earliest valid time, so that every real record is newer."""

_project = tables.projects.c
_IS_PLACEHOLDER = _project.updated_at == PLACEHOLDER_TIME


def has_placeholders(connection: Connection) -> bool:
    return any_row(connection, _IS_PLACEHOLDER)


def currencies(connection: Connection) -> dict[str, str | None]:
    return dict(
        connection.execute(select(_project.id, _project.currency).where(_project.currency != "")).all()
    )


def unrecorded(connection: Connection, project_ids: Collection[str]) -> set[str]:
    recorded = connection.scalars(select(_project.id).where(among(connection, _project.id, project_ids)))
    return set(project_ids).difference(recorded)


def add_placeholders(write: Write, project_ids: Collection[str]) -> int:
    """There are none beside real records: a project that those leave out has most likely ended."""
    if any_row(write.connection, ~_IS_PLACEHOLDER):
        return 0
    blank = ProjectRow(**{name: getattr(Project(), name) for name in ProjectRow._fields})
    # With no title, a real record that has only an id would pass for a repeat of its placeholder.
    dated = blank._replace(updated_at=PLACEHOLDER_TIME)
    rows = [dated._replace(id=key, title=f"{key} (placeholder)") for key in sorted(project_ids)]
    return put_projects(write, rows).count(Outcome.CREATED)


def close_placeholders(write: Write) -> int:
    """A draft is what a project that only pledges name amounts to: known, and never open."""
    closed = {"state": "draft", "updated_at": PLACEHOLDER_TIME + 1, "revision": write.revision}
    write.before_change(
        tables.projects, write.connection.scalars(select(_project.id).where(_IS_PLACEHOLDER)).all()
    )
    return write.connection.execute(update(tables.projects).where(_IS_PLACEHOLDER).values(closed)).rowcount
