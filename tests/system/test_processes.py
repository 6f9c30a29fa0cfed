"""What a process needs from the system, and how it ends."""

import subprocess
import sys

import pytest

from tests import processes
from tests.processes import COMMAND, Product
from tests.servers import wait_until

ENTRY_POINTS = {
    "command": COMMAND[-1],
    "child": "from app.services.children import run_as_child; run_as_child(lambda deployment: None)",
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_a_sigterm_that_comes_after_the_work_is_done_changes_nothing(tmp_path, entry_point):
    late = "import atexit, signal; atexit.register(signal.raise_signal, signal.SIGTERM)"
    command = [sys.executable, "-P", "-c", f"{late}; {ENTRY_POINTS[entry_point]}", "--version"]
    environment = Product(tmp_path).environment({"log_level": "warning"})
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_low_soft_limit_on_open_files_does_not_keep_a_new_snapshot_from_serving(
    trained, tmp_path, monkeypatch
):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))"  # 200 holds only one
    monkeypatch.setattr(processes, "COMMAND", [*COMMAND[:-1], f"{limit}; {COMMAND[-1]}"])
    with Product(tmp_path) as product:
        api = product.start("api").ready()
        snapshot_id = trained.train().snapshot_id
        trained.post("snapshots", snapshot_id, "activate")
        wait_until(lambda: snapshot_id in api.output(), what="the swap")
        assert "Too many open files" not in api.output()
        assert api.client.get("/v1/overview").json()["snapshot"] == snapshot_id
