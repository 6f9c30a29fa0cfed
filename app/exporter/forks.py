"""Shards of Python code on every core. Threads would take turns, and a view cannot be sent anywhere."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from multiprocessing import get_context, parent_process
from typing import Any

from app.domain.errors import UnavailableError
from app.numerics.parallel import Result, Shard, Shared, in_order, usable_cores

_work: Callable[[Any], Any]  # set only in a forked process


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
    os._exit(1)


def _begin(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops them
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _run(shard: object) -> Any:
    return _work(shard)


@dataclass(frozen=True)
class Forks:
    """A `Runner` whose processes inherit `shared`. The function must use no connection and take no lock."""

    # Elsewhere the system's own libraries do not survive a fork.
    count: int = field(default_factory=lambda: usable_cores() if sys.platform == "linux" else 1)

    def map(
        self, function: Callable[[Shared, Shard], Result], shared: Shared, shards: Iterable[Shard]
    ) -> Iterator[Result]:
        work, shards = partial(function, shared), iter(shards)
        if self.count == 1:
            yield from map(work, shards)
            return
        yield from map(work, islice(shards, 1))  # so kernels are loaded once, and a small job forks nothing
        pool = ProcessPoolExecutor(self.count, get_context("fork"), _begin, (work,))
        try:
            yield from in_order((pool.submit(_run, shard) for shard in shards), self.count)
        except BrokenProcessPool:
            raise UnavailableError("a process was killed, perhaps for want of memory; run it again") from None
        finally:
            pool.shutdown(cancel_futures=True)
