"""What every request passes: its id, counting and logging outside a user's middleware, the key inside it."""

import re
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from urllib.parse import unquote

from starlette._utils import get_route_path
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.dependencies import STATE, authenticate
from app.api.problems import problem_of
from app.api.state import AppState
from app.domain.errors import CrowdRecError
from app.telemetry import log

GUARDED = ("/v1", "/metrics")
PROBES = ("/healthz", "/readyz")  # not counted: a start would show as a burst of errors
SLOW_SECONDS = 1.0

_is_safe_id = re.compile(rb"[\w.:-]{1,64}").fullmatch


@dataclass
class KeyMiddleware:
    """Guards by path, so that a route that someone adds under /v1 is never open."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] != "lifespan" and get_route_path(scope).startswith(GUARDED):
            try:
                await authenticate(scope)
            except (HTTPException, CrowdRecError) as error:
                answer = problem_of(error, scope["request_id"])
        await answer(scope, receive, send)


@dataclass
class RequestMiddleware:
    app: ASGIApp
    state: AppState

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        started, status, request_id = time.perf_counter(), 0, ""
        for name, value in scope["headers"]:
            if name == b"x-request-id" and _is_safe_id(value):
                request_id = value.decode()
        scope["request_id"] = request_id = request_id or self.state.new_id()
        scope[STATE] = self.state
        if b"%2f" in (scope.get("raw_path") or b"").lower():  # an escaped slash stays inside its segment
            segments = scope["raw_path"].decode("latin-1").split("/")
            scope["path"] = "/".join(unquote(segment).replace("/", "%2F") for segment in segments)

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", request_id.encode())]
            return send(message)

        try:
            return await self.app(scope, receive, send_with_id)
        finally:
            if status:
                self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """By route template: a path holds ids, which are personal and without number."""
        # An included route's own path lacks the prefix that it was included under.
        route = scope.get("fastapi", {}).get("effective_route_context") or scope.get("route")
        method, template = "", "other"
        if status != 405 and route and hasattr(route, "path_format"):
            method, template = scope["method"], route.path_format
        if template in PROBES:
            return
        self.state.traffic.count_request(method, template, status, seconds, time.time())
        if status >= 400 or seconds >= SLOW_SECONDS or self.state.settings.log_level == "debug":
            facts = {"method": method, "route": template, "status": status, "ms": round(seconds * 1e3, 2)}
            log.info("request", request_id=scope["request_id"], **facts)
