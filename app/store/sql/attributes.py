"""What a view needs of a snapshot's projects, and the snapshot does not hold."""

from collections.abc import Iterator

from sqlalchemy import Connection

from app.domain.rows import BriefProject
from app.domain.values import Micros
from app.store.sql import tables
from app.store.sql.database import chunks
from app.store.sql.records import SELECT_PROJECTS


def projects_to_hold(connection: Connection, revision: int, since: Micros) -> Iterator[list[BriefProject]]:
    """Those unchanged since the revision that have attributes, or that may be open after that time."""
    project = tables.projects.c
    may_open = (project.state == "live") & (project.deadline.is_(None) | (project.deadline > since))
    wanted = (
        project.revision + 0 <= revision,
        may_open | project.tags.is_not(None) | project.attributes.is_not(None),
    )
    for rows in chunks(connection, SELECT_PROJECTS.where(*wanted)):
        yield list(map(BriefProject._make, rows))
