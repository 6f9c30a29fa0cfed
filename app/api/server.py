"""The FastAPI application, and the process that serves it."""

import gc
import socket
import sys
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi_offline import FastAPIOffline

from app.api import openapi
from app.api.gateway import Gateway
from app.api.problems import EXPECTED, answer_failure
from app.api.protocol import KEEP_ALIVE_SECONDS, BoundedProtocol
from app.api.routes import ROUTERS
from app.services.access import Keyring
from app.services.deployment import Deployment
from app.serving.updater import ViewUpdater
from app.serving.warmup import warm
from app.telemetry import Outage

SHUTDOWN_SECONDS = 5
SWITCH_SECONDS = 0.0005  # how long the event loop waits for a thread that is making a large list


def create_app(log_every_request: bool = False) -> Gateway:
    """It answers under /v1 once its station is given a `live`."""
    app = FastAPIOffline(
        title="CrowdRec",
        version=version("crowdrec"),
        description=openapi.DESCRIPTION,
        routes=[route for router in ROUTERS for route in router.routes],
        exception_handlers=dict.fromkeys((*EXPECTED, Exception), answer_failure),
        redirect_slashes=False,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    draft = app.openapi

    def document() -> dict[str, Any]:
        if app.openapi_schema is None:
            openapi.complete(draft())
        return draft()

    app.openapi = document  # type: ignore[method-assign]
    return Gateway(app, log_every_request)


def configured(gateway: Gateway) -> uvicorn.Config:
    return uvicorn.Config(
        gateway,
        http=BoundedProtocol,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


def run_api(
    deployment: Deployment,
    admin_key: str,
    listener: socket.socket,
    prepare: Callable[[ViewUpdater], None],
    on_ready: Callable[[], None],
) -> None:
    """Serve until a signal. /healthz answers while the first view is still loading."""
    gateway = create_app(deployment.settings.log_level == "debug")

    def load() -> None:
        outage = Outage("start")
        while gateway.state.updater is None:
            with outage.watching():
                updater = ViewUpdater(deployment, Keyring(admin_key, deployment.clock), warm)
                updater.start()
                prepare(updater)
                gc.freeze()  # or each full collection would walk all of numba, with requests waiting
                gateway.state.updater = updater
            time.sleep(outage.ongoing)
        on_ready()

    sys.setswitchinterval(SWITCH_SECONDS)
    threading.Thread(target=load, daemon=True).start()
    try:
        uvicorn.Server(configured(gateway)).run([listener])
    finally:
        if gateway.state.updater:
            gateway.state.updater.stop()
