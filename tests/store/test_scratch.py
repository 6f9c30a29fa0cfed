"""What an import, a dump and an export leave on the disk when they are killed."""

import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from app.exporter.dump import dump
from app.settings import Settings
from app.store.scratch import PREFIX, scratch_folder
from tests.importing import opened
from tests.servers import wait_until

PLEDGES = "project_id,backer_id\np1,private-person\n,private-person\n"
OPENING = """
import sys
from pathlib import Path
from app.services.deployment import Deployment
from app.settings import Settings

def pause_at(wanted):
    def progress(stage, done):
        if stage.startswith(wanted):
            print("paused", flush=True)
            sys.stdin.read()
    return progress

deployment = Deployment.open(Settings(data_dir="data"))
"""
WORK = {
    "import": """
from app.importer.run import import_paths
import_paths(deployment, ["pledges.csv"], progress=pause_at("loading"))
""",
    "dump": """
from app.exporter.dump import dump
dump(deployment, Path("out"), "csv", pause_at("writing opt_outs"))
""",
    "export": """
from app.exporter.lists import Request, export
export(deployment, Request(Path("out/lists.csv")), pause_at("writing the file"))
""",
}


@pytest.fixture
def importer(tmp_path):
    (tmp_path / "out").mkdir()
    with opened(Settings(data_dir=tmp_path / "data"), tmp_path) as importer:
        importer.load("pledges.csv", PLEDGES)
        yield importer


@contextmanager
def paused(folder, work):
    with subprocess.Popen(
        [sys.executable, "-P", "-c", OPENING + WORK[work]],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "out")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        process_group=0,
    ) as process:
        assert b"paused\n" in iter(process.stdout.readline, b"")
        yield process


def scratch_in(folder):
    return list((folder / "out").glob(f"{PREFIX}*"))


def readable(folder):
    files = [path for path in (folder / "out").rglob("*") if path.is_file()]
    return any(b"private-person" in path.read_bytes() for path in files)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("work", WORK)
def test_scratch_data_is_private_and_goes_with_a_killed_process(importer, tmp_path, work):
    with paused(tmp_path, work) as process:
        assert scratch_in(tmp_path) and {mode(path) for path in (tmp_path / "out").iterdir()} == {0o700}
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not scratch_in(tmp_path), 10, "the removal")
    assert not readable(tmp_path)


@pytest.mark.parametrize(("work", "has_names"), [("import", False), ("dump", True)])
def test_the_next_run_clears_up_after_a_killed_container_but_not_a_living_run(
    importer, tmp_path, work, has_names
):
    with paused(tmp_path, work) as process:
        [folder] = scratch_in(tmp_path)
        with scratch_folder(tmp_path / "out"):
            assert (folder / "files").exists()
        for victim in (*psutil.Process(process.pid).children(), process):
            victim.kill()
    assert folder.exists() and readable(tmp_path) == has_names
    dump(importer.deployment, tmp_path / "out")
    assert not scratch_in(tmp_path)


def test_only_their_owner_reads_dumps_and_rejected_rows(importer, tmp_path):
    files = dump(importer.deployment, tmp_path / "out")
    assert {mode(path) for path in (*files, tmp_path / "data" / "rejected-rows.csv")} == {0o600}
