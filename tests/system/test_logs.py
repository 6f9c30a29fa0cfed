import io
import json
import logging
import time
from contextlib import redirect_stderr

import pytest
import structlog

from app.telemetry import configure_logging, log
from tests.processes import Product
from tests.servers import wait_until


def test_a_workers_child_logs_its_scrub_and_its_refit(trained, tmp_path):
    trained.now = time.time() - 120
    trained.delete("backers", "b1")
    trained.post("refits")
    with Product(tmp_path) as product:
        worker = product.start("worker")
        wait_until(lambda: '"refitted"' in worker.output(), 240, "the refit's log line")
    lines = {line["event"]: line for line in map(json.loads, worker.output().splitlines())}
    assert (lines["scrubbed"]["level"], lines["refitted"]["state"]) == ("info", "succeeded")


@pytest.fixture
def own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    before = structlog.get_config()
    yield
    structlog.configure(**before)


def test_logs_follow_standard_error_after_the_stream_that_stood_in_for_it_is_closed(own_logging, capsys):
    with io.StringIO() as stand_in, redirect_stderr(stand_in):
        configure_logging("info")
    log.info("later")
    assert json.loads(capsys.readouterr().err)["event"] == "later"
