"""The write transaction, shared by HTTP and files.

Each one starts by raising the revision in the `head` row and holds that row until it commits. Writes
therefore commit in revision order on every database: a reader that has seen revision N has seen all before
it, and no write can commit late behind a reader's cursor.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Table, bindparam, case, delete, select, update

from app.domain.rows import backer_digest
from app.domain.values import Micros
from app.store import tables
from app.store.database import Database, among, insert_rows
from app.store.merge import Arrival, Row

_head = tables.head.c
_NEXT_REVISION = (
    update(tables.head)
    .values(
        revision=_head.revision + 1,
        # Arrival times only go forward, even between replicas whose clocks differ.
        arrived_at=case((_head.arrived_at < bindparam("now"), bindparam("now")), else_=_head.arrived_at + 1),
    )
    .returning(_head.revision, _head.arrived_at, select(tables.erasures.c.digest).exists())
)


def erased_digests(connection: Connection, digests: Collection[str]) -> set[str]:
    digest = tables.erasures.c.digest
    return set(connection.scalars(select(digest).where(among(connection, digest, digests))))


@dataclass(frozen=True)
class Write:
    connection: Connection
    revision: int
    now: Micros
    arrival: Arrival
    any_erasures: bool

    def stamped(self, row: Row) -> Row:
        """The row followed by the columns that every record has."""
        updated_at = self.arrival.at if row[-1] is None else row[-1]
        return (*row[:-1], updated_at, self.arrival.received_at, self.revision)

    def remove(self, column: Any, values: Collection[str]) -> None:
        if values:
            self.connection.execute(delete(column.table).where(among(self.connection, column, values)))

    def touch(self, table: Table, ids: Collection[str]) -> None:
        """Show records as changed to whoever follows revisions."""
        if ids:
            chosen = among(self.connection, table.c.id, ids)
            self.connection.execute(update(table).where(chosen).values(revision=self.revision))

    def rewrite(self, kind: Literal["backer", "group"], ids: Collection[str]) -> None:
        """Have every view load these backers or groups afresh."""
        if ids:
            rewrites = tables.rewrites
            chosen = among(self.connection, rewrites.c.id, ids)
            self.connection.execute(delete(rewrites).where(rewrites.c.kind == kind, chosen))
            insert_rows(self.connection, rewrites, [(kind, owner_id, self.revision) for owner_id in ids])

    def erased_among(self, backer_ids: Iterator[str | None]) -> set[str]:
        if not self.any_erasures:
            return set()
        by_digest = {backer_digest(backer_id): backer_id for backer_id in set(backer_ids) if backer_id}
        return {by_digest[digest] for digest in erased_digests(self.connection, by_digest)}

    def set_head(self, **values: Any) -> None:
        self.connection.execute(update(tables.head).values(**values))


@contextmanager
def begin_write(database: Database, now: Micros, file: Arrival | None = None) -> Iterator[Write]:
    """`file` gives an import's start time and its file's age; without it, the write arrives now."""
    with database.writing() as connection:
        revision, arrived_at, any_erasures = connection.execute(_NEXT_REVISION, {"now": now}).one()
        yield Write(connection, revision, now, file or Arrival(arrived_at), bool(any_erasures))
