"""What 0.1.0 stored wrongly is put right, in its database and in its dump.

The archive has both, of a deployment with a project dated 2031, a project that an undated file suspended,
and an erased backer who had pledged to their own project.
"""

import shutil
from pathlib import Path

import pytest

from app.exporter.dump import dump
from app.importer.run import import_paths
from app.settings import Settings
from tests.harness import Service, event

ARCHIVE = Path(__file__).with_name("released") / "faults-0.1.0.tar.gz"


@pytest.fixture(params=["data", "dump"])
def upgraded(request, tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with Service(Settings(data_dir=tmp_path / ("data" if request.param == "data" else "new"))) as service:
        if request.param == "dump":
            assert not import_paths(service.deployment, [tmp_path / "dump"]).rejected
        service.now += 1
        yield service


def pledged(service, project):
    service.slice()
    return service.get("projects", project, "status")["pledged"]


def test_a_project_dated_in_the_future_takes_pledges_and_stops(upgraded):
    upgraded.pledge("a", "future", amount="5")
    assert pledged(upgraded, "future") == "105"
    assert upgraded.send([event("project", id="future", state="suspended", updated_at=upgraded.time())]) == [
        "updated"
    ]


def test_an_erased_backer_loses_their_last_links_and_keeps_their_retry_protection(upgraded, tmp_path):
    dump(upgraded.deployment, tmp_path / "later", "jsonl")
    text = "".join(file.read_text() for file in (tmp_path / "later").iterdir())
    assert "~erased~" in text and "order-8841" not in text and "the-erased-backer" not in text
    upgraded.put("pledges", "order-8841", project_id="own", backer_id="the-erased-backer", amount="40")
    assert pledged(upgraded, "own") == "40"


@pytest.mark.parametrize("upgraded", ["data"], indirect=True)
def test_an_undated_file_still_resumes_what_an_undated_file_suspended(upgraded, tmp_path):
    (file := tmp_path / "projects.csv").write_text("id,state\npaused,live\n")
    import_paths(upgraded.deployment, [file])
    assert upgraded.get("projects", "paused")["state"] == "live"
