"""A synthetic platform behind real `crowdrec` processes, for the benchmarks that go through them."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from app.data.synthetic import PlatformSize
from tests.processes import COMMAND, Product

SEED = 23


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    cpu_seconds: float = 0.0


def timed(product: Product, *arguments: object, **settings: Any) -> Cost:
    """A whole command, from its start to its exit, and its peak resident memory."""
    command, start = [*COMMAND, *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(
        command, env=product.environment(settings), cwd=product.folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, arguments
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime)


def cpu_seconds(pid: int) -> float:
    """Of a running process, to the nanosecond. This is how Linux names a process's CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


def snapshot_gigabytes(product: Product) -> float:
    return sum(file.stat().st_size for file in next(product.folder.glob("data/snapshots/*")).iterdir()) / 1e9


@contextmanager
def generated(size: PlatformSize, **settings: Any) -> Iterator[Product]:
    """Its files are in `files`, not yet imported. Settings are the defaults, with no automatic refit."""
    quiet = {"slice_seconds": None, "refit_pledges": 10**9}
    with TemporaryDirectory() as folder, Product(folder, **quiet | settings) as product:
        counts = [f"--{name.replace('_', '-')}={count}" for name, count in asdict(size).items()]
        product.run("generate", "files", *counts, "--seed", SEED)
        yield product


@contextmanager
def trained(size: PlatformSize, **settings: Any) -> Iterator[Product]:
    with generated(size, **settings) as product:
        product.run("import", "files")
        product.run("train")
        yield product


def compile_kernels() -> None:
    """Fill numba's cache, as a deployment's first run does."""
    with TemporaryDirectory() as folder, Product(folder) as product:
        product.load_synthetic()
        product.run("train")
        product.start("api").ready()
        for model in ("default", "personalrank"):
            product.run("export", "lists.parquet", "--model", model)
