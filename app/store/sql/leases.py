"""Leases: one row for each job that only one process may run at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from secrets import token_hex
from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, select, update

from app.domain.errors import ConflictError, UnavailableError
from app.domain.values import CLOCK_SKEW, Clock, Micros, micros_at
from app.store.sql import tables
from app.store.sql.database import Database, server_of, upsert

LeaseName = Literal["status", "refit"]
LEASE_SECONDS: dict[LeaseName, float] = {"status": 3.0, "refit": 12.0}

_lease = tables.leases.c


def _runs(now: Micros) -> ColumnElement[bool]:
    """A lease that ends far ahead was left by a process whose clock ran fast."""
    return _lease.expires_at.between(now + 1, now + CLOCK_SKEW)


class LeaseLostError(ConflictError):
    """Another process took over while this one stalled."""


class Lease:
    def __init__(self, database: Database, clock: Clock, name: LeaseName) -> None:
        self._database, self._clock, self._name = database, clock, name
        self._holder, self._server = token_hex(8), ""
        self._ours = (_lease.name == name) & (_lease.holder == self._holder)

    def _expiry(self) -> Micros:
        return micros_at(self._clock() + LEASE_SECONDS[self._name])

    def acquire(self) -> bool:
        with self._database.reading() as connection:
            if is_held(connection, self._name, micros_at(self._clock())):
                return False
        with self._database.writing() as connection:
            self._server = server_of(connection)
            values = {"holder": self._holder, "expires_at": self._expiry()}
            expired = ~_runs(micros_at(self._clock()))
            claim = upsert(connection, tables.leases).values(name=self._name, **values)
            claim = claim.on_conflict_do_update(index_elements=["name"], set_=values, where=expired)
            return connection.execute(claim.returning(_lease.name)).first() is not None

    def confirm(self, connection: Connection) -> None:
        """Call in the transaction that publishes: it renews the lease and locks it until the commit."""
        if server_of(connection) != self._server:  # what the holder read there may have been lost
            raise LeaseLostError(f"the database server changed during the {self._name} job")
        renewal = update(tables.leases).where(self._ours).values(expires_at=self._expiry())
        if not connection.execute(renewal).rowcount:
            raise LeaseLostError(f"another process has taken over the {self._name} job")

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renew an acquired lease in the background, and give it up at the end."""
        done = threading.Event()

        def renew() -> None:
            with suppress(LeaseLostError):
                while not done.wait(LEASE_SECONDS[self._name] / 3):
                    with suppress(UnavailableError), self._database.writing() as connection:
                        self.confirm(connection)

        threading.Thread(target=renew, name=f"{self._name} lease", daemon=True).start()
        try:
            yield
        finally:
            done.set()
            with suppress(UnavailableError), self._database.writing() as connection:
                connection.execute(delete(tables.leases).where(self._ours))


def is_held(connection: Connection, name: LeaseName, now: Micros) -> bool:
    return connection.scalar(select(_lease.name).where(_lease.name == name, _runs(now))) is not None
