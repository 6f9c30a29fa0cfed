"""Shelves' definitions. Like keys, they are controls, which every process reloads after a change."""

from sqlalchemy import Connection, func, select

from app.domain.errors import ConflictError
from app.domain.shelves import MAX_SHELVES
from app.store.sql import tables
from app.store.sql.database import upsert
from app.store.sql.writes import Write

_row = tables.shelves.c


def list_shelves(connection: Connection) -> dict[str, str]:
    """Definitions, in the order of their names."""
    return dict(connection.execute(select(tables.shelves).order_by(_row.shelf)).all())


def get_shelf(connection: Connection, name: str) -> str | None:
    return connection.scalars(select(_row.definition).where(_row.shelf == name)).first()


def put_shelf(write: Write, name: str, definition: str) -> None:
    connection = write.connection
    if connection.execute(select(func.count()).where(_row.shelf != name)).scalar_one() >= MAX_SHELVES:
        raise ConflictError(f"a deployment has at most {MAX_SHELVES:,} shelves")
    adding = upsert(connection, tables.shelves).values(shelf=name, definition=definition)
    connection.execute(
        adding.on_conflict_do_update(index_elements=["shelf"], set_={"definition": definition})
    )
    write.change_controls()


def delete_shelf(write: Write, name: str) -> None:
    write.remove(_row.shelf, [name])
    write.change_controls()
