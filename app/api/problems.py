"""Every failure as an RFC 9457 problem document."""

from http.client import responses

from fastapi.exceptions import RequestValidationError
from fastapi.utils import is_body_allowed_for_status_code
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from app.domain.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from app.domain.values import describe
from app.telemetry import log

MEDIA_TYPE = "application/problem+json"

# After a 500 the error goes on to the server, which closes the connection.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 500: {"Connection": "close"}, 503: {"Retry-After": "1"}}
_STATUSES = {InvalidError: 422, NotFoundError: 404, ConflictError: 409, UnavailableError: 503}

EXPECTED = (HTTPException, RequestValidationError, ClientDisconnect, *_STATUSES)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause.")
    request_id: str = Field(description="Also in the `X-Request-ID` header and in the log.")


def _status_and_detail(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, str(error.detail)
    if isinstance(error, RequestValidationError):
        return 422, "; ".join(describe(each | {"loc": each["loc"][1:]}) for each in error.errors()[:5])
    if isinstance(error, ClientDisconnect):
        return 400, "the client closed the connection"
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            # What follows the colon of an outage is a driver's own words, which name hosts and users.
            return status, str(error).partition(": ")[0] if status == 503 else str(error)
    return 500, "an unexpected failure; the log has it under this request id"


def problem_of(error: Exception, request_id: str) -> Response:
    status, detail = _status_and_detail(error)
    body = Problem(title=responses.get(status, ""), status=status, detail=detail, request_id=request_id)
    headers = getattr(error, "headers", None) or _HEADERS.get(status)
    content = body.model_dump_json() if is_body_allowed_for_status_code(status) else None
    return Response(content, status, headers, MEDIA_TYPE)


async def answer_failure(request: Request, error: Exception) -> Response:
    if not isinstance(error, EXPECTED):
        log.error("request failed", request_id=request.scope["request_id"], exc_info=error)
    return problem_of(error, request.scope["request_id"])
