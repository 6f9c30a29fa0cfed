"""The texts by which a project is searched for."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from app.store.sql import tables
from app.store.sql.database import chunks

_project = tables.projects.c


def names_written_since(connection: Connection, revision: int) -> Iterator[Sequence[Any]]:
    """Batches of rows of id, title, category and place."""
    names = select(_project.id, _project.title, _project.category, _project.location)
    return chunks(connection, names.where(_project.revision > revision))
