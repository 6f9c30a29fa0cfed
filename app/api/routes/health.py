"""Probes, metrics and the overview."""

import time
from typing import Literal

from anyio import to_thread
from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from app.api.dependencies import READ, StateDep
from app.api.metrics import exposition
from app.api.routing import new_router
from app.api.state import AppState
from app.api.traffic import STEP_SECONDS, TrafficStep
from app.serving.health import Health, health

router = new_router("Health")


class Probe(BaseModel):
    status: Literal["ok"] = "ok"


class Overview(Health):
    step_seconds: int = STEP_SECONDS
    traffic: list[TrafficStep] = Field(description="This process's last five minutes, oldest first.")


@router.get("/healthz")
async def check_alive() -> Probe:
    return Probe()


@router.get("/readyz", responses={503: {}})
async def check_ready(request: Request) -> Probe:
    """Ready once the snapshot is loaded and kernels are warm. Lists come from memory, so it stays so."""
    await request.app.state.crowdrec.loader.wait(seconds=0)
    return Probe()


async def _health(state: AppState) -> Health:
    # Not behind the writes that wait for SQL: it is most needed when they are stuck.
    return await to_thread.run_sync(health, state.updater, limiter=state.health_threads)


@router.get("/v1/overview", dependencies=[READ])
async def get_overview(state: StateDep) -> Overview:
    """Health and recent traffic, for the dashboard."""
    return Overview(**dict(await _health(state)), traffic=state.traffic.recent(time.time()))


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[READ])
async def get_metrics(state: StateDep) -> Response:
    """For Prometheus: this process's traffic, and the workers' state."""
    return Response(exposition(await _health(state), state.traffic), media_type=CONTENT_TYPE_PLAIN_0_0_4)
