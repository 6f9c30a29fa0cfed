"""Every failure as an RFC 9457 problem document."""

from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from app.domain.errors import ConflictError, InvalidError, NotFoundError, UnavailableError

MEDIA_TYPE = "application/problem+json"

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_STATUSES = {InvalidError: 422, NotFoundError: 404, ConflictError: 409, UnavailableError: 503}

EXPECTED = (HTTPException, *_STATUSES)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause.")
    request_id: str = Field(description="Also in the `X-Request-ID` header and in the log.")


def _status_and_detail(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            # What follows the colon of an outage is a driver's own words, which name hosts and users.
            return status, str(error).partition(": ")[0] if status == 503 else str(error)
    return 500, "an unexpected failure; the log has it under this request id"


def problem_of(error: Exception, request_id: str) -> Response:
    status, detail = _status_and_detail(error)
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, request_id=request_id)
    headers = getattr(error, "headers", None) or _HEADERS.get(status)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


async def answer_failure(request: Request, error: Exception) -> Response:
    return problem_of(error, request.scope["request_id"])
