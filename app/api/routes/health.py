"""Probes, metrics and the overview."""

from functools import partial
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from app.api.dependencies import READ, StateDep
from app.api.findings import Overview, judged
from app.api.metrics import PoolReport, exposition
from app.api.overview import readings
from app.api.routing import new_router
from app.api.state import AppState
from app.serving.health import Health, health

router = new_router("Health")


class Probe(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_alive() -> Probe:
    return Probe()


@router.get("/readyz", responses={503: {}})
async def check_ready(request: Request) -> Probe:
    """Ready once the snapshot is loaded and kernels are warm. Lists come from memory, so it stays so."""
    await request.app.state.crowdrec.loader.wait(seconds=0)
    return Probe()


def _health(state: AppState) -> tuple[Health, PoolReport]:
    report = state.pool_report() if state.pool_report else PoolReport(state.traffic)
    return health(state.updater, state.write_lock, report.views), report


@router.get("/v1/overview", dependencies=[READ])
async def get_overview(state: StateDep) -> Overview:
    """Whether the deployment is healthy, what is wrong if it is not, and all replicas' recent traffic."""

    def overview() -> Overview:
        return judged(readings(state.updater.deployment, state.reporter.identity, *_health(state)))

    return await state.run_health(overview)


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[READ])
async def get_metrics(state: StateDep) -> Response:
    """For Prometheus: this server's traffic, and the workers' state."""
    found, report = await state.run_health(partial(_health, state))
    return Response(exposition(found, report), media_type=CONTENT_TYPE_PLAIN_0_0_4)
