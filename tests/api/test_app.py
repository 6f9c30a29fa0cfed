"""`create_app()` as a FastAPI user meets it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from typing import Annotated

import httpx
import pytest
from fastapi import (
    APIRouter,
    BackgroundTasks,
    Body,
    Depends,
    FastAPI,
    Header,
    HTTPException,
    Query,
    Request,
    Response,
    WebSocket,
)
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from fastapi.testclient import TestClient
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind
from pydantic import BaseModel
from starlette.testclient import WebSocketDenialResponse

from app.api import loader
from app.api.app import create_app
from app.api.dependencies import ADMIN, UpdaterDep, get_updater
from app.api.routes import lists
from app.api.routing import new_router
from app.settings import Settings
from tests.harness import Service, ids
from tests.processes import KEY, START_SECONDS, Product
from tests.servers import free_port, wait_until

AUTHORIZED = {"Authorization": f"Bearer {KEY}"}
LIST = "/v1/backers/a%2Fb/recommendations"
TEMPLATE = "/v1/backers/{backer_id}/recommendations"


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "warm", lambda view: None)
    return Settings(data_dir=tmp_path / "data", api_key=KEY)


@pytest.fixture
def app(service):
    """Loaded, and not yet called, so that it still takes middleware."""
    return service.app


def deny():
    raise HTTPException(418, "denied")


def serves_lists(client, prefix=""):
    assert client.put(f"{prefix}/v1/projects/a%2Fb", json={}).json()["id"] == "a/b"
    return ids(client.get(prefix + LIST).json()) == ["a/b"]


def test_the_lifespan_reads_the_settings_serves_lists_and_cleans_up(settings, monkeypatch):
    monkeypatch.setenv("CROWDREC_DATA_DIR", str(settings.data_dir))
    monkeypatch.setenv("CROWDREC_API_KEY", KEY)
    app, before = create_app(), set(threading.enumerate())
    assert isinstance(app, FastAPI) and not settings.data_dir.exists()
    for _ in range(2):
        with TestClient(app, headers=AUTHORIZED) as client:
            assert serves_lists(client)
        assert all(thread.name.startswith("AnyIO") for thread in set(threading.enumerate()) - before)
        assert not (settings.data_dir / "crowdrec.db-wal").exists()


def test_while_the_first_view_loads_probes_answer_and_requests_wait(settings, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(loader, "warm", lambda view: loaded.wait(60))
    with TestClient(create_app(settings), headers=AUTHORIZED) as client, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get, LIST)
        assert [client.get(url).status_code for url in ("/healthz", "/readyz")] == [200, 503]
        assert not waiting.done()
        loaded.set()
        assert waiting.result().is_success and client.get("/readyz").is_success


def test_uvicorn_runs_the_factory_under_its_root_path(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", "app.api.app:create_app", "--port", str(port)]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=AUTHORIZED, trust_env=False)

    def ready():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    environment = Product(tmp_path).environment({})
    with client, subprocess.Popen([*command, "--root-path", "/rec"], env=environment) as server:
        try:
            wait_until(ready, START_SECONDS)
            assert serves_lists(client)
            assert client.post("/v1/refits").headers["location"].startswith("/rec/v1/refits/")
        finally:
            server.terminate()


def test_the_command_takes_a_root_path(tmp_path):
    with Product(tmp_path) as product:
        assert "must start with /" in product.run("api", "--root-path", "rec", status=2).stderr
        assert serves_lists(product.start("api", "--root-path", "/rec/").ready().client, "/rec")


def works_under(prefix, client, sent_prefix):
    assert serves_lists(client, sent_prefix)
    assert client.get(sent_prefix + LIST, headers={"Authorization": ""}).status_code == 401
    assert client.post(f"{sent_prefix}/v1/refits").headers["location"].startswith(f"{prefix}/v1/refits/")
    for page in ("/docs", "/docs/swagger-ui.css", "/dashboard/", "/dashboard/main.js"):
        assert client.get(sent_prefix + page).status_code == 200
    assert f'route="{TEMPLATE}"' in client.get(f"{sent_prefix}/metrics").text
    return client.get(f"{sent_prefix}/openapi.json").json()["servers"] == [{"url": prefix}]


def test_a_root_path_works_whether_the_proxy_strips_it_or_keeps_it(settings):
    with TestClient(create_app(settings, root_path="/rec"), headers=AUTHORIZED) as client:
        assert works_under("/rec", client, "") and works_under("/rec", client, "/rec")


@pytest.mark.parametrize("shares_lifespan", [False, True])
def test_it_can_be_mounted(settings, shares_lifespan):
    app = create_app(settings)
    site = FastAPI(lifespan=app.router.lifespan_context if shares_lifespan else None)
    site.mount("/rec", app)
    with TestClient(site, headers=AUTHORIZED) as client:
        assert serves_lists(client, "/rec")
        assert shares_lifespan or works_under("/rec", client, "/rec")
    assert app.state.crowdrec.loader.started is not shares_lifespan
    app.state.crowdrec.loader.stop()


@pytest.mark.parametrize("make_router", [APIRouter, lambda **options: new_router("Mine", **options)])
def test_a_denying_dependency_denies_wherever_it_is_declared(service, make_router):
    async def endpoint() -> Response:
        return Response()

    denying = {"dependencies": [Depends(deny)]}
    for place in ("route", "router", "inclusion", "nowhere"):
        router = make_router(**denying if place == "router" else {})
        router.add_api_route(f"/v1/{place}", endpoint, **denying if place == "route" else {})
        service.app.include_router(router, **denying if place == "inclusion" else {})
        assert service.client.get(f"/v1/{place}").status_code == (200 if place == "nowhere" else 418)


def test_the_apps_dependencies_get_their_arguments_and_are_closed_and_can_be_overridden(settings):
    steps = []

    def audit(request: Request, response: Response, tenant: str, x_user: Annotated[str, Header()]):
        response.headers["X-Tenant"] = tenant
        steps.append((x_user, *request.path_params.values()))
        yield
        steps.append("closed")

    with Service(settings, dependencies=[Depends(audit)]) as service:
        client = service.client
        assert client.get(LIST).json()["detail"] == "tenant: Field required; x-user: Field required"
        client.headers["X-User"] = "ann"
        assert client.get(f"{LIST}?tenant=t&limit=1").is_success
        wait_until(lambda: steps == [("ann", "a/b"), "closed"])
        exact = b'{"goal": 0.12345678901234567890123}'
        assert client.put("/v1/projects/p?tenant=t", content=exact).headers["x-tenant"] == "t"
        service.app.dependency_overrides[audit] = lambda: None
        assert service.get("projects", "p")["goal"] == "0.12345678901234567890123"
        service.app.dependency_overrides[audit] = deny
        assert service.call("GET", LIST, 418)["detail"] == "denied"
        assert client.get(LIST, headers={"Authorization": ""}).status_code == 401


def test_the_built_in_dependencies_can_be_overridden_but_a_key_is_still_needed(app, service):
    reader = {"Authorization": f"Bearer {service.post('keys', scope='read')['key']}"}
    service.call("GET", "/v1/keys", 403, headers=reader)
    app.dependency_overrides[ADMIN.dependency] = lambda: None
    service.call("GET", "/v1/keys", headers=reader)
    service.call("GET", "/v1/keys", 401, headers={"Authorization": ""})
    app.dependency_overrides[get_updater] = deny
    service.call("POST", "/v1/events", 418, json={"events": []})


def test_routes_added_under_v1_need_a_key_and_scopes_hold_anywhere(app):
    @app.get("/v1/mine/{name}")
    def mine(name: str, updater: UpdaterDep):
        return [name, updater.view.snapshot_id]

    @app.websocket("/v1/socket")
    async def greet(socket: WebSocket):
        await socket.accept()

    app.mount("/v1/other", FastAPI())
    app.include_router(lists.router, prefix="/copy")
    anonymous, client = TestClient(app), TestClient(app, headers=AUTHORIZED)
    for url in ("/v1/mine/a%20b", "/%761/mine/a", "/v1/other/openapi.json", f"/copy{LIST}"):
        assert (anonymous.get(url).status_code, client.get(url).status_code) == (401, 200)
    assert client.get("/v1/mine/a%20b").json() == ["a b", None]
    assert f'route="/copy{TEMPLATE}"' in client.get("/metrics").text
    with pytest.raises(WebSocketDenialResponse), anonymous.websocket_connect("/v1/socket"):
        pass


class Price(BaseModel):
    amount: Decimal


class Search(BaseModel):
    tags: list[str] | None = None


def test_the_route_class_honours_fastapis_signatures(app, service):
    router, done = new_router("Mine"), []

    @router.post("/v1/prices/{number}", status_code=201, response_model_exclude_none=True)
    def price(number: int, sent: Price, search: Annotated[Search, Query()], tasks: BackgroundTasks) -> Search:
        tasks.add_task(done.append, (number, sent.amount, search.tags))
        return Search()

    app.include_router(router)
    assert service.call("POST", "/v1/prices/7?tags=a&tags=b", 201, content=b'{"amount": 0.10}') == {}
    assert str(wait_until(lambda: done)) == "[(7, Decimal('0.10'), ['a', 'b'])]"


def test_a_body_that_cannot_be_kept_exact_is_refused_at_the_start(settings):
    def two_bodies(one: Price, other: Price): ...

    def reads_the_body(body: Annotated[dict, Body()]): ...

    with pytest.raises(TypeError, match="/v1/two: a body must be one"):
        new_router("Mine").post("/v1/two")(two_bodies)
    app = create_app(settings, dependencies=[Depends(reads_the_body)])
    with pytest.raises(TypeError, match="a body must be one"), TestClient(app):
        pass


def test_http_middleware_sees_every_request_and_may_read_the_body(app, service):
    @app.middleware("http")
    async def measure(request, call_next):
        size, response = len(await request.body()), await call_next(request)
        response.headers["X-Size"] = str(size)
        return response

    assert serves_lists(service.client)
    assert service.client.put("/v1/backers/b", content=b"{}".ljust(99_999)).headers["x-size"] == "99999"
    refused = service.client.get(LIST, headers={"Authorization": ""})
    assert refused.headers["x-size"] and refused.json()["request_id"] == refused.headers["x-request-id"]
    assert f'route="{TEMPLATE}"' in service.client.get("/metrics").text


def test_a_cors_preflight_needs_no_key(app, settings):
    allowed = {"allow_origins": ["https://site.example"], "allow_headers": ["Authorization"]}
    app.add_middleware(CORSMiddleware, **allowed)
    given = create_app(settings, middleware=[Middleware(CORSMiddleware, **allowed)])
    origin = {"Origin": "https://site.example"}
    preflight = origin | {"Access-Control-Request-Method": "GET"}
    assert [TestClient(each).options(LIST, headers=preflight).status_code for each in (app, given)] == [
        200
    ] * 2
    refused = TestClient(app).get(LIST, headers=origin)
    assert refused.status_code == 401 and refused.headers["access-control-allow-origin"]


def test_an_unexpected_failure_is_a_counted_problem_that_tells_nothing(app, service):
    app.get("/v1/broken")(lambda: {}["secret"])
    response = service.client.get("/v1/broken")
    assert response.json()["request_id"] == response.headers["x-request-id"] and "secret" not in response.text
    assert 'route="/v1/broken",status="500"' in service.client.get("/metrics").text


def test_opentelemetry_names_spans_by_route_template(app):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    FastAPIInstrumentor.instrument_app(app, tracer_provider=provider)
    try:
        assert serves_lists(TestClient(app, headers=AUTHORIZED))
    finally:
        FastAPIInstrumentor.uninstrument_app(app)
    names = [span.name for span in spans.get_finished_spans() if span.kind is SpanKind.SERVER]
    assert names == ["PUT /v1/projects/{project_id}", f"GET {TEMPLATE}"]
