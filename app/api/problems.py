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


def problem(status: int, detail: str, request_id: str) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, request_id=request_id)
    return Response(body.model_dump_json(), status, _HEADERS.get(status), MEDIA_TYPE)


async def answer_failure(request: Request, error: Exception) -> Response:
    request_id = request.scope["request_id"]
    if isinstance(error, HTTPException):
        response = problem(error.status_code, error.detail, request_id)
        response.headers.update(error.headers or {})
        return response
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    # What follows the colon is a driver's own words, which name hosts and users.
    detail = str(error).partition(": ")[0] if status == 503 else str(error)
    return problem(status, detail, request_id)
