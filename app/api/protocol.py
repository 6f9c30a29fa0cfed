"""uvicorn's fast HTTP protocol, with a bound on a request's head, and problem documents for its refusals."""

from secrets import token_hex

from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.problems import problem_of

MAX_HEAD_BYTES = 64 << 10


class BoundedProtocol(HttpToolsProtocol):
    _unparsed = 0  # bytes that have ended no head and been no body

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("Its head is too large.")

    def send_400_response(self, msg: str) -> None:
        detail = f"{msg} A request is HTTP/1.1, with at most {MAX_HEAD_BYTES:,} bytes of URL and headers."
        answer = problem_of(HTTPException(400, detail), token_hex(8))
        headers = b"".join(b"%s: %s\r\n" % header for header in answer.raw_headers)
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n%s\r\n%s" % (headers, answer.body)
        )
        self.transport.close()

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)
