"""The write transaction, shared by HTTP and files.

Each one starts by raising the revision in the `head` row and holds that row until it commits. Writes
therefore commit in revision order on every database: a reader that has seen revision N has seen all before
it, and no write can commit late behind a reader's cursor.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from operator import itemgetter
from typing import Any, Literal

from sqlalchemy import Connection, Table, bindparam, case, delete, insert, literal, select, update

from app.domain.durations import SECOND
from app.domain.rows import backer_digest
from app.domain.values import CLOCK_SKEW, Micros
from app.store.sql import tables
from app.store.sql.clocks import LONGEST_STEP, move_back
from app.store.sql.database import Database, among, has_manual_clock, insert_rows
from app.store.sql.merge import Arrival, Row, Version
from app.store.sql.merged_ids import merged_among
from app.telemetry import log

_head, _erasure = tables.head.c, tables.erasures.c
# Flags in the locked row, so that a write looks into these tables only once they have rows.
_USED = {tables.deletions: _head.any_deletions, tables.merges: _head.any_merges}
# On PostgreSQL a subquery does not see the writes that its statement waited for, and one may be an erasure.
_HAS_WAITED = select(tables.head.alias("unlocked").c.revision).scalar_subquery() + 1 < _head.revision
_ANY_ERASURES = select(_erasure.digest).exists() | _HAS_WAITED
_NEXT_REVISION = (
    update(tables.head)
    .values(
        revision=_head.revision + 1,
        # Arrival times only go forward, even between replicas whose clocks differ a little.
        arrived_at=case((_head.arrived_at < bindparam("now"), bindparam("now")), else_=_head.arrived_at + 1),
    )
    .returning(
        _head.revision,
        _head.arrived_at,
        _ANY_ERASURES,
        _head.secret,
        _head.backfilled_at,
        *_USED.values(),
    )
)


Rewritten = Literal["backer", "group", "interactions", "removed project", "removed group"]


def erased_digests(connection: Connection, digests: Collection[str], *, ever: bool = False) -> set[str]:
    """`ever` includes the erasures that were lifted."""
    query = select(_erasure.digest).where(among(connection, _erasure.digest, digests))
    return set(connection.scalars(query if ever else query.where(_erasure.lifted_at.is_(None))))


def erased_ids(connection: Connection, backer_ids: Iterable[str | None], *, ever: bool = False) -> set[str]:
    by_digest = {backer_digest(backer_id): backer_id for backer_id in set(backer_ids) if backer_id}
    return {by_digest[digest] for digest in erased_digests(connection, by_digest, ever=ever)}


def renamed(rows: Sequence[Row], at: int, names: Mapping[str, str | None]) -> Sequence[Row]:
    if not names:
        return rows
    return [(*row[:at], names[row[at]], *row[at + 1 :]) if row[at] in names else row for row in rows]


@dataclass(frozen=True)
class Write:
    connection: Connection
    revision: int
    now: Micros
    arrival: Arrival
    any_erasures: bool  # lifted ones included; it may be True with none
    secret: str
    backfilled_at: Micros | None
    used: set[Table]  # those of `_USED` that have had rows

    def before_change(self, table: Table, ids: Collection[str]) -> None:
        """An import's write keeps the versions that it replaces; see journal.py."""

    def after_rename(self, new_ids: Mapping[str, str]) -> None:
        """Of pledges, likewise."""

    def start_using(self, table: Table) -> None:
        if table not in self.used:
            self.set_head(**{_USED[table].name: True})
            self.used.add(table)

    def stamped(self, version: Version) -> Row:
        """The row followed by the columns that every record has."""
        return (*version.row, version.received_at, version.last_dated_at, self.revision)

    def remove(self, column: Any, values: Collection[str]) -> None:
        if values:
            self.before_change(column.table, values)
            self.connection.execute(delete(column.table).where(among(self.connection, column, values)))

    def touch(self, table: Table, ids: Collection[str]) -> None:
        """Show records as changed to whoever follows revisions."""
        if ids:
            self.before_change(table, ids)
            chosen = among(self.connection, table.c.id, ids)
            self.connection.execute(update(table).where(chosen).values(revision=self.revision))

    def rewrite(self, kind: Rewritten, ids: Collection[str]) -> None:
        """Have every view load these afresh."""
        if ids:
            rewrites = tables.rewrites
            chosen = among(self.connection, rewrites.c.id, ids)
            self.connection.execute(delete(rewrites).where(rewrites.c.kind == kind, chosen))
            insert_rows(self.connection, rewrites, [(kind, key, self.revision) for key in sorted(ids)])

    def retire_pledges(self, old: Sequence[Any]) -> None:
        """Before stored pledges change: keep their old versions for the status job, and tell the views."""
        if not old:
            return
        pledge, kept = tables.pledges.c, tables.changes.columns.keys()
        # By position: reading a row's attribute is several times slower.
        places = map(tables.pledges.c.keys().index, ("id", "backer_id", "group_id"))
        ids, backer_ids, group_ids = (list(map(itemgetter(at), old)) for at in places)
        versions = select(literal(self.revision), *(pledge[name] for name in kept[1:])).where(
            among(self.connection, pledge.id, ids),
            pledge.revision + 0 < self.revision,  # nobody has seen a version that this write made
        )
        self.connection.execute(insert(tables.changes).from_select(kept, versions))
        self.rewrite("backer", set(backer_ids) - {None})
        self.rewrite("group", set(group_ids) - {None})

    def erased_among(self, backer_ids: Iterable[str | None], *, ever: bool = False) -> set[str]:
        return erased_ids(self.connection, backer_ids, ever=ever) if self.any_erasures else set()

    def merged_among(self, backer_ids: Iterable[str | None]) -> dict[str, str]:
        """The current id of each that is an old one."""
        if tables.merges not in self.used:
            return {}
        return merged_among(self.connection, set(filter(None, backer_ids)))

    def current_id(self, backer_id: str) -> str:
        return self.merged_among([backer_id]).get(backer_id, backer_id)

    def with_current_ids(self, rows: Sequence[Row], at: int) -> Sequence[Row]:
        """`at` is the place of a backer's id in each row."""
        return renamed(rows, at, self.merged_among(row[at] for row in rows))

    def change_controls(self) -> None:
        """Have every process load the keys, shelves and experiments afresh."""
        self.set_head(controls_revision=self.revision)

    def count_pledge_writes(self, count: int) -> None:
        self.set_head(pledge_writes=_head.pledge_writes + count)

    def set_head(self, **values: Any) -> None:
        self.connection.execute(update(tables.head).values(**values))


@contextmanager
def begin_write(database: Database, now: Micros, file: Arrival | None = None) -> Iterator[Write]:
    """`file` gives an import's start time and its file's age; without it, the write arrives now."""
    with database.writing() as connection:
        head = connection.execute(_NEXT_REVISION, {"now": now}).one()
        revision, arrived_at, any_erasures, secret, backfilled_at, *flags = head
        step = arrived_at - now if arrived_at > now + CLOCK_SKEW else 0
        arrival = file or Arrival(arrived_at - step)
        used = set(compress(_USED, flags))
        write = Write(connection, revision, now, arrival, bool(any_erasures), secret, backfilled_at, used)
        if step:
            write.set_head(arrived_at=now)
        if step and not has_manual_clock(connection):  # that one is set back on purpose, and no time is wrong
            log.warning("the clock went back", seconds=step // SECOND)
            if step <= LONGEST_STEP:
                move_back(write, step)
        yield write
