"""The FastAPI application."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import structlog
from fastapi import APIRouter, FastAPI
from fastapi.routing import iter_route_contexts
from starlette.middleware import Middleware
from starlette.types import Receive, Scope, Send

from app.api import openapi
from app.api.middleware import KeyMiddleware, RequestMiddleware
from app.api.problems import EXPECTED, answer_failure
from app.api.routes import ROUTERS
from app.api.state import AppState
from app.settings import Settings, load_settings
from app.telemetry import configure_logging


class App(FastAPI):
    def __init__(self, state: AppState, **options: Any) -> None:
        super().__init__(**options)
        self.state.crowdrec = state
        # Outside the middleware stack, because tracing matches routes before any middleware runs.
        self._handle = RequestMiddleware(super().__call__, state)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handle(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        cached, document = self.openapi_schema, super().openapi()
        return document if document is cached else openapi.complete(document)


def create_app(settings: Settings | None = None, *, root_path: str = "", **options: Any) -> FastAPI:
    """The API with no worker. Settings default to the CROWDREC_* variables, and `options` are FastAPI's."""
    state = AppState(settings or load_settings())
    if not (logging.getLogger().handlers or structlog.is_configured()):
        configure_logging(state.settings.log_level)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        list(iter_route_contexts(app.routes))  # builds included routes, so that a bad one stops the start
        await asyncio.to_thread(state.loader.start)
        try:
            yield
        finally:
            await asyncio.to_thread(state.loader.stop)

    defaults = {
        "title": "CrowdRec",
        "version": version("crowdrec"),
        "description": openapi.DESCRIPTION,
        "openapi_tags": [{"name": "Records"}],  # first on the page: other examples use what these store
        "redirect_slashes": False,
        "docs_url": None,  # FastAPI's pages need a CDN, and to be told a proxy's prefix
        "redoc_url": None,
    }
    handlers = dict.fromkeys((*EXPECTED, Exception), answer_failure) | options.pop("exception_handlers", {})
    middleware = [*options.pop("middleware", ()), Middleware(KeyMiddleware)]  # CORS comes before the key
    app = App(state, exception_handlers=handlers, middleware=middleware, **defaults | options)
    app.root_path = root_path.rstrip("/")
    for router in (*ROUTERS, APIRouter(lifespan=lifespan)):  # a router's lifespan joins the user's own
        app.include_router(router)
    return app
