"""What is wrong with the deployment, in words: the one place that decides whether it is healthy."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

from app.api.overview import Readings, Totals
from app.api.replicas import Replica
from app.services.health import LOCKED, WorkerHealth

LATE_SLICES, STOPPED_SLICES = 5, 30
MANY_ERRORS, HIGH_ERROR_RATE = 10, 0.05  # in the last 30 seconds; either means that it is failing now
LOADING_SECONDS = 60
HIGH_FALLBACK_RATE, FEWEST_LISTS = 0.5, 20
OVERDUE_ERASURE_SECONDS = 900

Part = Literal["database", "errors", "replicas", "worker", "status", "snapshot", "redis", "fallback"]
Level = Literal["warning", "degraded"]
Found = Iterator[tuple[Part, Level, str]]


class Finding(BaseModel):
    part: Part
    level: Level
    message: str


class Overview(Readings):
    status: Literal["healthy", "warning", "degraded"] = Field(description="The level of the worst finding.")
    findings: list[Finding] = Field(description="What is wrong on any replica, the worst first.")


def _lateness(seconds: float, readings: Readings) -> Level | None:
    slices = seconds / max(readings.slice_seconds, 1)
    return "degraded" if slices > STOPPED_SLICES else "warning" if slices > LATE_SLICES else None


def _name(replica: Replica) -> str:
    return f"{replica.host} (process {replica.pid})"


def _where(some: list[Replica], readings: Readings) -> str:
    """Nothing, if it is everywhere."""
    is_all = len(some) == sum(replica.state == "serving" for replica in readings.replicas)
    return "" if is_all else f" on {' and '.join(map(_name, some))}"


def _database(readings: Readings) -> Found:
    if readings.database == "down":
        effect = (
            "Lists are still served from memory, with ageing totals. Writes are refused until it is back."
        )
        yield "database", "degraded", f"The database is down. {effect}"
    elif readings.database == "locked":
        yield "database", "degraded", f"The database is locked: {LOCKED}."


def _failed(totals: Totals, period: str) -> str:
    commonest = totals.failures[0]
    which = "" if totals.errors == 1 else ", all" if len(totals.failures) == 1 else ", most often"
    return (
        f"{totals.errors:,} of {totals.requests:,} requests failed in the last {period}"
        f"{which or ','} with {commonest.status} on {commonest.request}."
    )


def _traffic(readings: Readings) -> Found:
    """Any error counts, since thousands of good lists a second would hide that every pledge fails."""
    latest, recent = readings.last_30_seconds, readings.last_5_minutes
    if latest.errors >= MANY_ERRORS or latest.errors > HIGH_ERROR_RATE * latest.requests:
        yield "errors", "degraded", _failed(latest, "30 seconds")
    elif recent.errors:
        yield "errors", "warning", _failed(recent, "5 minutes")
    if recent.lists >= FEWEST_LISTS and (rate := recent.fallbacks / recent.lists) > HIGH_FALLBACK_RATE:
        cause = "Check that lists and pledges use the same backer ids."
        yield "fallback", "warning", f"{rate:.0%} of recent lists fell back to the trending list. {cause}"


def _replicas(readings: Readings) -> Found:
    for replica in readings.replicas:
        if replica.state == "silent":
            silence = f"{_name(replica)} has not reported for {replica.report_age_seconds:.0f} s"
            yield (
                "replicas",
                "warning",
                f"The replica on {silence}. It has died, or cannot reach the database.",
            )
        elif replica.state == "serving" and replica.processes_ready < replica.processes:
            ready = f"{replica.processes_ready} of {replica.processes} API processes"
            yield "replicas", "warning", f"Only {ready} answer on {_name(replica)}."


def _status(readings: Readings, worker: WorkerHealth, serving: list[Replica]) -> Found:
    age = worker.heartbeat_age_seconds
    late = "warning" if age is None else _lateness(age, readings)
    if not worker.running and (late or readings.clock == "manual"):
        effect = "so campaigns' totals are not updated and no refit starts"
        yield "worker", late or "warning", f"No worker is running, {effect}. Start one with crowdrec worker."
    elif late:
        yield "worker", late, f"The worker is running, but is {worker.writes_behind:,} writes behind."
    else:
        for replica in serving:
            if level := _lateness(lag := replica.status_lag_seconds or 0, readings):
                yield "status", level, f"Campaigns' totals are {lag:.0f} s old{_where([replica], readings)}."
    if worker.erasure_age_seconds > OVERDUE_ERASURE_SECONDS:
        wait = f"{worker.erasure_age_seconds / 60:.0f} minutes"
        yield "worker", "warning", f"An erased backer has waited {wait} to be taken out of the snapshots."


def _snapshot(readings: Readings, worker: WorkerHealth, serving: list[Replica]) -> Found:
    active = f"The {'pinned' if worker.pinned else 'active'} snapshot {worker.active_snapshot}"
    others = [replica for replica in serving if replica.snapshot != worker.active_snapshot]
    if worker.active_snapshot is None:
        yield "snapshot", "warning", "There is no snapshot yet, so lists use no trained model."
    elif faulty := [replica for replica in others if replica.snapshot_fault]:
        fault, instead = faulty[0].snapshot_fault, faulty[0].snapshot or "no snapshot"
        remedy = "A worker fits a new one."
        if len(faulty) < len(serving):
            remedy = "Run crowdrec doctor there."
        elif worker.pinned and fault == "damaged":
            remedy = "No refit replaces it until you unpin it or activate another."
        effect = f"is {fault}{_where(faulty, readings)}, and {instead} serves in its place"
        yield "snapshot", "warning", f"{active} {effect}. {remedy}"
    elif others and (worker.snapshot_age_seconds or 0) > LOADING_SECONDS:
        yield "snapshot", "warning", f"{active} is not loaded yet{_where(others, readings)}."
    if worker.last_refit_state not in (None, "succeeded"):
        ending = "failed" if worker.last_refit_state == "failed" else "was refused"
        yield "snapshot", "warning", f"The last refit {ending}: {worker.last_refit_detail}."


def _found(readings: Readings) -> Found:
    serving = [replica for replica in readings.replicas if replica.state == "serving"]
    yield from _database(readings)
    yield from _traffic(readings)
    if readings.worker:
        if readings.database == "up":  # or workers and replicas would be blamed for their silence
            yield from _replicas(readings)
            yield from _status(readings, readings.worker, serving)
        yield from _snapshot(readings, readings.worker, serving)
    if cut_off := [replica for replica in serving if replica.redis == "down"]:
        effect = "Lists and writes do not need it, but your own readers of its keys get nothing new."
        yield "redis", "warning", f"Redis is down{_where(cut_off, readings)}. {effect}"


def judged(readings: Readings) -> Overview:
    findings = [Finding(part=part, level=level, message=text) for part, level, text in _found(readings)]
    findings.sort(key=lambda finding: finding.level != "degraded")
    return Overview(**dict(readings), status=findings[0].level if findings else "healthy", findings=findings)
