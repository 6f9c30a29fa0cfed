"""How many connections each API process has, in memory that they and the parent share."""

import mmap
import os

_FIELDS = range(3)
CROWDED = 1.25  # times the connections of the least busy process


class ConnectionCounts:
    """A process writes only its own count of closed ones, and the parent all else, so there is no lock."""

    def __init__(self, descriptor: int, processes: int) -> None:
        os.ftruncate(descriptor, size := 8 * len(_FIELDS) * processes)
        cells = memoryview(mmap.mmap(descriptor, size)).cast("q")
        self._handed, self._closed, self._ready = (cells[field :: len(_FIELDS)] for field in _FIELDS)

    def reset(self, number: int) -> None:
        self._ready[number] = self._handed[number] = self._closed[number] = 0

    def set_ready(self, number: int, is_ready: bool) -> None:
        self._ready[number] = is_ready

    def count_handed(self, number: int) -> None:
        self._handed[number] += 1

    def count_closed(self, number: int) -> None:
        self._closed[number] += 1

    def open(self, number: int) -> int:
        return self._handed[number] - self._closed[number]

    def ready(self) -> list[int]:
        return [number for number, is_ready in enumerate(self._ready) if is_ready]

    def least_busy_first(self) -> list[int]:
        """Those that are starting or silent come last."""
        return sorted(range(len(self._ready)), key=lambda number: (-self._ready[number], self.open(number)))

    def is_crowded(self, number: int) -> bool:
        """As it is when it took over the clients of a process that has been replaced since."""
        return any(self.open(number) > CROWDED * self.open(other) + 1 for other in self.ready())
