"""Taking writes into a large scoring state at the cost of the projects written, with no rebuild.

Eligibility, filters, caps, search and similar projects follow at once. The models' scores stay as they were
until the next rebuild, and until then a new campaign is one that they know nothing of.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.candidates import Candidates
from app.data.dataset import Projects
from app.data.history import GroupQuery, History
from app.data.status import sigma
from app.data.text.index import TextIndex
from app.domain.list_ids import id_hash
from app.domain.schedule import is_open_or_scheduled
from app.numerics.arrays import UNKNOWN, Doubles, Rows
from app.numerics.buffers import Buffers
from app.serving.attribute_store import Attributes, AttributeStore
from app.serving.filters import Columns
from app.serving.history_store import NO_ROWS
from app.serving.state import CandidateIndex, ScoringState

MakeColumns = Callable[[Candidates, Doubles, Attributes], Columns]


class Amendments:
    """Of one rebuilt state. Each is applied to the one before."""

    def __init__(self, id_of: Callable[[int], str], attributes: AttributeStore, columns: MakeColumns) -> None:
        self._id_of, self._attributes, self._columns, self._buffers = id_of, attributes, columns, Buffers()

    def with_room(self, state: ScoringState) -> ScoringState:
        """The same state, copied once so that no write has to be the first to. It reads no store."""
        candidates, columns = state.candidates, state.columns
        nothing = columns.attributes._replace(entries=columns.attributes.entries[:0])
        return self._applied(
            state, candidates.projects, candidates.texts, NO_ROWS, candidates.now, lambda _: nothing
        )

    def apply(
        self, state: ScoringState, projects: Projects, texts: TextIndex | None, rows: Rows, now: float
    ) -> ScoringState:
        """`rows` are distinct, and hold all that was written since `state`."""
        return self._applied(state, projects, texts, rows, now, self._attributes.of)

    def _applied(
        self,
        state: ScoringState,
        projects: Projects,
        texts: TextIndex | None,
        rows: Rows,
        now: float,
        attributes_of: Callable[[Rows], Attributes],
    ) -> ScoringState:
        old, updated, count = state.candidates, self._buffers.updated, len(state.candidates)
        is_known = rows < len(old.index_of)
        is_known[is_known] = old.index_of[rows[is_known]] != UNKNOWN
        added = rows[~is_known & is_open_or_scheduled(projects.opens[rows], projects.closes[rows], now)]
        rows, size = np.concatenate((rows[is_known], added)), count + len(added)
        places = np.arange(count, size, dtype=np.int32)
        index_of = updated("index_of", old.index_of, len(projects), added, places, UNKNOWN)
        indices, no_goal = index_of[rows], 0.0 * projects.goal[rows]

        def longer(name: str, array: NDArray[Any], values: Any = None) -> NDArray[Any]:
            return (
                updated(name, array, size) if values is None else updated(name, array, size, places, values)
            )

        def changed(name: str, array: NDArray[Any], values: Any) -> NDArray[Any]:
            return updated(name, array, size, indices, values)

        ids = list(map(self._id_of, added.tolist()))
        state.index.ids[count:] = ids
        index = CandidateIndex(
            longer("project_rows", old.project_rows, added),
            state.index.ids,
            longer("id_order", old.id_order, places),
            longer("hashes", state.index.hashes, list(map(id_hash, ids))),
        )
        counts = "backers", "weighted_backers", "momentum", "attention"
        candidates = replace(
            old,
            projects=projects,
            project_rows=index.project_rows,
            id_order=index.id_order,
            sigma=longer("sigma", old.sigma, sigma(0.0 * projects.goal[added], 0.0 * added, old.params)),
            texts=texts,
            **{name: longer(name, held) for name in counts if (held := getattr(old, name)) is not None},  # type: ignore[arg-type]
        )
        is_open = changed("is_open", old.is_open, projects.is_open(rows, now))
        vars(candidates).update(index_of=index_of, is_open=is_open)  # cached properties
        selector = state.selector.amended(candidates, rows, now, self._buffers)

        funded = longer("funded", state.columns.funded)
        funded = changed("funded", funded, np.nan_to_num(funded[indices]) + no_goal)
        before, theirs = state.columns.attributes, attributes_of(rows)
        if theirs.logs is before.logs:
            attributes = theirs._replace(entries=changed("entries", before.entries, theirs.entries))
        else:  # the store has been compacted
            attributes = attributes_of(index.project_rows)
        columns = self._columns(candidates, funded, attributes)
        columns.forecasts.follow(state.columns.forecasts, indices)
        is_amended = len(projects) > len(state.scorers.candidates.projects) or size > len(
            state.scorers.candidates
        )
        return ScoringState(
            index, candidates, selector, state.scorers, state.status_as_of, columns, is_amended
        )


def known_history(state: ScoringState, history: History) -> History:
    """Without the projects that are newer than the state's scorers."""
    known, (_, rows, times, _, browsing) = len(state.scorers.candidates.projects), history
    if browsing is not None and not (is_known := browsing.events["project"] < known).all():
        browsing = browsing._replace(events=browsing.events[is_known]) if is_known.any() else None
    stop = rows.searchsorted(known)
    return History(history.backer_row, rows[:stop], times[:stop], history.location, browsing)


def known_group(state: ScoringState, query: GroupQuery) -> GroupQuery:
    members = [known_history(state, member) for member in query.members]
    _, rows, times, *_ = known_history(state, History(UNKNOWN, query.project_rows, query.times, UNKNOWN))
    return GroupQuery([one for one in members if len(one.project_rows)], rows, times, query.aggregation)
