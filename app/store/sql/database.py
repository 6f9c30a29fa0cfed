"""Connections and transactions, and the SQL that differs by dialect."""

import atexit
import time
import typing
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
import sqlalchemy as sa
from sqlalchemy import URL, ColumnElement, QueuePool, Select, Table, event, exc, func, select
from sqlalchemy import Connection as Connection  # services pass it on without importing SQLAlchemy
from sqlalchemy.dialects import postgresql, sqlite

from app.domain.errors import InvalidError, UnavailableError
from app.domain.rows import backer_digest
from app.settings import Settings
from app.store.sql.sqlite_backend import SqliteBackend
from app.store.sql.sqlite_insert import insert_columns

if TYPE_CHECKING:
    from app.store.sql.postgres_backend import PostgresBackend

SQLITE_FILE = "crowdrec.db"
WAIT_SECONDS = 30  # for a lock or a pooled connection
CLOSE_SECONDS = 3.0
POOL_SIZE = 8
CHUNK_ROWS = 50_000
_MANY_ROWS = 1_000

_SCHEMA_LOCK = 0x63726F7764  # any number that other users of the database are unlikely to pick


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        raise InvalidError("CROWDREC_DATABASE_URL: is not a URL of the form scheme://host/database") from None
    if url.drivername == "sqlite" and (url.query or url.database in (None, "", ":memory:")):
        raise InvalidError("CROWDREC_DATABASE_URL: a SQLite URL is sqlite:///PATH, with no options")
    return url


class Database:
    """It connects when first used, and closes when the process ends."""

    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.drivername == "sqlite"
        self.backend: SqliteBackend | PostgresBackend
        if settings.database_url is None:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.is_sqlite:
            self.backend = SqliteBackend(Path(url.database or "").resolve(), WAIT_SECONDS)
        else:
            from app.store.sql import postgres_backend

            self.backend = postgres_backend.PostgresBackend(url, WAIT_SECONDS)
        self._engine = sa.create_engine(
            "sqlite://" if self.is_sqlite else "postgresql+psycopg://",
            creator=self.backend.connect,
            poolclass=QueuePool,
            pool_size=POOL_SIZE,
            max_overflow=POOL_SIZE,
            pool_timeout=WAIT_SECONDS,
            pool_use_lifo=True,
            hide_parameters=True,
            execution_options={"manual_clock": settings.clock is not None},
        )
        if not self.is_sqlite:
            event.listen(self._engine, "handle_error", postgres_backend.reconnect_if_read_only)
        self._closed = False
        atexit.register(self.close)

    @contextmanager
    def _transaction(self, *, write: bool, patient: bool) -> Iterator[Connection]:
        if self._closed:
            raise UnavailableError("the database is unavailable: this process is stopping")
        try:
            with self._engine.connect() as connection:
                try:
                    self.backend.begin(connection, write=write, patient=patient)
                except exc.DBAPIError as error:
                    if not error.connection_invalidated:
                        raise
                    connection.rollback()  # it died in the pool; a ping would cost every transaction a trip
                    self.backend.begin(connection, write=write, patient=patient)
                yield connection
                connection.commit()
        except exc.TimeoutError as error:
            raise UnavailableError("the database is unavailable: every connection is busy") from error
        except (exc.DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            if explained := self.backend.explain(getattr(error, "orig", error)):
                raise explained from error
            raise

    def reading(self, *, patient: bool = True) -> AbstractContextManager[Connection]:
        """A transaction whose queries all see one moment.

        A `patient` one may pause for any time, and waits on a pooler that cannot say how its server is.
        """
        return self._transaction(write=False, patient=patient)

    def writing(self, *, patient: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that commits when the block ends."""
        return self._transaction(write=True, patient=patient)

    def writing_last(self) -> AbstractContextManager[Connection]:
        """The same for a write that can wait. SQLite has one writer and no queue, so others go first."""
        if isinstance(self.backend, SqliteBackend):
            self.backend.give_way()
        return self.writing()

    def truncate_log(self) -> bool:
        """Empty SQLite's write-ahead log, where deleted rows stay readable. False if it is still in use."""
        return not isinstance(self.backend, SqliteBackend) or self.backend.truncate_log()

    def close(self) -> None:
        """SQLite removes its log with the last connection, so other threads get a moment to return theirs."""
        self._closed = True
        atexit.unregister(self.close)
        if not isinstance(self.backend, SqliteBackend):
            self._engine.dispose()
            return
        pool, give_up = typing.cast(QueuePool, self._engine.pool), time.monotonic() + CLOSE_SECONDS
        while pool.checkedout() and time.monotonic() < give_up:
            time.sleep(0.01)
        # Two processes that closed at once would each leave the log to the other.
        with suppress(UnavailableError), self.backend.folder_lock():
            self._engine.dispose()


def server_of(connection: Connection) -> str:
    """Changes when PostgreSQL restarts or another server takes over, either of which can lose commits."""
    return str(connection.info.get("server", ""))


def has_manual_clock(connection: Connection) -> bool:
    """Whether this process runs under CROWDREC_CLOCK."""
    return bool(connection.get_execution_options()["manual_clock"])


def among(connection: Connection, column: ColumnElement[Any], values: Collection[str]) -> ColumnElement[bool]:
    """`column IN values` as one bound parameter, however many values there are."""
    listed = sa.bindparam(None, orjson.dumps(list(values)).decode(), sa.Text)
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(listed).table_valued("value").c.value))
    elements = select(func.json_array_elements_text(sa.cast(listed, sa.JSON)))
    return column == func.any(func.array(elements.scalar_subquery()))


def json_rows(connection: Connection, rows: Sequence[Sequence[Any]], like: Sequence[Any]) -> sa.Subquery:
    """Rows to select from, as one bound parameter, with the names and types of the columns in `like`."""
    listed = sa.bindparam(None, orjson.dumps(rows).decode(), sa.Text)
    if connection.dialect.name == "sqlite":
        row = func.json_each(listed).table_valued("value").c.value
        cells: list[Any] = [
            func.json_extract(row, sa.literal_column(f"'$[{at}]'")) for at in range(len(like))
        ]
    else:
        row = func.jsonb_array_elements(sa.cast(listed, postgresql.JSONB)).table_valued("value").c.value
        texts = (row.op("->>")(sa.literal_column(str(at))) for at in range(len(like)))
        cells = [
            text if isinstance(of.type, sa.Text) else sa.cast(text, of.type)
            for text, of in zip(texts, like, strict=True)
        ]
    return select(*(cell.label(of.name) for cell, of in zip(cells, like, strict=True))).subquery()


def any_row(connection: Connection, condition: ColumnElement[bool]) -> bool:
    return bool(connection.scalar(select(sa.exists().where(condition))))


def digest_of(connection: Connection, text: ColumnElement[Any]) -> ColumnElement[str]:
    """`backer_digest` in SQL. Null counts as empty."""
    if connection.dialect.name == "sqlite":
        return func.backer_digest(func.coalesce(text, ""), type_=sa.Text)
    in_hex = func.encode(func.sha256(func.convert_to(func.coalesce(text, ""), "UTF8")), "hex")
    return func.substr(in_hex, 1, len(backer_digest("")), type_=sa.Text).collate("C")


def insert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """The dialect's fastest plain insert. Each row has every column, in the order that `table` declares."""
    if not rows:
        return
    columns = table.columns
    if connection.dialect.name == "sqlite" and len(rows) >= _MANY_ROWS:
        insert_columns(connection, table, dict(zip(columns.keys(), zip(*rows, strict=True), strict=True)))
        return
    names = ", ".join(f'"{column.name}"' for column in columns)
    target = f'"{table.name}" ({names})'
    if connection.dialect.name == "sqlite":
        slots = ", ".join("?" * len(columns))
        connection.connection.cursor().executemany(f"INSERT INTO {target} VALUES ({slots})", rows)
        return
    with connection.connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes ON CONFLICT clauses."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def chunks(connection: Connection, query: Select[*tuple[Any, ...]], **values: Any) -> Iterator[Sequence[Any]]:
    """A result of any size in bounded memory. It costs PostgreSQL three more round trips."""
    with connection.execute(query, values, execution_options={"stream_results": True}) as result:
        yield from result.partitions(CHUNK_ROWS)


def lock_schema(connection: Connection) -> None:
    """Let one process migrate at a time. On SQLite a write transaction already does that."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
