"""What a view needs of a snapshot's projects, and the snapshot does not hold."""

from collections.abc import Iterator

from sqlalchemy import Connection

from app.domain.rows import ProjectRow
from app.store.sql import tables
from app.store.sql.database import chunks
from app.store.sql.records import SELECT_PROJECTS


def projects_with_attributes(connection: Connection, revision: int) -> Iterator[list[ProjectRow]]:
    """Or with tags; those unchanged since the revision."""
    project = tables.projects.c
    wanted = project.revision + 0 <= revision, project.tags.is_not(None) | project.attributes.is_not(None)
    for rows in chunks(connection, SELECT_PROJECTS.where(*wanted)):
        yield list(map(ProjectRow._make, rows))
