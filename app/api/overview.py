"""The health and recent traffic of the whole deployment."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from app.api.metrics import PoolReport
from app.api.replicas import Identity, Replica, other_replicas, replica_of
from app.api.traffic import STEP_SECONDS, Step, TrafficStep, summaries
from app.domain.errors import UnavailableError
from app.services.deployment import Deployment
from app.serving.health import Health

LATEST_SECONDS = 30


class Failure(BaseModel):
    request: str = Field(description="The method and the route's template.")
    status: int
    count: int


class Totals(BaseModel):
    """Of all replicas, up to this moment."""

    requests: int
    errors: int = Field(description="Answers of 500 and above.")
    lists: int
    fallbacks: int
    failures: list[Failure] = Field(description="The errors by route and status, the commonest first.")


class Readings(Health):
    step_seconds: int = STEP_SECONDS
    traffic: list[TrafficStep] = Field(description="All replicas' last five minutes, oldest first.")
    last_5_minutes: Totals
    last_30_seconds: Totals
    processes: int = Field(description="How many API processes this server runs.")
    processes_ready: int = Field(description="How many of them take connections.")
    replicas: list[Replica] = Field(
        description="This server first, then any other of the last five minutes. "
        "While the database is down, the others and their traffic are unknown."
    )


def _totals(steps: Sequence[Step]) -> Totals:
    failed = sum((Counter(step.failures) for step in steps), Counter[str]())
    failures = [
        Failure(request=request, status=int(status), count=count)
        for key, count in failed.most_common()
        for status, request in [key.split(" ", 1)]
    ]
    names = "requests", "errors", "lists", "fallbacks"
    return Totals(failures=failures, **{name: sum(getattr(step, name) for step in steps) for name in names})


def readings(deployment: Deployment, identity: Identity, health: Health, report: PoolReport) -> Readings:
    steps, processes = report.traffic.steps(now := time.time()), report.processes
    own = {"processes": processes, "processes_ready": report.ready}
    replicas = [replica_of(identity, health, steps, state="serving", report_age_seconds=0, **own)]
    if health.worker:
        with suppress(UnavailableError):
            others, theirs = other_replicas(deployment, identity.id, health.worker.active_snapshot, now)
            replicas, steps = replicas + others, steps + theirs
    return Readings(
        **dict(health) | own,
        traffic=summaries(steps, now),
        last_5_minutes=_totals(steps),
        last_30_seconds=_totals([step for step in steps if step.is_recent(now, LATEST_SECONDS)]),
        replicas=replicas,
    )
