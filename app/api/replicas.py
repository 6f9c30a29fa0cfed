"""Each API process leaves a report in SQL, so that any replica can tell how all of them are doing."""

import os
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from secrets import token_hex
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from app.api.traffic import STEP_SECONDS, Step, Traffic
from app.domain.values import micros_at
from app.services.deployment import Deployment
from app.services.health import age_of
from app.serving.health import Serving, ViewHealth, serving_of
from app.serving.updater import ViewUpdater
from app.store.sql import process_reports
from app.store.sql.process_reports import ReportRow
from app.telemetry import Outage

CHECK_SECONDS = 0.5  # for news that should not wait for the end of a step
SILENT_SECONDS = 4 * STEP_SECONDS
LAST_REPORT_SECONDS = 2.0  # that a stop waits for the database


class Identity(NamedTuple):
    """Of a replica, which is all the processes behind one port."""

    id: str
    host: str
    pid: int


class Replica(Serving):
    id: str = Field(description="A new one at each start.")
    host: str
    pid: int = Field(description="Under `--workers`, the parent's.")
    state: Literal["serving", "silent", "stopped"] = Field(
        description=f"`silent`: it has made no report for {SILENT_SECONDS} s, and did not say that it stops."
    )
    report_age_seconds: float = Field(description="The other fields are as of then.")
    processes: int
    processes_ready: int
    requests: int = Field(description="In the last five minutes.")
    errors: int = Field(description="Those of them that got a status of 500 or above.")


class Report(BaseModel):
    identity: Identity
    processes: int
    now: int  # by the deployment's clock, which may be manual
    view: ViewHealth
    steps: list[Step]
    is_last: bool


class Reporter:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self.number, self.processes = 0, 1  # under --workers: this process, of how many

    @cached_property
    def identity(self) -> Identity:
        """Made at first use, which is after any fork."""
        return Identity(token_hex(4), socket.gethostname(), os.getpid())

    def send(self, updater: ViewUpdater, *, is_last: bool = False) -> None:
        view, now = ViewHealth.of(updater), time.time()
        report = Report(
            identity=self.identity,
            processes=self.processes,
            now=updater.deployment.now(),
            view=view,
            steps=self._traffic.steps(now),
            is_last=is_last,
        )
        has_fault = bool(view.snapshot_fault) and not is_last
        row = ReportRow(self.identity.id, self.number, micros_at(now), has_fault, report.model_dump_json())
        with updater.deployment.database.writing_last() as connection:
            process_reports.save_report(connection, row)

    @contextmanager
    def reporting(self, updater: ViewUpdater) -> Iterator[None]:
        done = threading.Event()
        thread = threading.Thread(target=self._keep_reporting, args=(updater, done), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join(LAST_REPORT_SECONDS)

    def _news(self, updater: ViewUpdater) -> tuple[object, ...]:
        """It changes as a step of the traffic ends, with each error, and when a trouble starts or ends."""
        view = ViewHealth.of(updater)
        is_late = (age_of(updater.deployment.now(), view.status_as_of) or 0) > STEP_SECONDS
        return time.time() // STEP_SECONDS, self._traffic.errors, view._replace(status_as_of=None), is_late

    def _keep_reporting(self, updater: ViewUpdater, done: threading.Event) -> None:
        outage, reported = Outage("health report"), None
        with outage.watching(), updater.deployment.database.writing_last() as connection:
            process_reports.drop_old_reports(connection)
        while not done.is_set():
            if (news := self._news(updater)) != reported:
                with outage.watching():
                    self.send(updater)
                    reported = news
            done.wait(CHECK_SECONDS - time.time() % CHECK_SECONDS)
        with outage.watching():
            self.send(updater, is_last=True)


def replica_of(identity: Identity, serving: Serving, steps: Sequence[Step], **more: object) -> Replica:
    counts = {"requests": sum(step.requests for step in steps), "errors": sum(step.errors for step in steps)}
    return Replica.model_validate(identity._asdict() | dict(serving) | counts | more)


def other_replicas(
    deployment: Deployment, own_id: str, active_snapshot: str | None, now: float
) -> tuple[list[Replica], list[Step]]:
    """Those that have reported in the last five minutes, and their traffic."""
    by_replica: defaultdict[str, list[tuple[float, Report]]] = defaultdict(list)
    for row in deployment.read(process_reports.reports_of_others, own_id):
        with suppress(ValidationError):  # another version's, during an upgrade
            age = age_of(micros_at(now), row.reported_at) or 0.0
            by_replica[row.replica_id].append((age, Report.model_validate_json(row.report)))
    replicas, all_steps = [], []
    for reports in by_replica.values():
        live = [(age, report) for age, report in reports if age < SILENT_SECONDS and not report.is_last]
        age, latest = min(live or reports, key=lambda pair: pair[0])
        views = [(report.now, report.view) for _, report in live] or [(latest.now, latest.view)]
        steps = [step for _, report in reports for step in report.steps if step.is_recent(now)]
        replica = replica_of(
            latest.identity,
            serving_of(views, active_snapshot),
            steps,
            state="serving" if live else "stopped" if latest.is_last else "silent",
            report_age_seconds=age,
            processes=latest.processes,
            processes_ready=len(live),
        )
        replicas.append(replica)
        all_steps += steps
    return sorted(replicas, key=lambda replica: (replica.host, replica.pid)), all_steps
