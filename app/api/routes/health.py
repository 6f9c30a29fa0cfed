"""Probes, metrics and the overview."""

import time
from typing import Literal

from anyio import to_thread
from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from app.api.dependencies import READ, StateDep
from app.api.metrics import PoolReport, exposition
from app.api.routing import new_router
from app.api.state import AppState
from app.api.traffic import STEP_SECONDS, TrafficStep
from app.serving.health import Health, health

router = new_router("Health")


class Probe(BaseModel):
    status: Literal["ok"] = "ok"


class Overview(Health):
    step_seconds: int = STEP_SECONDS
    traffic: list[TrafficStep] = Field(description="This server's last five minutes, oldest first.")
    processes: int = Field(description="How many API processes this server runs.")
    processes_ready: int = Field(description="How many of them take connections.")


@router.get("/healthz")
async def check_alive() -> Probe:
    return Probe()


@router.get("/readyz", responses={503: {}})
async def check_ready(request: Request) -> Probe:
    """Ready once the snapshot is loaded and kernels are warm. Lists come from memory, so it stays so."""
    await request.app.state.crowdrec.loader.wait(seconds=0)
    return Probe()


async def _health(state: AppState) -> tuple[Health, PoolReport]:
    def gather() -> tuple[Health, PoolReport]:
        report = state.pool_report() if state.pool_report else PoolReport(state.traffic)
        return health(state.updater, report.views), report

    # Not behind the writes that wait for SQL: it is most needed when they are stuck.
    return await to_thread.run_sync(gather, limiter=state.health_threads)


@router.get("/v1/overview", dependencies=[READ])
async def get_overview(state: StateDep) -> Overview:
    """Health and recent traffic, for the dashboard."""
    found, report = await _health(state)
    traffic = report.traffic.recent(time.time())
    return Overview(**dict(found), traffic=traffic, processes=report.processes, processes_ready=report.ready)


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[READ])
async def get_metrics(state: StateDep) -> Response:
    """For Prometheus: this server's traffic, and the workers' state."""
    return Response(exposition(*await _health(state)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
