"""How a route is called.

FastAPI compiles the path and documents the signature. The arguments are parsed here instead: its own
parsing costs several times what a list does, reads JSON numbers as floats, and checks large bodies on the
event loop. An endpoint takes `call`, its path ids, and a model named `query` or `body`. A plain `def`
may use SQL, and runs in a thread.
"""

from collections.abc import Callable, Coroutine
from functools import lru_cache, partial
from inspect import iscoroutinefunction
from typing import Annotated, Any, TypeVar, get_type_hints

import orjson
from anyio import to_thread
from fastapi import APIRouter, Path
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Scope

from app.api.parsing import parse_body, parse_id, parse_query
from app.api.state import AppState
from app.domain.values import MAX_ID_LENGTH
from app.services.access import NO_ACCESS, STRENGTH
from app.serving.updater import ViewUpdater

GUARDED = ("/v1", "/metrics")
MAX_BODY_BYTES = 4 << 20
SMALL_BYTES = 4_096  # a query or body that is quick enough to parse on the event loop

SCOPE = "x-scope"
READ, WRITE, ADMIN = ({SCOPE: scope} for scope in STRENGTH)

PathId = Annotated[str, Path(min_length=1, max_length=MAX_ID_LENGTH, description="Percent-encoded, `/` too.")]
Result = TypeVar("Result")


class Call(Request):
    @property
    def app_state(self) -> AppState:
        state: AppState = self.scope["app_state"]
        return state

    @property
    def updater(self) -> ViewUpdater:
        updater: ViewUpdater = self.scope["app_state"].updater
        return updater

    async def with_sql(self, work: Callable[[], Result]) -> Result:
        with self.app_state.sql_waiting.taking():
            return await to_thread.run_sync(work)

    async def aside(self, work: Callable[[], Result]) -> Result:
        """Run long in-memory work off the event loop."""
        with self.app_state.lists_waiting.taking():
            return await to_thread.run_sync(work, limiter=self.app_state.list_threads)


def json_reply(content: object) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


def _too_large() -> HTTPException:
    return HTTPException(413, f"a body has at most {MAX_BODY_BYTES:,} bytes")


def _declared_size(scope: Scope) -> int:
    for name, value in scope["headers"]:
        if name == b"content-length":
            return int(value)
    return 0


async def _receive_into(body: bytearray, call: Call) -> bool:
    """Whether more is to come. The protocol disconnects a client that stalls."""
    message = await call.receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    body += message["body"]
    if len(body) > MAX_BODY_BYTES:
        raise _too_large()
    return bool(message["more_body"])


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint)
        self._body_model, self._query_model = hints.get("body"), hints.get("query")
        self._parse_query = partial(parse_query, hints.get("query", BaseModel))
        self._parse_usual_query = lru_cache(512)(self._parse_query)
        self._on_loop = iscoroutinefunction(self.endpoint)
        self._scope = (self.openapi_extra or {})[SCOPE] if self.path.startswith(GUARDED) else None
        self._strength = STRENGTH[self._scope] if self._scope else NO_ACCESS

        async def handle(request: Request) -> Response:
            return await self.answer(Call(request.scope, request.receive))

        return handle

    async def answer(self, call: Call) -> Response:
        scope = call.scope
        if scope.get("strength", NO_ACCESS) < self._strength:
            raise HTTPException(403, f"this route needs a key with the {self._scope} scope")
        arguments: dict[str, Any] = {
            name: parse_id(name, part) for name, part in scope["path_params"].items()
        }
        if self._query_model:
            query = scope["query_string"]
            arguments["query"] = (
                self._parse_usual_query if len(query) <= SMALL_BYTES else self._parse_query
            )(query)
        if not self._body_model:
            return await self._run(call, arguments)
        if _declared_size(scope) > MAX_BODY_BYTES:
            raise _too_large()
        body, more = bytearray(), True
        while more and len(body) <= SMALL_BYTES:
            more = await _receive_into(body, call)
        if len(body) <= SMALL_BYTES:
            arguments["body"] = parse_body(self._body_model, bytes(body))
            return await self._run(call, arguments)
        with call.app_state.body_bytes.taking(len(body)) as grow_to:
            while more:
                more = await _receive_into(body, call)
                grow_to(len(body))
            whole = bytes(body)
            del body  # or it would be held twice
            arguments["body"] = await call.aside(partial(parse_body, self._body_model, whole))
            return await self._run(call, arguments)

    async def _run(self, call: Call, arguments: dict[str, Any]) -> Response:
        if self._on_loop:
            result = await self.endpoint(call, **arguments)
        else:
            result = await call.with_sql(partial(self.endpoint, call, **arguments))
        if isinstance(result, Response):
            return result
        if result is None:
            return Response(status_code=204)
        return Response(result.model_dump_json(), self.status_code or 200, media_type="application/json")


def new_router(tag: str) -> APIRouter:
    """An operation's id is its function's name."""
    return APIRouter(route_class=Route, tags=[tag], generate_unique_id_function=lambda route: route.name)
