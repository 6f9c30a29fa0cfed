import asyncio
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from app.api.protocol import MAX_HEAD_BYTES
from app.api.routing import MAX_BODY_BYTES
from app.api.state import MAX_WAITING, Queue
from app.domain.errors import UnavailableError
from tests.harness import HOUR, event
from tests.processes import KEY
from tests.servers import wait_until

OPEN = {"/healthz", "/readyz", "/dashboard"}
MAY_CALL = {
    "read": ["read", "audience", "write", "admin"],
    "audience": ["audience", "admin"],
    "write": ["write", "admin"],
    "admin": ["admin"],
}
READING_POSTS = {"recommendations", "rerank", "status", "forecast", "lookup", "pages", "preview", "profiles"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def operations(service):
    for template, methods in service.call("GET", "/openapi.json")["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), re.sub(r"{\w+}", "x", template), operation


def is_problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["request_id"] == response.headers["x-request-id"]
    return response.json()["status"] == status


def test_every_route_refuses_a_missing_a_wrong_and_a_too_weak_key(service):
    keys = {scope: service.post("keys", scope=scope)["key"] for scope in MAY_CALL}
    guarded = [found for found in operations(service) if found[1] not in OPEN]
    served = [
        route
        for route in iter_route_contexts(service.app.routes)
        if route.path.startswith(("/v1", "/metrics"))
    ]
    assert len(guarded) == len(served)
    with httpx.Client(base_url=service.url, timeout=120, trust_env=False) as client:
        for method, url, operation in guarded:
            for headers in ({}, bearer("wrong"), bearer(KEY[:-1]), {"Authorization": KEY}):
                assert is_problem(client.request(method, url, headers=headers), 401)
            assert "application/problem+json" in operation["responses"]["401"]["content"]
            needed = operation["x-scope"]
            assert needed in ("write", "admin") or method == "GET" or url.rpartition("/")[2] in READING_POSTS
            assert (needed == "audience") == url.endswith("/audience")
            for scope in MAY_CALL.keys() - MAY_CALL[needed]:
                assert is_problem(client.request(method, url, headers=bearer(keys[scope])), 403)
            for scope in MAY_CALL[needed][:2]:
                assert client.request(method, url, headers=bearer(keys[scope])).status_code not in (401, 403)
        for url in (*OPEN, "/docs", "/openapi.json"):
            assert client.get(url, follow_redirects=True).status_code == 200


def test_a_rotated_key_works_until_its_grace_ends_and_a_revoked_one_stops_at_once(service):
    def works(issued):
        return service.client.get("/v1/trending", headers=bearer(issued["key"])).is_success

    old = service.post("keys", name="site", scope="read")
    new = service.post("keys", old["id"], "rotate")
    assert works(old) and works(new)
    service.now += HOUR + 1
    assert not works(old) and works(new)
    service.delete("keys", new["id"])
    assert not works(new)
    assert old["key"] not in service.client.get("/v1/keys").text


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"goal": NaN}', 400, "NaN"),
        (b'{"goal": "NaN"}', 422, "goal"),
        (b'{"goal": 1e999999999}', 400, "out of range"),
        (b'{"goal": "1e999999999"}', 422, "goal"),
        (b'{"goal": ' + b"9" * 5000 + b"}", 400, "digits"),
        (b'{"deadline": 1e300}', 422, "deadline"),
        (b'{"rewards": [{"id": 1, "limit": 99999999999999999999}]}', 422, "limit"),
        (b'{"title": "a\\u0000b"}', 422, "NUL"),
        (b'{"title": "\\ud800"}', 422, "title"),
        (b'{"\\ud800": 1}', 422, ""),
        (b'{"creator_id": "\\udfff"}', 422, "creator_id"),
        (b'{"dedline": null}', 422, "dedline"),
        (b"[" * 100_000, 400, "nested"),
        (b'{"title": "\xff"}', 400, "JSON"),
        (b"title=x", 400, "JSON"),
        (b"", 400, "JSON"),
        (b"[]", 422, ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_with_its_cause(service, body, status, cause):
    response = service.client.put("/v1/projects/p", content=body)
    assert is_problem(response, status)
    assert cause in response.json()["detail"]
    service.call("GET", "/v1/projects/p", 404)


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("/v1/backers/a%00b", 422),
        ("/v1/backers/%ED%A0%80", 422),
        ("/v1/backers/" + "x" * 257, 422),
        ("/v1/trending?limit=0", 422),
        ("/v1/trending?limit=1001", 422),
        ("/v1/trending?min_hours_left=nan", 422),
        ("/v1/trending?category=%FF", 400),
        ("/v1/trending?limt=5", 422),
        ("/v1/backers/a/recommendations?model=magic", 422),
        ("/v1/nothing", 404),
        ("/v1/events", 405),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_url_is_refused(service, url, status):
    assert is_problem(service.client.get(url), status)


def test_an_oversized_body_is_refused_before_it_is_sent_and_while_it_streams(service):
    head = f"POST /v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
    head += f"Content-Length: {10**12}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.client.base_url.port), timeout=30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert is_problem(service.client.post("/v1/events", content=iter([b" " * MAX_BODY_BYTES, b"{}"])), 413)
    assert (
        "5000"
        in service.call("POST", "/v1/events", 422, json={"events": [event("backer", id=1)] * 5001})["detail"]
    )


def test_headers_that_never_end_are_cut_off(service):
    with socket.create_connection(("127.0.0.1", service.client.base_url.port), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"a" * MAX_HEAD_BYTES)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_while_writes_are_stuck_reads_go_on_and_only_those_that_wait_too_long_are_shed(service, monkeypatch):
    monkeypatch.setattr("app.services.health.LOCKED_SECONDS", 0.01)
    limits, clients = httpx.Limits(max_connections=None), 170
    client = httpx.Client(
        base_url=service.url, headers=bearer(KEY), limits=limits, timeout=60, trust_env=False
    )
    with client, ThreadPoolExecutor(clients) as pool:
        with service.deployment.database.writing():
            writes = [pool.submit(client.put, f"/v1/backers/{n}", json={}) for n in range(clients)]
            wait_until(lambda: service.state.run_write.__self__._waiting._left == MAX_WAITING - clients)
            monkeypatch.setattr("app.api.state.QUEUE_SECONDS", 0.05)
            shed = client.put("/v1/backers/late", json={})
            assert is_problem(shed, 503) and shed.headers["retry-after"]
            monkeypatch.setattr("app.api.state.QUEUE_SECONDS", 10)
            assert service.list_for("a")["items"] == service.get("snapshots")["items"] == []
            assert "crowdrec_database_locked 1" in service.client.get("/metrics").text
        assert all(write.result().is_success for write in writes)


def test_a_full_queue_sheds_at_once_and_work_that_has_begun_is_finished(monkeypatch):
    monkeypatch.setattr("app.api.state.MAX_WAITING", 1)
    monkeypatch.setattr("app.api.state.QUEUE_SECONDS", 0.02)

    async def two():
        run = Queue(threads=1).run
        return await asyncio.gather(run(lambda: time.sleep(0.06) or "done"), run(str), return_exceptions=True)

    first, second = asyncio.run(two())
    assert (first, type(second)) == ("done", UnavailableError)


def test_a_callers_request_id_is_kept_only_when_it_is_plain(service):
    for sent, kept in (("trace-1", True), ('a"b <c>', False)):
        assert (
            service.client.get("/healthz", headers={"X-Request-ID": sent}).headers["x-request-id"] == sent
        ) is kept
