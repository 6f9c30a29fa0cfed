"""Looking many backers up in a snapshot at once, for groups and exports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.history import Histories
from app.data.selection import Exclusions
from app.data.vocabulary import Bytes, as_text, find_rows
from app.models.snapshot import Snapshot
from app.numerics.arrays import UNKNOWN, Offsets, kernel


@kernel()
def _gather(source: Bytes, count: int, backers: Any, owners: Any, edges: Any) -> Any:
    """Step by step over all the backers, so that their cache misses overlap."""
    indptr, project_rows, times, homes = edges
    bounds, name = np.zeros(count + 1, np.int64), 0
    for at in range(len(source)):
        if source[at] == 0:
            name += 1
            bounds[name] = at + 1
    rows, _ = find_rows(backers[0], backers[1], backers[2], 0, source, bounds, False)
    creators, _ = find_rows(owners[0], owners[1], owners[2], 0, source, bounds, False)

    locations = np.full(count, UNKNOWN, np.int32)
    for at, row in enumerate(rows):
        bounds[at + 1] = bounds[at]
        if row != UNKNOWN:
            locations[at] = homes[row]
            bounds[at + 1] += indptr[row + 1] - indptr[row]
    their_rows, their_times = np.empty(bounds[count], np.int32), np.empty(bounds[count])
    for at, row in enumerate(rows):
        for edge in range(bounds[at + 1] - bounds[at]):
            their_rows[bounds[at] + edge] = project_rows[indptr[row] + edge]
            their_times[bounds[at] + edge] = times[indptr[row] + edge]
        if bounds[at + 1] == bounds[at]:
            rows[at] = UNKNOWN
    return rows, bounds, their_rows, their_times, locations, creators


class BackerIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        names, backed = snapshot.names, snapshot.backed
        vocabularies = ((one.text, one.indptr, one.slots) for one in (names.backers, names.creators))
        edges = backed.indptr, backed.project_rows, backed.times, snapshot.backer_location
        self._arrays = *vocabularies, edges

    def look_up(self, backer_ids: Sequence[str]) -> tuple[Histories, Exclusions]:
        """As of the snapshot. The arrays are the caller's own."""
        *parts, creators = _gather(as_text(backer_ids), len(backer_ids), *self._arrays)
        histories = Histories(*parts)
        return histories, Exclusions(histories.indptr, histories.project_rows, creators)


def spliced(
    indptr: Offsets, values: NDArray[Any], changed: Mapping[int, NDArray[Any]]
) -> tuple[Offsets, Any]:
    """The rows of a CSR structure, with some of them replaced. `changed` is in ascending order."""
    lengths, kept_from = np.diff(indptr), 0
    parts: list[NDArray[Any]] = []
    for index, run in changed.items():
        parts += values[kept_from : indptr[index]], run
        lengths[index], kept_from = len(run), indptr[index + 1]
    return np.append(0, lengths.cumsum()), np.concatenate([*parts, values[kept_from:]])
