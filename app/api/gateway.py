"""What every request passes first: its id, the key check, the wait for a view, counting and logging."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import EXPECTED, problem_of
from app.api.routing import GUARDED, Call, Route
from app.api.state import AppState
from app.domain.errors import UnavailableError
from app.services.access import NO_ACCESS
from app.serving.updater import ViewUpdater
from app.telemetry import log

PROBES = ("/healthz", "/readyz")  # not counted: a start would show as a burst of errors
START_SECONDS = 120.0  # that a request waits for the first view
SLOW_SECONDS = 1.0

_SAFE_ID = re.compile(rb"[\w.:-]{1,64}").fullmatch


class Gateway:
    """Calls guarded routes itself: FastAPI's middleware costs a third of a list, and they need none of it."""

    def __init__(self, app: FastAPI, log_every_request: bool = False) -> None:
        self.app, self._log_every_request = app, log_every_request
        self.state = AppState()
        self._routes: defaultdict[str, list[Route]] = defaultdict(list)
        for route in app.routes:
            if isinstance(route, Route):
                for method in route.methods or ():
                    self._routes[method].append(route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, authorization, request_id = time.perf_counter(), 0, b"", ""
        for name, value in scope["headers"]:
            if name == b"authorization":
                authorization = value
            elif name == b"x-request-id" and _SAFE_ID(value):
                request_id = value.decode()
        scope["request_id"] = request_id = request_id or self.state.new_id()
        scope["app_state"] = self.state
        # Routes match the path as it was sent, so that an escaped slash stays inside its id.
        scope["path"] = path = scope["raw_path"].decode("latin-1")

        def send_marked(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            return send(message)

        try:
            answer = (
                await self._answer(scope, receive, authorization) if path.startswith(GUARDED) else self.app
            )
            await answer(scope, receive, send_marked)
        except ClientDisconnect:
            return
        except Exception as error:
            if not isinstance(error, EXPECTED):
                log.exception("request failed", request_id=request_id)
            if not status:
                await problem_of(error, request_id)(scope, receive, send_marked)
        if path not in PROBES:
            self._record(scope, status, time.perf_counter() - started)

    async def _answer(self, scope: Scope, receive: Receive, authorization: bytes) -> ASGIApp:
        updater = self.state.updater or await self._first_view()
        scheme, _, secret = authorization.partition(b" ")
        scope["strength"] = (
            updater.keyring.strength(secret.strip()) if scheme.lower() == b"bearer" else NO_ACCESS
        )
        if scope["strength"] == NO_ACCESS:
            raise HTTPException(401, "send a valid key as `Authorization: Bearer KEY`")
        for route in self._routes.get(scope["method"], ()):
            if found := route.path_regex.match(scope["path"]):
                scope["route"], scope["path_params"] = route, found.groupdict()
                return await route.answer(Call(scope, receive))
        return self.app

    async def _first_view(self) -> ViewUpdater:
        give_up = time.monotonic() + START_SECONDS
        while self.state.updater is None:
            if time.monotonic() > give_up:
                raise UnavailableError("the server is still starting")
            await asyncio.sleep(0.05)
        return self.state.updater

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """By route template: a path holds ids, which are personal and without number."""
        route = scope.get("route")
        served = route is not None and status != 405
        method, template = (
            (scope["method"], getattr(route, "path_format", "other")) if served else ("", "other")
        )
        self.state.traffic.count_request(method, template, status, seconds, time.time())
        if status >= 400 or seconds >= SLOW_SECONDS or self._log_every_request:
            facts = {"method": method, "route": template, "status": status, "ms": round(seconds * 1e3, 2)}
            log.info("request", request_id=scope["request_id"], **facts)
