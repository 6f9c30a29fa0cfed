"""The status job: a slice at every tick, stored in SQL and then pushed to Redis."""

import time
from typing import NoReturn

from app.services.deployment import Deployment
from app.services.status import make_slice, push_slice
from app.store.redis import RedisStore
from app.store.sql import slices
from app.store.sql.head import read_head
from app.telemetry import Outage, log

STANDBY_SECONDS = 0.25
PRUNE_SECONDS = 3600.0


class StatusJob:
    def __init__(self, deployment: Deployment, redis_store: RedisStore | None) -> None:
        self._deployment, self._redis_store = deployment, redis_store
        self.lease = deployment.lease("status")
        self._redis_outage = Outage("redis")
        self._pruned_at = -PRUNE_SECONDS
        self._log_emptied_for = 0  # the scrub after which SQLite's log was last emptied

    def tick(self) -> None:
        deployment = self._deployment
        latest = make_slice(deployment, self.lease)
        push_slice(deployment, self._redis_store, latest, self._redis_outage)
        self._empty_log()
        if deployment.clock() - self._pruned_at >= PRUNE_SECONDS:
            with deployment.database.writing() as connection:
                slices.drop_old_histories(connection, deployment.now())
            self._pruned_at = deployment.clock()

    def _empty_log(self) -> None:
        """A scrub cannot do it while a long reader, such as a dump, uses the log."""
        database = self._deployment.database
        if database.is_sqlite:
            scrubbed = self._deployment.read(read_head).scrub_revision
            if scrubbed != self._log_emptied_for and database.truncate_log():
                self._log_emptied_for = scrubbed

    def run(self) -> NoReturn:
        """Tick while this process holds the lease, and stand by while another does."""
        outage = Outage("status job")
        while True:
            with outage.watching():
                if self.lease.acquire():
                    with self.lease.kept():
                        self._tick_on(outage)
            time.sleep(STANDBY_SECONDS)

    def _tick_on(self, outage: Outage) -> NoReturn:
        log.info("making slices")
        if self._redis_store:
            self._redis_store.is_suspect = True  # a new lease may follow a failover, which ends the old one
        while True:
            due = time.monotonic() + self._deployment.settings.slice_seconds
            self.tick()
            outage.end()
            time.sleep(max(due - time.monotonic(), 0.0))
