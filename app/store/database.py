"""Connections and transactions, and every branch on the SQL dialect."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

import orjson
from sqlalchemy import (
    JSON,
    URL,
    ColumnElement,
    LargeBinary,
    Select,
    Table,
    Text,
    bindparam,
    cast,
    create_engine,
    event,
    exc,
    func,
    literal,
    make_url,
    select,
)
from sqlalchemy import Connection as Connection  # services pass it on without importing SQLAlchemy
from sqlalchemy.dialects import postgresql, sqlite

from app.domain.errors import UnavailableError
from app.settings import Settings

SQLITE_FILE = "crowdrec.db"
WAIT_SECONDS = 30  # for a lock or a pooled connection
CHECKPOINT_SECONDS = 0.5  # that emptying SQLite's log waits for readers, while writers wait for it
POOL_SIZE = 8
CHUNK_ROWS = 50_000
SEPARATOR = b"\xff"  # no UTF-8 holds it

_SQLITE_SETUP = f"""
    PRAGMA busy_timeout = {WAIT_SECONDS * 1000};
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32768;
    PRAGMA journal_size_limit = 67108864;
"""
_POSTGRES_SETUP = f"SET lock_timeout = '{WAIT_SECONDS}s'; SET jit = off"
_POSTGRES_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# A frozen client must not hold the write lock for ever.
_POSTGRES_WRITE = "SET LOCAL idle_in_transaction_session_timeout = '20s'"
_SCHEMA_LOCK = 0x63726F7764  # any number that other users of the database are unlikely to pick


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / SQLITE_FILE))
    url = make_url(settings.database_url.get_secret_value())
    return url if url.drivername == "sqlite" else url.set(drivername="postgresql+psycopg")


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.drivername == "sqlite"
        if settings.database_url is None:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        patience = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 15}
        self._engine = create_engine(
            url,
            # The sqlite3 module opens no transaction for a SELECT, so we say BEGIN ourselves.
            connect_args={"isolation_level": None} if self.is_sqlite else patience,
            pool_size=POOL_SIZE,
            max_overflow=POOL_SIZE,
            pool_timeout=WAIT_SECONDS,
            pool_pre_ping=not self.is_sqlite,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", self._set_up)

    def _set_up(self, driver: Any, _: object) -> None:
        if self.is_sqlite:
            driver.executescript(_SQLITE_SETUP)
        else:
            driver.execute(_POSTGRES_SETUP)
            driver.commit()

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[Connection]:
        driver = self._engine.dialect.loaded_dbapi
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(opening)
                yield connection
        except (exc.DBAPIError, exc.TimeoutError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            outage = isinstance(
                cause,
                driver.OperationalError | driver.InterfaceError | driver.InternalError | exc.TimeoutError,
            )
            if not outage and type(cause) is not sqlite3.DatabaseError:  # the latter: a damaged file
                raise
            raise UnavailableError(f"the database is unavailable: {str(cause).splitlines()[0]}") from error

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction whose queries all see one moment."""
        return self._transaction("BEGIN" if self.is_sqlite else _POSTGRES_READ)

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that commits when the block ends."""
        return self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else _POSTGRES_WRITE)

    def truncate_log(self) -> bool:
        """Empty SQLite's write-ahead log, where deleted rows stay readable. False if it is still in use."""
        if not self.is_sqlite:
            return True
        try:
            with closing(sqlite3.connect(self._engine.url.database or "", CHECKPOINT_SECONDS)) as driver:
                return not driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except sqlite3.OperationalError:
            return False

    def close(self) -> None:
        self._engine.dispose()


def among(connection: Connection, column: ColumnElement[Any], values: Collection[str]) -> ColumnElement[bool]:
    """`column IN values` as one bound parameter, however many values there are."""
    listed = bindparam(None, orjson.dumps(list(values)).decode(), Text)
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(listed).table_valued("value").c.value))
    return column == func.any(
        func.array(select(func.json_array_elements_text(cast(listed, JSON))).scalar_subquery())
    )


def joined_bytes(connection: Connection, text: ColumnElement[Any]) -> ColumnElement[bytes]:
    """An aggregate: every value in UTF-8, with SEPARATOR between."""
    separator = literal(SEPARATOR, LargeBinary)
    if connection.dialect.name == "sqlite":
        return cast(func.group_concat(text, separator), LargeBinary)
    return func.string_agg(func.convert_to(text, "UTF8"), separator, type_=LargeBinary)


def insert_rows(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """The dialect's fastest plain insert. Each row has every column, in the order that `table` declares."""
    if not rows:
        return
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    target = f'"{table.name}" ({names})'
    if connection.dialect.name == "sqlite":
        slots = ", ".join("?" * len(table.columns))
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
