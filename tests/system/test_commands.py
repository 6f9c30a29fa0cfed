"""Starting, stopping and checking, as an operator does."""

import json
import re
import signal
import socket
import stat

import httpx
import psutil
import pytest

from tests.processes import Product
from tests.servers import free_port, wait_until


@pytest.fixture
def product(tmp_path):
    with Product(tmp_path) as product:
        yield product


def logs_left(product):
    return [path for ending in ("wal", "shm") for path in (product.folder / "data").glob(f"*.db-{ending}")]


@pytest.mark.parametrize(
    ("setting", "value"),
    [("damping", "1.5"), ("slice_seconds", "soon"), ("database_url", "mysql://user:hunter2@localhost/db")],
)
def test_a_bad_setting_stops_the_start_with_one_line(product, setting, value):
    (line,) = product.run("serve", "--port", 0, status=1, **{setting: value}).stderr.splitlines()
    assert line.startswith(f"crowdrec: CROWDREC_{setting.upper()}") and "hunter2" not in line


def test_an_unreachable_database_and_a_port_in_use_are_one_line_too(product):
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db"
    (line,) = product.run("worker", status=1, database_url=url).stderr.splitlines()
    assert "database is unavailable" in line and "hunter2" not in line
    assert "failed   database" in product.run("doctor", status=1, database_url=url).stdout
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (line,) = product.run("serve", "--port", taken.getsockname()[1], status=1).stderr.splitlines()
    assert "cannot listen" in line


def test_a_generated_key_is_private_shown_once_and_needed(product):
    first = product.start("api", api_key=None).ready()
    key = (path := product.folder / "data" / "admin.key").read_text().strip()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    second = product.start("api", api_key=None).ready()
    assert first.output().count(key) == 1 and key not in second.output()
    assert second.client.get("/v1/trending").status_code == 401
    assert second.client.get("/v1/trending", headers={"Authorization": f"Bearer {key}"}).json()["items"] == []
    logged = [json.loads(line) for line in second.output().splitlines() if line.startswith("{")]
    assert [entry["status"] for entry in logged if "request_id" in entry][-1] == 401


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_serve_leaves_no_child_even_in_the_middle_of_a_refit(product, files, ending):
    product.run("import", files)
    server = product.start("serve").ready()
    server.client.post("/v1/refits")
    children = wait_until(lambda: len(found := server.children()) == 2 and found)
    server.popen.send_signal(ending)
    assert server.popen.wait(20) == (-ending if ending == signal.SIGKILL else 0)
    if ending == signal.SIGKILL:
        psutil.wait_procs(children, 20)
    assert all(not child.is_running() or child.status() == "zombie" for child in children)
    assert "Traceback" not in server.output()
    assert ending == signal.SIGKILL or not logs_left(product)


def test_replicas_that_stop_together_leave_no_log(product):
    processes = [product.start("api"), product.start("worker")]
    processes[0].ready().client.put("/v1/backers/b1", json={}).raise_for_status()
    wait_until(lambda: "making slices" in processes[1].output())
    assert logs_left(product)
    for process in processes:
        process.popen.terminate()
    assert [process.popen.wait(20) for process in processes] == [0, 0] and not logs_left(product)


def test_an_interrupted_import_leaves_no_log(product, files):
    importing = product.start("import", str(files))
    wait_until(lambda: logs_left(product))
    importing.popen.terminate()
    importing.popen.wait(20)
    assert not logs_left(product)


def test_the_demo_serves_its_printed_request_and_touches_no_real_data(product):
    nowhere = f"postgresql://127.0.0.1:{free_port()}/real"
    demo = product.start("serve", "--demo", api_key=None, database_url=nowhere).ready()
    header, url = wait_until(
        lambda: re.search(r'curl -H "Authorization: (.+)" "(.+)"', demo.output())
    ).groups()
    with httpx.Client(headers={"Authorization": header}, trust_env=False) as client:
        assert [item["source"] for item in client.get(url).json()["items"]] == ["default"] * 3
        wait_until(lambda: client.get(f"{demo.url}/v1/overview").json()["worker"]["pledges_since_snapshot"])
    assert not (product.folder / "data").exists()


def test_doctor_and_export_follow_a_deployment_from_nothing_to_damage(product, files):
    assert "there is none yet" in product.run("doctor").stdout
    product.run("import", files)
    assert "run `crowdrec train`" in product.run("doctor").stdout
    assert "is active" in product.run("train").stdout
    assert "passes its checksums" in product.run("doctor").stdout
    assert "Wrote and checked" in product.run("backup", "kept").stdout and not logs_left(product)
    (product.folder / "ids.txt").write_bytes(b"\xef\xbb\xbfb1\r\n\r\n b2 \r\n")
    assert (
        "3 lists (6 rows)"
        in product.run("export", "a.csv", "--ids-file", "ids.txt", "--id", "b3", "--limit", 2).stdout
    )
    assert "limit" in product.run("export", "a.csv", "--limit", 0, status=1).stderr
    next((product.folder / "data" / "snapshots").glob("*/columns.npy")).write_bytes(b"")
    assert "columns.npy has 0 bytes" in product.run("doctor", status=1).stdout
    (product.folder / "data" / "crowdrec.db").write_bytes(b"scrambled" * 1000)
    assert "failed   database" in product.run("doctor", status=1).stdout
    assert "is active" in product.run("restore", "kept").stdout
    assert "passes its checksums" in product.run("doctor").stdout and not logs_left(product)
