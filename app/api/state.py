"""What the requests of one process share: its view, its counts, and the bounds on what may be in flight."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from secrets import token_hex

from anyio import CapacityLimiter

from app.api.traffic import Traffic
from app.domain.errors import UnavailableError
from app.serving.updater import ViewUpdater

MOST_WAITING = 128  # requests that wait for a thread or for the database
MOST_BODY_BYTES_HELD = 32 << 20
LIST_THREADS = 2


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
    def __init__(self) -> None:
        self.updater: ViewUpdater | None = None  # set once the first view is loaded and warm
        self.traffic = Traffic()
        # Apart, so that writes stuck behind a slow database never keep a list from being served.
        self.sql_waiting, self.lists_waiting = Budget(MOST_WAITING), Budget(MOST_WAITING)
        self.body_bytes, self.list_threads = Budget(MOST_BODY_BYTES_HELD), CapacityLimiter(LIST_THREADS)
        self.health_threads = CapacityLimiter(1)
        self._process, self._requests = token_hex(6), count()

    def new_id(self) -> str:
        return f"{self._process}{next(self._requests):x}"
