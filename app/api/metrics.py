"""Health and traffic in Prometheus's text format."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from types import SimpleNamespace
from typing import NamedTuple

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    Sample,
)

from app.api.traffic import BOUNDS, Traffic
from app.serving.health import Health, ViewHealth

CPU = "process_cpu_seconds_total"

Usage = dict[str, float]
"""Prometheus's usual metrics of a process, by name. Only Linux has them."""


class PoolReport(NamedTuple):
    """Of all the processes of one server."""

    traffic: Traffic
    views: Sequence[ViewHealth] = ()  # of those that are ready
    usages: Sequence[Usage] = ()  # by process number; none where there is only this one
    processes: int = 1
    ready: int = 1
    restarts: int = 0


def usage() -> Usage:
    return {
        family.samples[0].name: family.samples[0].value
        for family in ProcessCollector(registry=None).collect()
    }


def _usage_metrics(usages: Sequence[Usage]) -> Iterator[Metric]:
    for family in ProcessCollector(registry=None).collect():
        if usages:
            name = family.samples[0].name
            family.samples = [
                Sample(name, {"process": str(number)}, one[name])
                for number, one in enumerate(usages)
                if name in one
            ]
        yield family


def _gauges(health: Health) -> Iterator[tuple[str, str, float | None]]:
    yield "status_lag_seconds", "Age of the status that this server serves.", health.status_lag_seconds
    yield "open_projects", "Open campaigns.", health.open_projects
    yield "database_up", "Whether SQL answers.", health.database != "down"
    yield "database_locked", "Whether one transaction keeps all writes waiting.", health.database == "locked"
    yield "redis_up", "Whether Redis answers.", None if health.redis == "unset" else health.redis == "up"
    if not (worker := health.worker):
        return
    current = health.snapshot == worker.active_snapshot
    failed = worker.last_refit_state not in (None, "succeeded")
    yield "snapshot_current", "Whether this server serves the active snapshot.", current
    yield "snapshot_age_seconds", "Age of the active snapshot.", worker.snapshot_age_seconds
    yield "snapshot_pinned", "Whether the active snapshot is pinned.", worker.pinned
    yield "pledges_since_snapshot", "Pledge writes that the snapshot lacks.", worker.pledges_since_snapshot
    yield "worker_heartbeat_age_seconds", "Time since a worker made a slice.", worker.heartbeat_age_seconds
    yield "worker_slice_version", "The number of the last slice.", worker.slice_version
    yield "worker_writes_behind", "Write transactions that no slice reflects yet.", worker.writes_behind
    yield "worker_refitting", "Whether a refit or an erasure is running.", worker.refitting
    yield "worker_refit_failed", "Whether the last refit failed or was refused.", failed
    yield "worker_refit_seconds", "How long the newest snapshot took to fit.", worker.last_refit_seconds
    yield "erasure_age_seconds", "Age of the oldest erasure that snapshots hold.", worker.erasure_age_seconds


def _metrics(health: Health, report: PoolReport) -> Iterator[Metric]:
    labels = ["method", "route", "status"]
    requests = HistogramMetricFamily("crowdrec_request_seconds", "Time to answer.", labels=labels)
    for (method, route, status), durations in report.traffic.requests.items():
        buckets = list(zip([*map(str, BOUNDS), "+Inf"], accumulate(durations.counts), strict=True))
        requests.add_metric([method, route, str(status)], buckets, durations.seconds)
    lists = CounterMetricFamily("crowdrec_lists", "Lists served.", labels=["model", "fallback"])
    for (model, fallback), count in report.traffic.lists.items():
        lists.add_metric([model, str(fallback).lower()], count)
    yield from (requests, lists)
    for name, about, value in _gauges(health):
        if value is not None:
            yield GaugeMetricFamily(f"crowdrec_{name}", about, float(value))
    yield GaugeMetricFamily("crowdrec_processes", "API processes that --workers asks for.", report.processes)
    yield GaugeMetricFamily("crowdrec_processes_ready", "Those that take connections.", report.ready)
    yield CounterMetricFamily("crowdrec_process_restarts", "API processes replaced.", report.restarts)
    yield from _usage_metrics(report.usages)


def exposition(health: Health, report: PoolReport) -> bytes:
    return generate_latest(SimpleNamespace(collect=lambda: _metrics(health, report)))
