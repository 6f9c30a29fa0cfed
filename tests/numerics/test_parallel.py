import os
import subprocess
import sys
from itertools import count

import pytest

from app.numerics import parallel
from app.numerics.parallel import Threads, in_background
from app.store.files.engine import open_engine


def test_threads_keep_the_order_and_read_only_a_little_ahead():
    started = count()
    results = Threads(2).map(pow, 2, (next(started) for _ in range(1000)))
    assert [next(results) for _ in range(4)] == [1, 2, 4, 8]
    assert next(started) <= 7


def test_background_work_reports_only_while_awaited_and_stops_when_cancelled():
    reports = []

    def work(progress):
        while not reports:
            progress("walk", 0.5)
        return "solved"

    with pytest.raises(KeyboardInterrupt), in_background(work, lambda *report: reports.append(report)):
        raise KeyboardInterrupt
    with in_background(work, lambda *report: reports.append(report)) as result:
        assert not reports
        assert (result(), reports) == ("solved", [("walk", 0.5)])


V1, V2 = "4:cpu,cpuacct:/docker/abc\n3:cpuset:/\n0::/\n", "0::/system.slice/crowdrec.service\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        (V2, {"system.slice/crowdrec.service/cpu.max": "50000 100000\n"}, 1),
        (V2, {"system.slice/crowdrec.service/cpu.max": "8 1\n", "system.slice/cpu.max": "4 1\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "6\n", "cpu/docker/abc/cpu.cfs_period_us": "1\n"}, 6),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        (None, {}, 64),
    ],
)
def test_threads_keep_to_the_cpu_quota(tmp_path, monkeypatch, groups, files, cores):
    for name, text in (files | ({"own": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(parallel, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(parallel, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert Threads().count == cores
    with open_engine() as engine:
        assert engine.run("SELECT current_setting('threads')") == [(min(cores, 2),)]


@pytest.mark.parametrize("cores", [1, 2])
def test_arrow_keeps_to_the_cpu_quota_and_blas_to_one_thread(tmp_path, cores):
    (tmp_path / "own").write_text("0::/\n")
    (tmp_path / "cpu.max").write_text(f"{cores}00000 100000\n")
    program = """
from pathlib import Path
import app.cli.main
from app.numerics import parallel
parallel.OWN_CGROUPS, parallel.CGROUP_ROOT = Path("own"), Path()
parallel.limit_library_threads()
import numpy, pyarrow, threadpoolctl
print(pyarrow.cpu_count(), *{pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    printed = subprocess.check_output([sys.executable, "-P", "-c", program], cwd=tmp_path, env=environment)
    assert printed.decode().split() == [str(min(cores, parallel.usable_cores())), "1"]
