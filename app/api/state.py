"""What the requests of one app share: its view, its counts, and the bounds on what may be in flight."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from secrets import token_hex
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from app.api.loader import ViewLoader
from app.api.metrics import PoolReport
from app.api.traffic import Traffic
from app.domain.errors import UnavailableError
from app.serving.updater import ViewUpdater
from app.settings import Settings

MAX_WAITING = 128  # requests that wait for a thread or for the database
MAX_BODY_BYTES_HELD = 32 << 20
CPU_THREADS, INTERACTION_THREADS = 2, 32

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
                raise UnavailableError("the server is overloaded; try again shortly")
            self._left -= total - held
            held = total

        grow_to(amount)
        try:
            yield grow_to
        finally:
            self._left += held


class AppState:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.loader, self.traffic = settings, ViewLoader(settings), Traffic()
        self.pool_report: Callable[[], PoolReport] | None = None  # under --workers; it waits for the others
        # Separate, so that writes stuck behind a slow database never keep a list from being served.
        self._sql_waiting, self._cpu_waiting = Budget(MAX_WAITING), Budget(MAX_WAITING)
        self._interactions_waiting = Budget(MAX_WAITING)
        self._interaction_threads = CapacityLimiter(INTERACTION_THREADS)
        self._cpu_threads, self.health_threads = CapacityLimiter(CPU_THREADS), CapacityLimiter(1)
        self.body_bytes = Budget(MAX_BODY_BYTES_HELD)
        self._process, self._requests = token_hex(6), count()

    @property
    def updater(self) -> ViewUpdater:
        if self.loader.updater is None:
            raise UnavailableError("the server is not serving yet, or has stopped")
        return self.loader.updater

    def new_id(self) -> str:
        return f"{self._process}{next(self._requests):x}"

    async def run_sql(self, work: Callable[[], Result]) -> Result:
        with self._sql_waiting.taking():
            return await to_thread.run_sync(work)

    async def run_interactions(self, work: Callable[[], Result]) -> Result:
        """With threads and a budget of their own, so that a flood of them takes none from pledges."""
        with self._interactions_waiting.taking():
            return await to_thread.run_sync(work, limiter=self._interaction_threads)

    async def run_cpu(self, work: Callable[[], Result]) -> Result:
        """Run long in-memory work off the event loop."""
        with self._cpu_waiting.taking():
            return await to_thread.run_sync(work, limiter=self._cpu_threads)
