"""What every request passes first: its id, the key check, the wait for a view, counting and logging."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from secrets import token_hex

from anyio import CapacityLimiter
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from app.api.traffic import Traffic
from app.domain.errors import UnavailableError
from app.services.access import NO_ACCESS
from app.services.view.live import Live
from app.telemetry import log

GUARDED = ("/v1", "/metrics")
PROBES = ("/healthz", "/readyz")  # not counted: a start would show as a burst of errors
START_SECONDS = 120.0  # that a request waits for the first view
SLOW_SECONDS = 1.0
MOST_WAITING = 128  # requests that wait for a thread or for the database
MOST_BODY_BYTES_HELD = 32 << 20
LIST_THREADS = 2

_SAFE_ID = re.compile(rb"[\w.:-]{1,64}").fullmatch


class Budget:
    """A bound on what requests in flight may hold. Past it, new ones are shed."""

    def __init__(self, size: int) -> None:
        self._left = size

    @contextmanager
    def taking(self, amount: int = 1) -> Iterator[None]:
        if amount > self._left:
            raise UnavailableError("the server is overloaded; try again shortly")
        self._left -= amount
        try:
            yield
        finally:
            self._left += amount


class Gateway:
    def __init__(self, app: ASGIApp, log_every_request: bool = False) -> None:
        self.app, self._log_every_request = app, log_every_request
        self.live: Live | None = None  # set once the first view is loaded and warm
        self.traffic = Traffic()
        # Apart, so that writes stuck behind a slow database never keep a list from being served.
        self.sql_waiting, self.lists_waiting = Budget(MOST_WAITING), Budget(MOST_WAITING)
        self.body_bytes, self.list_threads = Budget(MOST_BODY_BYTES_HELD), CapacityLimiter(LIST_THREADS)
        self.health_threads = CapacityLimiter(1)
        self._process, self._requests = token_hex(6), count()

    def new_id(self) -> str:
        return f"{self._process}{next(self._requests):x}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, authorization, request_id = time.perf_counter(), 0, b"", ""
        for name, value in scope["headers"]:
            if name == b"authorization":
                authorization = value
            elif name == b"x-request-id" and _SAFE_ID(value):
                request_id = value.decode()
        scope["request_id"] = request_id = request_id or self.new_id()
        scope["gateway"] = self
        # Routes match the path as it was sent, so that an escaped slash stays inside its id.
        scope["path"] = scope["raw_path"].decode("latin-1")

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            handler = (
                await self._admit(scope, authorization) if scope["path"].startswith(GUARDED) else self.app
            )
            await handler(scope, receive, send_marked)
        except ClientDisconnect:
            return None
        except Exception:
            log.exception("request failed", request_id=request_id)
        if scope["path"] not in PROBES:
            self._record(scope, status, time.perf_counter() - started)
        return None

    async def _admit(self, scope: Scope, authorization: bytes) -> ASGIApp:
        if self.live is None:
            give_up = time.monotonic() + START_SECONDS
            while self.live is None and time.monotonic() < give_up:
                await asyncio.sleep(0.05)
        if self.live is None:
            return problem(503, "the server is still starting", scope["request_id"])
        scheme, _, secret = authorization.partition(b" ")
        scope["strength"] = (
            self.live.keyring.strength(secret.strip()) if scheme.lower() == b"bearer" else NO_ACCESS
        )
        if scope["strength"] == NO_ACCESS:
            return problem(401, "send a valid key as `Authorization: Bearer KEY`", scope["request_id"])
        return self.app

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """By route template: a path holds ids, which are personal and without number."""
        route = scope.get("route")
        served = route is not None and status != 405
        method, template = (
            (scope["method"], getattr(route, "path_format", "other")) if served else ("", "other")
        )
        self.traffic.count_request(method, template, status, seconds, time.time())
        if status >= 400 or seconds >= SLOW_SECONDS or self._log_every_request:
            facts = {"method": method, "route": template, "status": status, "ms": round(seconds * 1e3, 2)}
            log.info("request", request_id=scope["request_id"], **facts)
