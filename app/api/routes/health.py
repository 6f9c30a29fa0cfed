"""Probes, metrics and the overview."""

import time
from functools import partial
from typing import Literal

from anyio import to_thread
from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from app.api.metrics import exposition
from app.api.routing import READ, Call, new_router
from app.api.traffic import STEP_SECONDS
from app.domain.errors import UnavailableError
from app.serving.health import Health, health

router = new_router("Health")


class Probe(BaseModel):
    status: Literal["ok"] = "ok"


class TrafficStep(BaseModel):
    start: int = Field(description="Epoch seconds.")
    requests: int
    errors: int = Field(description="Answers of 500 and above.")
    lists: int
    fallbacks: int = Field(description="Lists that the fallback made in full.")
    p50: float | None = Field(description="Seconds.")
    p99: float | None


class Overview(Health):
    step_seconds: int = STEP_SECONDS
    traffic: list[TrafficStep] = Field(description="This process's last five minutes, oldest first.")


@router.get("/healthz")
async def check_alive(call: Call) -> Probe:
    return Probe()


@router.get("/readyz", responses={503: {}})
async def check_ready(call: Call) -> Probe:
    """Ready once the snapshot is loaded and kernels are warm. Lists come from memory, so it stays so."""
    if call.app_state.updater is None:
        raise UnavailableError("the server is still starting")
    return Probe()


async def _health(call: Call) -> Health:
    # Not behind the writes that wait for SQL: it is most needed when they are stuck.
    return await to_thread.run_sync(partial(health, call.updater), limiter=call.app_state.health_threads)


@router.get("/v1/overview", openapi_extra=READ)
async def get_overview(call: Call) -> Overview:
    """What the dashboard shows at a glance."""
    steps = [TrafficStep(**moment._asdict()) for moment in call.app_state.traffic.recent(time.time())]
    return Overview(**dict(await _health(call)), traffic=steps)


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=READ)
async def get_metrics(call: Call) -> Response:
    """For Prometheus: this process's traffic, and the workers' state."""
    return Response(
        exposition(await _health(call), call.app_state.traffic), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )
