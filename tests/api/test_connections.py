"""Clients that offer another protocol, stall, or come over either IP version."""

import json
import selectors
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import pytest

from app.api import protocol
from app.api.listener import listen
from app.api.routing import MAX_BODY_BYTES
from app.api.state import MAX_BODY_BYTES_HELD
from app.settings import Settings
from tests.conftest import required
from tests.harness import Service
from tests.processes import KEY
from tests.servers import program, wait_until

H2C = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA"
CHUNKED = "Transfer-Encoding: chunked"
FILLING = MAX_BODY_BYTES_HELD // MAX_BODY_BYTES  # this many of the largest bodies fill the budget


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(Settings(data_dir=tmp_path_factory.mktemp("data"))) as service:
        yield service


@pytest.fixture
def connect(service):
    def connect(sent=b""):
        connection = socket.create_connection(("127.0.0.1", service.client.base_url.port), timeout=10)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(sent)
        return connections.enter_context(connection)

    with ExitStack() as connections:
        yield connect


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in (("CHECK_SECONDS", 0.02), ("CLIENT_SECONDS", 0.2), ("KEEP_ALIVE_SECONDS", 0.4)):
        monkeypatch.setattr(protocol, name, seconds)


def head(*headers, line="PUT /v1/projects/p", key=KEY):
    return "\r\n".join(
        [f"{line} HTTP/1.1", "Host: x", f"Authorization: Bearer {key}", *headers, "", ""]
    ).encode()


def sized(size, *headers, **more):
    return head(f"Content-Length: {size}", *headers, **more)


def reply(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def statuses_until_closed(connection):
    received = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(1 << 16):
            received += piece
    return [int(part[:3]) for part in received.split(b"HTTP/1.1 ")[1:]]


def offering_h2c(project_id, chunked, *headers):
    body, line = json.dumps({"title": project_id}).encode(), f"PUT /v1/projects/{project_id}"
    if chunked:
        return head(*H2C, CHUNKED, *headers, line=line) + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    return sized(len(body), *H2C, *headers, line=line) + body


@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_of_h2c_is_declined_and_its_body_kept_however_it_is_split(service, connect, chunked):
    connection = connect()
    for size in (1, 7, 100, 1000):
        request = offering_h2c(name := f"split-{chunked}-{size}", chunked)
        for start in range(0, len(request), size):
            connection.sendall(request[start : start + size])
            time.sleep(0.0005)
        assert reply(connection)[0] == 200
        connection.sendall(head(*H2C, line=f"GET /v1/projects/{name}"))
        assert reply(connection)[1]["title"] == name


def test_offers_of_h2c_may_be_pipelined_and_may_close_the_connection(service, connect):
    requests = (
        offering_h2c("a", False),
        offering_h2c("b", True),
        offering_h2c("c", False, "Connection: close"),
    )
    assert statuses_until_closed(connect(b"".join(requests))) == [200] * 3
    assert [service.get("projects", name)["title"] for name in "abc"] == list("abc")


def test_a_tunnel_is_refused(connect):
    assert statuses_until_closed(connect(head(line="CONNECT /healthz"))) == [400]


@pytest.mark.parametrize("header", ["Accept: */*", CHUNKED, "Expect: 100-continue"])
def test_curl_writes_when_told_to_use_http2(service, header):
    command = [required(lambda: program("curl")), "--http2", "--noproxy", "*", "--fail", "--silent", "-XPUT"]
    command += ["-H", f"Authorization: Bearer {KEY}", "-H", header, "--data-binary", "@-"]
    body = json.dumps({"title": header}) + " " * 300_000
    subprocess.run([*command, f"{service.url}/v1/projects/curl"], input=body.encode(), check=True)
    assert service.get("projects", "curl")["title"] == header


def test_stalled_uploads_hold_only_what_they_have_sent(service, connect):
    for _ in range(FILLING + 1):
        connect(sized(MAX_BODY_BYTES) + b"{")
        connect(head(CHUNKED) + b"1\r\n{\r\n")
    service.call("PUT", "/v1/projects/p", content=b"{}".ljust(MAX_BODY_BYTES))


def test_uploads_that_overfill_the_budget_together_are_shed_only_until_the_rest_fit(service, connect):
    uploads, piece = [connect(sized(MAX_BODY_BYTES)) for _ in range(FILLING + 4)], b" " * (1 << 18)
    for size in [len(piece)] * (MAX_BODY_BYTES // len(piece) - 1) + [len(piece) - 2]:
        for upload in uploads:
            upload.sendall(piece[:size])
    with selectors.DefaultSelector() as answered:  # select() takes no descriptor over 1,023
        for upload in uploads:
            answered.register(upload, selectors.EVENT_READ)
        wait_until(lambda: len(answered.select(0)) == 4)
    service.put("projects", "small")
    for upload in uploads:
        upload.sendall(b"{}")
    assert sorted(reply(upload)[0] for upload in uploads) == [200] * FILLING + [503] * 4
    service.call("PUT", "/v1/projects/p", content=b"{}".ljust(MAX_BODY_BYTES))


STALLS = {
    "nothing": (b"", []),
    "half a head": (b"GET /healthz HTT", [408]),
    "half a second head": (head(line="GET /healthz") + b"GET /hea", [200, 408]),
    "half a small body": (sized(2) + b"{", [408]),
    "half a large body": (sized(MAX_BODY_BYTES) + b" " * 200_000, [408]),
    "half a chunk": (head(CHUNKED) + b"5\r\n{", [408]),
    "half a body after an offer": (sized(2, *H2C) + b"{", [408]),
    "no body after a go-ahead": (sized(2, "Expect: 100-continue"), [100, 408]),
    "half a body after a 401": (sized(9, key="wrong") + b"{", [401]),
    "half a body after a 413": (sized(10**12) + b"{", [413]),
}


def test_stalled_connections_are_closed(impatient, connect):
    stalled = {name: connect(sent) for name, (sent, _) in STALLS.items()}
    assert {name: statuses_until_closed(connection) for name, connection in stalled.items()} == {
        name: statuses for name, (_, statuses) in STALLS.items()
    }


@pytest.mark.parametrize(
    ("start", "drop"),
    [
        (b"GET /", b"a"),
        (sized(10**6), b" "),
        (sized(10**6, key="no"), b" "),
        (head(line="GET /healthz"), b"\r\n"),
    ],
    ids=["head", "body", "refused body", "blank lines"],
)
def test_a_trickle_does_not_keep_a_connection_open(impatient, connect, start, drop):
    connection = connect(start)
    with pytest.raises(ConnectionError):
        wait_until(lambda: connection.sendall(drop), 10)


def test_a_client_that_reads_no_reply_is_dropped_quietly(service, impatient, connect, capsys, caplog):
    service.call("GET", "/openapi.json")
    connection = connect(head(line="GET /openapi.json") * 200)
    with pytest.raises(ConnectionError):
        wait_until(lambda: connection.sendall(b"\r\n"), 10)
    service.get("trending")
    assert "Error" not in "".join(capsys.readouterr()) + caplog.text


def test_neither_a_busy_connection_nor_one_that_waits_for_the_server_is_closed(service, impatient, connect):
    body, updater = b"{}".ljust(200_000), service.updater
    service.state.loader.updater = None  # as while it starts
    try:
        waiting = [connect(sized(2) + b"{}"), connect(sized(len(body)) + body[:100_000])]
        polite, busy = connect(sized(2, "Expect: 100-continue")), connect()
        for _ in range(30):
            busy.sendall(head(line="GET /healthz"))
            assert reply(busy)[0] == 200
            time.sleep(0.02)
    finally:
        service.state.loader.updater = updater
    waiting[1].sendall(body[100_000:])
    polite.sendall(b"{}")
    assert [reply(connection)[0] for connection in (*waiting, polite)] == [200] * 3


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_listening_on_every_ipv6_address_takes_ipv4_too():
    with listen("::", 0) as listener:
        with socket.create_connection(("127.0.0.1", listener.getsockname()[1]), timeout=10):
            accepted, (peer, *_) = listener.accept()
        accepted.close()
    assert peer == "::ffff:127.0.0.1"
