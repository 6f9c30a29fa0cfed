"""How a route is called.

FastAPI matches the path and documents the signature. The arguments are parsed here instead: its own
parsing costs several times what a list does, reads JSON numbers as floats, and checks large bodies on the
event loop. An endpoint takes `call`, its path ids, and a model named `query` or `body`. A plain `def`
may use SQL, and runs in a thread.
"""

import asyncio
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
from starlette.requests import Request
from starlette.responses import Response

from app.api.gateway import GUARDED, Gateway
from app.api.parsing import parse_body, parse_id, parse_query
from app.domain.values import MAX_ID_LENGTH
from app.services.access import NO_ACCESS, STRENGTH
from app.services.view.live import Live

MAX_BODY_BYTES = 4 << 20
BODY_SECONDS = 30.0
SMALL_BYTES = 4_096  # a query or body that is quick enough to parse on the event loop

SCOPE = "x-scope"
READ, WRITE, ADMIN = ({SCOPE: scope} for scope in STRENGTH)

PathId = Annotated[str, Path(min_length=1, max_length=MAX_ID_LENGTH, description="Percent-encoded, `/` too.")]
Result = TypeVar("Result")


class Call(Request):
    @property
    def gateway(self) -> Gateway:
        gateway: Gateway = self.scope["gateway"]
        return gateway

    @property
    def live(self) -> Live:
        live: Live = self.scope["gateway"].live
        return live

    async def with_sql(self, work: Callable[[], Result]) -> Result:
        with self.gateway.sql_waiting.taking():
            return await to_thread.run_sync(work)

    async def aside(self, work: Callable[[], Result]) -> Result:
        """Run long in-memory work off the event loop."""
        with self.gateway.lists_waiting.taking():
            return await to_thread.run_sync(work, limiter=self.gateway.list_threads)


def json_reply(content: object) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


def _too_large() -> HTTPException:
    return HTTPException(413, f"a body has at most {MAX_BODY_BYTES:,} bytes")


async def _read_body(call: Call) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in call.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise _too_large()
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS:g} seconds") from None
    return bytes(body)


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint)
        self._body_model, self._query_model = hints.get("body"), hints.get("query")
        self._parse_usual_query = lru_cache(512)(partial(parse_query, hints.get("query", BaseModel)))
        self._on_loop = iscoroutinefunction(self.endpoint)
        self._scope = (self.openapi_extra or {})[SCOPE] if self.path.startswith(GUARDED) else None
        self._strength = STRENGTH[self._scope] if self._scope else NO_ACCESS
        return self._handle

    async def _handle(self, request: Request) -> Response:
        scope = request.scope
        if scope.get("strength", NO_ACCESS) < self._strength:
            raise HTTPException(403, f"this route needs a key with the {self._scope} scope")
        call = Call(scope, request.receive)
        arguments: dict[str, Any] = {
            name: parse_id(name, part) for name, part in scope["path_params"].items()
        }
        if self._query_model:
            query = scope["query_string"]
            usual = len(query) <= SMALL_BYTES
            arguments["query"] = (
                self._parse_usual_query(query) if usual else parse_query(self._query_model, query)
            )
        if not self._body_model:
            return await self._run(call, arguments)

        chunked = "transfer-encoding" in call.headers
        size = MAX_BODY_BYTES if chunked else int(call.headers.get("content-length", 0))
        if size > MAX_BODY_BYTES:
            raise _too_large()
        with call.gateway.body_bytes.taking(size if size > SMALL_BYTES else 0):
            body = await _read_body(call)
            parse = partial(parse_body, self._body_model, body)
            arguments["body"] = parse() if len(body) <= SMALL_BYTES else await call.aside(parse)
            return await self._run(call, arguments)

    async def _run(self, call: Call, arguments: dict[str, Any]) -> Response:
        work = partial(self.endpoint, call, **arguments)
        result = await (work() if self._on_loop else call.with_sql(work))
        if isinstance(result, Response):
            return result
        if result is None:
            return Response(status_code=204)
        return Response(result.model_dump_json(), self.status_code or 200, media_type="application/json")


def new_router(tag: str) -> APIRouter:
    """An operation's id is its function's name."""
    return APIRouter(route_class=Route, tags=[tag], generate_unique_id_function=lambda route: route.name)
