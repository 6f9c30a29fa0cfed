"""uvicorn's fast HTTP protocol, with limits on a connection, and problem documents for its refusals."""

import asyncio
from secrets import token_hex
from typing import Any, Literal

import httptools
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from app.api.problems import problem_of
from app.telemetry import log

MAX_HEAD_BYTES = 64 << 10
KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep a connection idle, so they close it first
CLIENT_SECONDS = 30.0  # to send a head, to send a body, or to take more of a reply
CHECK_SECONDS = 2.0  # each connection is checked this often, so that a request needs no timer of its own

Awaited = Literal["request", "head", "body", "reading"]


class BoundedProtocol(HttpToolsProtocol):
    _unparsed = 0  # bytes that have ended no head and been no body
    _running: RequestResponseCycle | None = None  # `cycle` is a later one while requests are pipelined
    _awaited: tuple[Awaited, object] | None = None
    _waited = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(CHECK_SECONDS, self._check_client)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._running:
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._unparsed += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":
                    return self._refuse(400, "CONNECT is not served")
                data = self._decline_upgrade() + data[offer.args[0] :]
            except httptools.HttpParserError:
                return self._refuse(400, "the request is not valid HTTP/1.1")
        if self._unparsed > MAX_HEAD_BYTES:
            self._refuse(400, f"a request has at most {MAX_HEAD_BYTES:,} bytes of URL and headers")
        return None

    def _decline_upgrade(self) -> bytes:
        """The parser skips the body after an offer such as h2c. Start again, without the offer."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        headers = b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, headers)

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        """Unlike uvicorn's, it also notes the end of a body that was answered early."""
        if not self.parser.should_upgrade():
            self.cycle.more_body = False
            self.cycle.message_event.set()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _awaiting(self) -> tuple[Awaited, object] | None:
        """What the client owes, with a value that changes when it delivers. None: it is the server's turn."""
        cycle = self.cycle
        if unsent := self.transport.get_write_buffer_size():
            return "reading", (unsent, self._running)
        if cycle and cycle.more_body:
            held_up = self.pipeline or self.flow.read_paused or cycle.waiting_for_100_continue
            return None if held_up else ("body", cycle)
        if cycle and not cycle.response_complete:
            return None
        begun = self.scope is not (cycle.scope if cycle else None)
        return "head" if begun else "request", cycle

    def _check_client(self) -> None:
        self._timer = self.loop.call_later(CHECK_SECONDS, self._check_client)
        if (awaited := self._awaiting()) is None:
            return
        self._waited = self._waited + CHECK_SECONDS if awaited == self._awaited else 0.0
        self._awaited, part = awaited, awaited[0]
        if self._waited < (KEEP_ALIVE_SECONDS if part == "request" else CLIENT_SECONDS):
            return
        if part == "head" or (part == "body" and not self.cycle.response_started):
            self._refuse(408, f"the {part} did not arrive within {CLIENT_SECONDS:g} seconds")
        elif part == "reading":
            self.transport.abort()  # `close` would wait for the reply to be read
        else:
            self.transport.close()

    def _refuse(self, status: int, detail: str) -> None:
        if self.transport.is_closing():
            return
        request_id = token_hex(8)
        log.info("request", request_id=request_id, status=status, cause=detail)
        answer = problem_of(HTTPException(status, detail), request_id)
        headers = [*answer.raw_headers, (b"x-request-id", request_id.encode()), (b"connection", b"close")]
        lines = b"".join(b"%s: %s\r\n" % header for header in headers)
        self.transport.write(b"%s%s\r\n%s" % (STATUS_LINE[status], lines, answer.body))
        self.transport.close()
