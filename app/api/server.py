"""The process that serves the app."""

import asyncio
import gc
import math
import socket
import sys
import threading
from collections.abc import Callable
from functools import partial

import uvicorn
from fastapi import FastAPI

from app.api.app import create_app
from app.api.protocol import KEEP_ALIVE_SECONDS, BoundedProtocol
from app.domain.values import Micros
from app.services.deployment import Deployment
from app.serving.updater import ViewUpdater
from app.settings import Settings

FIRST_SLICE_SECONDS = 60.0
SHUTDOWN_SECONDS = 5
SWITCH_SECONDS = 0.0005  # how long the event loop waits for a thread that is making a large list


def configured(app: FastAPI) -> uvicorn.Config:
    """With no lifespan: the caller has opened the deployment, and starts the loader."""
    return uvicorn.Config(
        app,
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


def tuned_app(settings: Settings, root_path: str) -> FastAPI:
    """For a process that does nothing but serve it."""
    app = create_app(settings, root_path=root_path)
    sys.setswitchinterval(SWITCH_SECONDS)
    return app


def settle(updater: ViewUpdater, status_since: Micros | None) -> None:
    """Between loading the first view and serving it. It may wait for a slice of that time."""
    if status_since is not None:
        updater.wait_for_status(status_since, FIRST_SLICE_SECONDS)
    gc.freeze()  # or each full collection would walk all of numba, with requests waiting


def run_api(
    deployment: Deployment, listener: socket.socket, root_path: str, on_ready: Callable[[], None], wait: bool
) -> None:
    """Serve until a signal. /healthz answers while the first view loads, and may `wait` for a fresh slice."""

    def announce() -> None:
        asyncio.run(loader.wait(math.inf))
        on_ready()

    app = tuned_app(deployment.settings, root_path)
    loader = app.state.crowdrec.loader
    loader.start(deployment, partial(settle, status_since=deployment.now() if wait else None))
    threading.Thread(target=announce, daemon=True).start()
    try:
        uvicorn.Server(configured(app)).run([listener])
    finally:
        loader.stop()
