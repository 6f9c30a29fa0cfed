"""How independent shards of work are run: on threads here, or by any other `Runner`."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Protocol, TypeVar

from app.numerics.memory import trim_heap

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
BACKGROUND_NICENESS = 3

Shared = TypeVar("Shared")
Shard = TypeVar("Shard")
Result = TypeVar("Result")

Progress = Callable[[str, float], None]
"""A callback given a stage's name and the fraction of it that is done. It may raise to cancel the work."""


def silent(stage: str, done: float) -> None:
    """A `Progress` that does nothing."""


def _give_way() -> None:
    if sys.platform == "linux":  # where a priority is one thread's, and passes to the threads that it starts
        with suppress(OSError):
            os.nice(BACKGROUND_NICENESS)


@contextmanager
def in_background(work: Callable[..., Result], progress: Progress) -> Iterator[Callable[[], Result]]:
    """Start `work(progress=...)` on a thread, and yield a function that waits for its result.

    Its progress is forwarded only during that wait. Leaving the block early cancels it at its next report.
    It gives way to the calling thread, whose work is serial and would otherwise end last.
    """
    awaited, cancelled = Event(), Event()

    def report(stage: str, done: float) -> None:
        if cancelled.is_set():
            raise CancelledError
        if awaited.is_set():
            progress(stage, done)

    def result() -> Result:
        awaited.set()
        return running.result()

    with ThreadPoolExecutor(1, initializer=_give_way) as pool:
        running = pool.submit(work, progress=report)
        try:
            yield result
        finally:
            cancelled.set()


class Steps(ExitStack):
    """Steps that run in the background. `in_turn`, each runs when its result is asked for, to save memory."""

    def __init__(self, in_turn: bool, progress: Progress) -> None:
        super().__init__()
        self._in_turn, self._progress = in_turn, progress

    def start(self, work: Callable[..., Result]) -> Callable[[], Result]:
        def run() -> Result:
            trim_heap()
            return work(progress=self._progress)

        return cache(run) if self._in_turn else self.enter_context(in_background(work, self._progress))


def _quotas() -> Iterator[float]:
    """CPU quotas in cores, of our cgroup and its ancestors. A container may see its own as the root."""
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, names = CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such group here, or its quota is "max"
                quota, period = map(int, " ".join((mount / group / n).read_text() for n in names).split())
                if quota > 0:
                    yield quota / period


def usable_cores() -> int:
    """The cores in the process's affinity mask, or its CPU quota rounded up if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        return min([cores, *map(math.ceil, _quotas())])
    except OSError:  # no cgroups
        return cores


def limit_library_threads() -> None:
    """Libraries size their pools by these variables as they load, and know nothing of quotas.

    BLAS gets one thread: its callers already run side by side, and its idle threads spin on their cores.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))


class Runner(Protocol):
    def map(
        self, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
    ) -> Iterator[Result]:
        """Results in the order of `shards`. `function` is module-level and changes neither argument."""


def in_order(started: Iterable[Future[Result]], ahead: int) -> Iterator[Result]:
    """Unlike Executor.map, this starts only a few shards ahead of the reader, so results do not pile up."""
    running: deque[Future[Result]] = deque()
    for future in started:
        running.append(future)
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@dataclass(frozen=True)
class Threads:
    count: int = field(default_factory=usable_cores)

    def map(
        self, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
    ) -> Iterator[Result]:
        with ThreadPoolExecutor(self.count) as pool:
            yield from in_order((pool.submit(function, shared, shard) for shard in shards), self.count)
