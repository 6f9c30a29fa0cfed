"""PostgreSQL: its URL, its transactions' settings, and giving up on a server that has gone silent.

A pooler may lend the server's connection to anyone between two transactions. So no setting outlives one,
and statements are prepared only where no pooler is in the way.
"""

import os
import time
from collections.abc import Generator
from typing import Any, TypeVar, cast

import psycopg
from psycopg import errors
from psycopg.conninfo import timeout_from_conninfo
from sqlalchemy import URL, Connection, exc
from sqlalchemy.dialects.postgresql.psycopg import dialect
from sqlalchemy.engine import ExceptionContext

from app.domain.errors import ConflictError, CrowdRecError, InvalidError, UnavailableError

DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 15}
PREPARE_AFTER = 5  # uses of a statement
IDLE_WRITE_SECONDS = 20  # a frozen client must not hold the write lock for ever

_IS_WORKING = "SELECT FROM pg_stat_activity WHERE pid = %s AND coalesce(state, '') NOT LIKE 'idle%%'"
_OWN_SCHEMA = "add ?schema=crowdrec to CROWDREC_DATABASE_URL to keep CrowdRec's tables apart"
_RIGHTS = "grant the role USAGE and CREATE on the schema, and make it the owner of CrowdRec's tables"

Reply = TypeVar("Reply")


class SilenceError(psycopg.OperationalError):
    """The server took a statement, and is not working on it."""


class WatchedConnection(psycopg.Connection[Any]):
    """A frozen server's kernel still answers keepalives, and a time limit would also end long queries.

    So after each silence, a second connection asks the server whether it is working on this one's statement.
    """

    options: dict[str, Any]
    silence_seconds = float("inf")
    backend_pid: int | None = None  # within a transaction; a pooler picks another for each
    patient = False

    def wait(self, gen: Generator[Any, Any, Reply], *args: Any, **kwargs: Any) -> Reply:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, exchange: Generator[Any, Any, Reply]) -> Generator[Any, Any, Reply]:
        heard_at, given_up = time.monotonic(), False
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard_at, given_up = time.monotonic(), False
                elif given_up:  # and the reply did not come while we asked
                    self.pgconn.finish()
                    raise SilenceError("the server does not answer")
                elif time.monotonic() - heard_at > self.silence_seconds:
                    given_up, heard_at = not self._is_working(), time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            return cast(Reply, end.value)
        finally:
            if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self.backend_pid = None

    def _is_working(self) -> bool:
        if self.backend_pid is None:  # a transaction's opening, which takes no time
            return False
        try:
            with _connect(self.options, autocommit=True) as probe:
                return probe.execute(_IS_WORKING, [self.backend_pid]).rowcount > 0
        except errors.ConnectionTimeout:
            return False
        except SilenceError:  # a pooler, whose server is frozen or whose connections are all lent out
            return self.patient
        except psycopg.Error:  # a refusal, such as for too many connections, is a sign of life
            return True


def _connect(options: dict[str, Any], autocommit: bool = False) -> WatchedConnection:
    driver = WatchedConnection.connect(autocommit=autocommit, prepare_threshold=None, **options)
    driver.options, driver.silence_seconds = options, timeout_from_conninfo(options)
    return driver


def _libpq_options(url: URL) -> dict[str, Any]:
    """The URL wins over libpq's variables, and those over our defaults."""
    known = {option.keyword.decode(): option.envvar for option in psycopg.pq.Conninfo.get_defaults()}
    if unknown := sorted(url.query.keys() - known.keys()):
        raise InvalidError(f"CROWDREC_DATABASE_URL: PostgreSQL has no option {unknown[0]!r}; remove it")
    defaults = {name: value for name, value in DEFAULTS.items() if (known[name] or b"") not in os.environb}
    try:
        given = dialect().create_connect_args(url)[1]  # type: ignore[no-untyped-call]
        options = {**defaults, **given, "client_encoding": "UTF8"}
        timeout_from_conninfo(options)
    except (exc.ArgumentError, psycopg.ProgrammingError) as error:
        raise InvalidError(f"CROWDREC_DATABASE_URL: {error}") from None
    return options


class PostgresBackend:
    def __init__(self, url: URL, wait_seconds: float) -> None:
        for name, values in url.normalized_query.items():
            if len(values) > 1 and name != "host":
                raise InvalidError(f"CROWDREC_DATABASE_URL: the option {name!r} is given twice")
        self._options = _libpq_options(url.difference_update_query(["schema", "pgbouncer"]))
        self.schema = cast(str | None, url.query.get("schema"))
        self._is_pooled = url.query.get("pgbouncer", "false") != "false"
        self._settings = {"lock_timeout": f"{wait_seconds}s", "statement_timeout": "0", "jit": "off"}
        if self.schema:
            self._settings["search_path"] = psycopg.sql.Identifier(self.schema).as_string()

    def connect(self) -> WatchedConnection:
        return _connect(self._options)

    def begin(self, connection: Connection, *, write: bool, patient: bool) -> None:
        """Overrides what the role or the database sets for its other clients, in one round trip."""
        driver = cast(WatchedConnection, connection.connection.driver_connection)
        level = psycopg.IsolationLevel
        driver.isolation_level = level.READ_COMMITTED if write else level.REPEATABLE_READ
        driver.read_only, driver.patient = None if write else True, patient
        idle = "0" if patient else f"{IDLE_WRITE_SECONDS}s"
        settings = self._settings | {"idle_in_transaction_session_timeout": idle}
        if driver.info.server_version >= 170000:
            settings["transaction_timeout"] = "0"
        calls = "".join(f", set_config('{name}', %s, true)" for name in settings)
        opening = f"SELECT pg_backend_pid(), extract(epoch FROM pg_postmaster_start_time())::text{calls}"
        row = connection.exec_driver_sql(opening, tuple(settings.values())).one()
        driver.backend_pid, connection.info["server"] = row[:2]
        # A pooler greets its client with a process id of its own making.
        is_direct = not self._is_pooled and driver.backend_pid == driver.info.backend_pid
        driver.prepare_threshold = PREPARE_AFTER if is_direct else None

    def explain(self, cause: BaseException) -> CrowdRecError | None:
        line = str(cause).partition("\n")[0]
        if isinstance(cause, errors.DuplicateTable | errors.DuplicateObject):
            return ConflictError(f"{line} in the database, and is not CrowdRec's: {_OWN_SCHEMA}")
        if isinstance(cause, errors.InsufficientPrivilege | errors.InvalidSchemaName):
            return UnavailableError(f"the database role lacks rights ({line}): {_RIGHTS}")
        if isinstance(cause, errors.UntranslatableCharacter):
            return InvalidError("the database's encoding cannot hold this text: run `crowdrec doctor`")
        if isinstance(cause, psycopg.OperationalError | psycopg.InterfaceError | psycopg.InternalError):
            return UnavailableError(f"the database is unavailable: {line}")
        return None


def reconnect_if_read_only(context: ExceptionContext) -> None:
    """The URL may lead to the new primary by now, while pooled connections stay with the standby."""
    if isinstance(context.original_exception, errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
