"""What each backer (or group) has backed: the snapshot's edges, and the changes since."""

import struct
from collections.abc import Iterable

import numpy as np

from app.data.dataset import Edges
from app.domain.values import Micros
from app.numerics.arrays import UNKNOWN, Doubles, Offsets, Rows, kernel

NO_ROWS: Rows = np.empty(0, np.int32)
NO_TIMES: Doubles = np.empty(0)

# Packed, an edge takes 16 bytes where tuples would take 150: it matters after a large import.
_EDGE = struct.Struct("dd")


def _packed(project_row: int, time: Micros | None) -> bytes:
    return _EDGE.pack(project_row, np.nan if time is None else time / 1e6)


@kernel()
def _merged(
    rows: Rows, times: Doubles, added: Doubles, order: Offsets, projects: int
) -> tuple[Rows, Doubles]:
    """Ascending distinct rows below `projects`, with the latest time of each."""
    all_rows, all_times = np.empty(len(rows) + len(order), np.int32), np.empty(len(rows) + len(order))
    size = old = new = 0
    while old < len(rows) or new < len(order):
        if new == len(order) or (old < len(rows) and rows[old] <= added[2 * order[new]]):
            row, time = rows[old], times[old]
            old += 1
        else:
            row, time = np.int32(added[2 * order[new]]), added[2 * order[new] + 1]
            new += 1
        if size and all_rows[size - 1] == row:
            all_times[size - 1] = np.fmax(all_times[size - 1], time)
        elif row < projects:
            all_rows[size], all_times[size] = row, time
            size += 1
    return all_rows[:size], all_times[:size]


class HistoryStore:
    """One thread at a time changes it; any may read. Each owner's entry is replaced in one step."""

    def __init__(self, base: Edges) -> None:
        self._indptr, self._rows, self._times = base.indptr.data, base.project_rows, base.times
        # By owner: whether the snapshot's edges still hold, and the edges added since.
        self.changes: dict[str, tuple[bool, bytes]] = {}

    def add(self, owner_id: str, project_row: int, time: Micros | None) -> None:
        holds, edges = self.changes.get(owner_id, (True, b""))
        self.changes[owner_id] = holds, edges + _packed(project_row, time)

    def replace(self, owner_id: str, edges: Iterable[tuple[int, Micros | None]]) -> None:
        self.changes[owner_id] = False, b"".join(_packed(*edge) for edge in edges)

    def of(self, owner_id: str, owner_row: int, projects: int) -> tuple[Rows, Doubles]:
        """Projects from row `projects` on are newer than the caller's state, and are left out."""
        change = self.changes.get(owner_id)
        if owner_row == UNKNOWN or (change and not change[0]):
            rows, times = NO_ROWS, NO_TIMES
        else:
            start, stop = self._indptr[owner_row], self._indptr[owner_row + 1]
            rows, times = self._rows[start:stop], self._times[start:stop]
        if change is None:
            return rows, times
        added = np.frombuffer(change[1])
        return _merged(rows, times, added, added[::2].argsort(), projects)
