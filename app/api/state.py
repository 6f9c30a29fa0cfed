"""What the requests of one app share: its view, its counts, and the bounds on what may be in flight."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from secrets import token_hex
from typing import TypeVar

from anyio import CapacityLimiter, move_on_after, to_thread

from app.api.loader import ViewLoader
from app.api.metrics import PoolReport
from app.api.replicas import Reporter
from app.api.traffic import Traffic
from app.domain.errors import UnavailableError
from app.services.health import WriteLockWatch
from app.serving.updater import ViewUpdater
from app.settings import Settings

MAX_WAITING, QUEUE_SECONDS = 1_000, 10.0  # requests in one queue, and how long each may wait for a thread
MAX_BODY_BYTES_HELD = 32 << 20
CPU_THREADS, SQL_THREADS, WRITE_THREADS, INTERACTION_THREADS = 2, 40, 8, 32
OVERLOADED = "the server is overloaded; try again shortly"

Result = TypeVar("Result")


class Budget:
    """A bound on what requests in flight may hold. One that would pass it is shed, and never waits."""

    def __init__(self, size: int) -> None:
        self._left = size

    @contextmanager
    def taking(self, amount: int = 1) -> Iterator[Callable[[int], None]]:
        """Yields a function that raises the amount held to a new total."""
        held = 0

        def grow_to(total: int) -> None:
            nonlocal held
            if total - held > self._left:
                raise UnavailableError(OVERLOADED)
            self._left -= total - held
            held = total

        grow_to(amount)
        try:
            yield grow_to
        finally:
            self._left += held


class Queue:
    """Threads for one kind of work. A burst waits its turn, and only what would wait too long is shed."""

    def __init__(self, threads: int) -> None:
        self._waiting, self._threads = Budget(MAX_WAITING), CapacityLimiter(threads)

    async def run(self, work: Callable[[], Result]) -> Result:
        with self._waiting.taking(), move_on_after(QUEUE_SECONDS):  # work that has begun is never cut short
            return await to_thread.run_sync(work, limiter=self._threads)
        raise UnavailableError(OVERLOADED)


class AppState:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.traffic = settings, Traffic()
        self.reporter = Reporter(self.traffic)
        self.loader = ViewLoader(settings, self.reporter)
        self.pool_report: Callable[[], PoolReport] | None = None  # under --workers; it waits for the others
        # Separate, so that stuck writes hold up no list, no other read and no operator, and so that
        # a flood of interactions takes no thread from pledges.
        self.run_write, self.run_interactions = Queue(WRITE_THREADS).run, Queue(INTERACTION_THREADS).run
        self.run_sql, self.run_cpu = Queue(SQL_THREADS).run, Queue(CPU_THREADS).run
        self.run_health = Queue(1).run
        self.write_lock = WriteLockWatch()
        self.body_bytes = Budget(MAX_BODY_BYTES_HELD)
        self._process, self._requests = token_hex(6), count()

    @property
    def updater(self) -> ViewUpdater:
        if self.loader.updater is None:
            raise UnavailableError("the server is not serving yet, or has stopped")
        return self.loader.updater

    def new_id(self) -> str:
        return f"{self._process}{next(self._requests):x}"
