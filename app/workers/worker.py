"""The worker: the status job in this process, and each refit in a child."""

import threading
import time

from app.services.children import GRACE_SECONDS, Child, run_as_child
from app.services.deployment import Deployment
from app.services.interactions import drop_expired
from app.services.redis_checks import refuse_redis_cluster
from app.services.scheduling import due_task
from app.telemetry import Outage, log
from app.workers.status import StatusJob

POLL_SECONDS = 0.5
MANUAL_POLL_SECONDS = 0.05  # a test or a replay waits for each refit
INSPECT_SECONDS = 15.0
START_SECONDS = 60.0  # that a child may take to get the lease
AFTER_FAILURE_SECONDS = 5.0


class Scheduler:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._since = deployment, deployment.now()
        self._child: Child | None = None
        self._leased_at = self._failed_at = self._inspected_at = -float("inf")

    def run(self, stop: threading.Event) -> None:
        outage = Outage("refit scheduler")
        while not stop.wait(MANUAL_POLL_SECONDS if self._deployment.manual_clock else POLL_SECONDS):
            with outage.watching():
                self._poll()
        if self._child:
            self._child.stop(GRACE_SECONDS / 2)

    def _poll(self) -> None:
        deployment, now = self._deployment, time.monotonic()
        if busy := deployment.read(deployment.is_leased, "refit"):
            self._leased_at = now
        if self._child:
            if (code := self._child.exit_code()) is None and now - self._leased_at < START_SECONDS:
                return
            self._child.stop()  # it has ended, or is so stalled that it lost its lease
            self._child = None
            if code != 0:
                log.error("the refit process failed", exit_code=code)
                self._failed_at = now
        if busy or now - self._failed_at < AFTER_FAILURE_SECONDS:
            return
        if inspect := now - self._inspected_at >= INSPECT_SECONDS:
            self._inspected_at = now
        if due_task(deployment, self._since, inspect_files=inspect):
            self._child, self._leased_at = Child("app.workers.refit", str(self._since)), now


def expire_interactions(deployment: Deployment, stop: threading.Event) -> None:
    outage = Outage("expiring interactions")
    while not stop.wait(POLL_SECONDS if deployment.manual_clock else INSPECT_SECONDS):
        with outage.watching():
            drop_expired(deployment, stop)


def worker(deployment: Deployment) -> None:
    """Until the main thread is interrupted."""
    refuse_redis_cluster(deployment)
    status, stop = StatusJob(deployment, deployment.redis_store()), threading.Event()
    scheduler = threading.Thread(target=Scheduler(deployment).run, args=[stop], daemon=True)
    scheduler.start()
    threading.Thread(target=expire_interactions, args=[deployment, stop], daemon=True).start()
    try:
        status.run()
    finally:
        stop.set()
        scheduler.join(GRACE_SECONDS)


if __name__ == "__main__":
    run_as_child(worker)
