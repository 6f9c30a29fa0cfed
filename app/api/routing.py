"""The route class: FastAPI's own, except that it parses a query model and a body itself.

FastAPI's parsing costs more than a list does, reads JSON numbers as floats, and checks large bodies on the
event loop. A plain `def` endpoint may use SQL: it waits in a queue for a thread.
"""

import re
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial
from inspect import isasyncgenfunction, isgeneratorfunction
from typing import Any
from urllib.parse import unquote_to_bytes

import orjson
from fastapi import APIRouter, HTTPException, Request, Response, params
from fastapi.dependencies import utils as solver
from fastapi.dependencies.models import Dependant, _is_coroutine_callable
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute, _effective_route_context_var
from pydantic import BaseModel

from app.api.dependencies import BUILT_IN, STATE, WRITE
from app.api.parsing import SMALL_BYTES, parse_body, query_parser

MAX_BODY_BYTES = 4 << 20

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def json_response(content: object) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


def _checked_size(size: int) -> int:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"a body has at most {MAX_BODY_BYTES:,} bytes")
    return size


async def _with_body(request: Request, model: type[BaseModel], use: Callable[[Any], Awaitable[Any]]) -> Any:
    """A large body counts against the budget from its first bytes until it has been used."""
    _checked_size(int(request.headers.get("content-length", 0)))
    state, body = request.scope[STATE], bytearray()
    with state.body_bytes.taking(0) as grow_to:
        async for chunk in request.stream():  # the protocol disconnects a client that stalls
            body += chunk
            if _checked_size(len(body)) > SMALL_BYTES:
                grow_to(len(body))
        parse = partial(parse_body, model, body)
        return await use(parse() if len(body) <= SMALL_BYTES else await state.run_cpu(parse))


def _only_model(fields: list[Any]) -> Any:
    kind = fields[0].field_info.annotation if len(fields) == 1 else None
    return kind if isinstance(kind, type) and issubclass(kind, BaseModel) else None


def _with_own_parsing(route: APIRoute) -> Dependant:
    """The route's dependant, less its query model and its body, which its `call` parses."""
    declared, endpoint, on_loop = route.dependant, route.endpoint, _is_coroutine_callable(route.endpoint)
    bodies, body_model = solver._get_flat_body_params(declared), _only_model(declared.body_params)
    plain = [type(field.field_info) is params.Body and field.field_info.is_required() for field in bodies]
    if bodies and (not body_model or plain != [True] or route._embed_body_fields):
        raise TypeError(f"{route.path}: a body must be one required model, which only the endpoint takes")
    if isgeneratorfunction(endpoint) or isasyncgenfunction(endpoint):
        raise TypeError(f"{route.path}: return a StreamingResponse rather than yield")
    rest, request_name = replace(declared, body_params=[]), declared.request_param_name
    is_write = WRITE in route.dependencies
    if query_model := _only_model(declared.query_params):
        rest.query_params = []
        parse_query = query_parser(query_model, {field.alias for field in solver.get_flat_params(rest)})

    async def call(**values: Any) -> Any:
        request = values[request_name] if request_name else values.pop("_request")
        if query_model:
            values[declared.query_params[0].name] = parse_query(request.scope["query_string"])

        def run(**body: Any) -> Awaitable[Any]:
            work, state = partial(endpoint, **values, **body), request.scope[STATE]
            if on_loop:
                return work()  # type: ignore[no-any-return]
            return (state.run_write if is_write else state.run_sql)(work)  # type: ignore[no-any-return]

        if body_model:
            return await _with_body(request, body_model, lambda body: run(**{bodies[0].name: body}))
        return await run()

    return replace(rest, call=call, request_param_name=request_name or "_request")


def _direct_handler(route: APIRoute, dependant: Any) -> Handler | None:
    """Skips FastAPI's solver, for an endpoint that needs none of it and makes its own response."""
    needs = replace(dependant, path_params=[], dependencies=[], request_param_name=None)
    if (
        needs != Dependant(call=needs.call, path=needs.path, scope=needs.scope)
        or any(dependency.call not in BUILT_IN for dependency in dependant.dependencies)
        or solver.get_typed_return_annotation(route.endpoint) is not Response
    ):
        return None

    async def handle(request: Request) -> Response:
        solved = {each.name: await each.call(request) for each in dependant.dependencies}
        solved.pop(None, None)
        values, errors = solver.request_params_to_args(dependant.path_params, request.path_params)
        if errors:
            raise RequestValidationError(errors)
        values[dependant.request_param_name] = request
        response: Response = await dependant.call(**solved, **values)
        return response

    return handle


class Route(APIRoute):
    def get_route_handler(self) -> Handler:
        # FastAPI asks again for each inclusion, whose context has the dependencies of the app and routers.
        route: Any = _effective_route_context_var.get() or self
        declared, dependant = (route.dependant, route.body_field), _with_own_parsing(route)
        route.dependant, route.body_field = dependant, None
        general, direct = super().get_route_handler(), _direct_handler(route, dependant)
        route.dependant, route.body_field = declared  # for the OpenAPI document
        # Counted from the end, as a prefix may come before.
        parts = [] if ":path}" in route.path else route.path.split("/")
        places = {part[1:-1]: n - len(parts) for n, part in enumerate(parts) if re.fullmatch(r"{\w+}", part)}

        async def handle(request: Request) -> Response:
            if b"%" in (raw_path := request.scope.get("raw_path") or b""):
                for name, place in places.items():  # bytes that are not UTF-8 fail validation later
                    segment = unquote_to_bytes(raw_path.split(b"/")[place])
                    request.path_params[name] = segment.decode(errors="surrogateescape")
            return await (direct if direct and not request.app.dependency_overrides else general)(request)

        return handle


def new_router(tag: str, **options: Any) -> APIRouter:
    """An operation's id is its function's name."""
    return APIRouter(
        route_class=Route, tags=[tag], generate_unique_id_function=lambda route: route.name, **options
    )
