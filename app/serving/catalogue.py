"""The projects of a view with their status, from which it builds the scoring state."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from app.data.amounts import UsualAmounts
from app.data.candidates import Candidates
from app.data.dataset import PROJECT_ARRAYS, Projects, project_values
from app.data.selection import Selector
from app.data.status import HALF_LIVES, StatusParams, decay, sigma
from app.data.vocabulary import GrowingVocabulary
from app.domain.clauses import IDS
from app.domain.rows import ProjectRow
from app.domain.schedule import is_open_or_scheduled
from app.domain.status import Status
from app.domain.values import Micros, to_iso
from app.models.forecast.model import ForecastModel
from app.models.registry import unfitted
from app.models.snapshot import Snapshot
from app.models.text.model import TextModel
from app.numerics.arrays import Doubles
from app.numerics.buffers import Buffers
from app.serving.amendments import Amendments
from app.serving.attribute_store import Attributes, AttributeStore
from app.serving.filters import Columns, FoldedVocabulary
from app.serving.forecasts import Forecasts
from app.serving.interaction_store import InteractionStore, ViewInteractions
from app.serving.search_index import FullIndex
from app.serving.shortlisting import prepare
from app.serving.state import CandidateOrder, ScoringState
from app.serving.text_store import TextStore
from app.serving.visit_store import VisitStore
from app.store.sql.database import Connection
from app.store.sql.texts import texts_of

STATE_SECONDS = 1.0  # how far momentum may decay before the scoring state is rebuilt
CANDIDATES_PER_SECOND = 50_000  # more are rebuilt less often, so that it stays a small share of a core

_SIGMA, _AS_OF, _BACKERS, _WEIGHTED, _FUNDED, _MOMENTUM = 0, 1, 2, 3, 4, slice(5, None)
_NO_STATUS = (np.nan, 0.0, 0.0, 0.0, 0.0, *[0.0] * len(HALF_LIVES))


class Catalogue:
    """One thread at a time changes it and then calls `publish`. Readers use `state`."""

    def __init__(self, snapshot: Snapshot, params: StatusParams, interactions: InteractionStore) -> None:
        self._snapshot, self._params = snapshot, params
        self.vocabularies = {name: GrowingVocabulary(base) for name, base in vars(snapshot.names).items()}
        self.ids, self.creators, self.places = itemgetter("projects", "creators", "places")(self.vocabularies)
        # No id is empty, so this row is nobody's. It lets kernels be warmed on an empty database.
        self.spare_row = self.ids.add("")
        self.interactions, self._interactions_seen = ViewInteractions(interactions, self.ids), 0
        self.visit_store = VisitStore(snapshot, self.ids)
        models = snapshot.models
        self.text_store = TextStore(models.ranker.fitted.text if models else TextModel(), snapshot.columns)
        self.attribute_store, self.full_index = AttributeStore(), FullIndex(self.ids)
        self._folded = {
            "category": FoldedVocabulary(self.vocabularies["categories"]),
            "location": FoldedVocabulary(self.places),
        }
        self._forecast = snapshot.models.forecast if snapshot.models else ForecastModel()
        self.statuses: dict[str, Status] = {}
        self._projects = snapshot.projects
        self._status = np.tile(_NO_STATUS, (len(self._projects), 1))
        self._order, self._buffers = CandidateOrder(snapshot.columns, self.ids.id), Buffers()
        self.as_of: Micros | None = None
        self._changed = True  # status or visits, since the last rebuild
        self._is_written = False
        self._written, self._unbuilt = set[int](), set[int]()  # project rows, since `state` and that rebuild
        self._amendments: Amendments | None = None  # while the state is large
        self.state: ScoringState

    def put_projects(self, records: Iterable[ProjectRow]) -> None:
        records = list(records)
        rows = [self.ids.add(record.id) for record in records]
        values = project_values(records, lambda name, texts: list(map(self.vocabularies[name].add, texts)))
        arrays = {  # requests in flight still read the old ones
            name: self._buffers.updated(
                name, getattr(self._projects, name), len(self.ids), rows, values[name], source.missing
            )
            for name, source in PROJECT_ARRAYS.items()
        }
        self._projects, self._is_written = Projects(**arrays), True
        self._written.update(rows)
        self._unbuilt.update(rows)
        self.attribute_store.put(rows, records)
        self._grow_status()

    def read_texts(self, connection: Connection, project_ids: Iterable[str]) -> None:
        """Of projects that were just put."""
        ids = [one for one in project_ids if self.ids.row(one) not in self.text_store.skipped]
        self.text_store.put(self._projects, list(map(self.ids.row, ids)), texts_of(connection, ids))

    def put_statuses(self, changes: Mapping[str, Status | None], as_of: Micros) -> None:
        rows = [self.ids.add(project_id) for project_id in changes]
        self._grow_status()
        for row, (project_id, status) in zip(rows, changes.items(), strict=True):
            if status is None:
                self.statuses.pop(project_id, None)
                self._status[row] = _NO_STATUS
            else:
                self.statuses[project_id], seconds = status, status.as_of / 1e6
                weighted = status.backers if status.weighted_backers is None else status.weighted_backers
                funded = status.funded or 0.0
                self._status[row] = status.sigma, seconds, status.backers, weighted, funded, *status.momentum
        self.as_of = as_of
        self._changed |= bool(changes)

    def update_visits(self, connection: Connection, usual: UsualAmounts, now: float) -> None:
        self._changed |= self.visit_store.update(connection, usual, now)
        seen, self._interactions_seen = self._interactions_seen, self.interactions.store.progress.revision
        self._changed |= seen != self._interactions_seen

    def _grow_status(self) -> None:
        if (missing := len(self.ids) - len(self._status)) > 0:
            self._status = np.vstack((self._status, np.tile(_NO_STATUS, (missing + 1024, 1))))

    def publish(self, now: float, *, exactly: bool = False, patient: bool = False) -> None:
        """Make `state` reflect every write. With `exactly`, any move of the clock counts as a change.

        A `patient` caller leaves status and the clock to `renew` in a large catalogue.
        """
        if len(self.ids) > len(self._projects):
            self.put_projects(())
        is_large = self._amendments is not None
        if not (is_large and patient) and (self._is_stale(now, 0.0 if exactly else STATE_SECONDS)):
            self._rebuilding(now)()(now)
        elif self._is_written:
            (self._amend if is_large else self._rebuilding(now)())(now)
        if not self._changed and (as_of := self._status_time()) != self.state.status_as_of:
            self.state = replace(self.state, status_as_of=as_of)

    def renew(self, clock: Callable[[], float], lock: AbstractContextManager[object]) -> None:
        """Rebuild a large state when it is due. `lock` guards changes, and is not held for the slow part."""
        with lock:
            if self._amendments is None:
                return
            seconds = STATE_SECONDS * max(len(self.state.candidates) / CANDIDATES_PER_SECOND, 1.0)
            is_first_status = self.as_of is not None and self.state.status_as_of is None
            if abs((now := clock()) - self.state.candidates.now) < seconds and not is_first_status:
                return
            build = self._rebuilding(now)
        install = build()
        with lock:
            install(clock())

    def _status_time(self) -> str | None:
        return None if self.as_of is None else to_iso(self.as_of)

    def _is_stale(self, now: float, seconds: float) -> bool:
        return self._changed or 0 < abs(now - self.state.candidates.now) >= seconds

    def _amend(self, now: float) -> None:
        assert self._amendments
        rows = np.array(sorted(self._written), np.int32)
        self._update_folded()
        self.state = self._amendments.apply(self.state, self._projects, self.text_store.index, rows, now)
        self._written, self._is_written = set(), False

    def _rebuilding(self, now: float) -> Callable[[], Callable[[float], None]]:
        """Reads what changes may touch. The next step is slow and reads no more; the last sets `state`."""
        projects, as_of, texts = self._projects, self._status_time(), self.text_store.index
        is_newer = is_open_or_scheduled(projects.opens, projects.closes, now)
        is_newer[self._snapshot.columns] = False
        index = self._order.index(np.flatnonzero(is_newer).astype(np.int32))
        rows, visits = index.project_rows, self.visit_store.visits
        status, attributes = self._status.take(rows, axis=0), self.attribute_store.of(rows)
        attention, reindex = (
            self.interactions.attention(rows, now),
            self.attribute_store.search_index.reindexing(),
        )
        self._update_folded()
        self._changed, self._unbuilt = False, set()

        def build() -> Callable[[float], None]:
            try:
                parts = *self._statuses(status, projects.goal[rows], now), visits, self._params
                candidates = Candidates(now, projects, rows, index.id_order, *parts, None, texts, attention)
                models = self._snapshot.models
                scorers = models.bind(candidates) if models else unfitted(candidates)
                funded, selector = (
                    status[:, _FUNDED] + 0.0 * projects.goal[rows],
                    Selector(scorers.candidates),
                )
                columns = self._columns_of(scorers.candidates, funded, attributes)
                state, amendments = (
                    ScoringState(index, scorers.candidates, selector, scorers, as_of, columns),
                    None,
                )
                if selector.retrieves:
                    prepare(scorers, selector)
                    if self._amendments:
                        columns.forecasts.follow(self.state.columns.forecasts)
                    amendments = Amendments(self.ids.id, self.attribute_store, self._columns_of)
                    state = amendments.with_room(state)
                return partial(self._install, state, amendments, reindex())
            except BaseException:
                self._changed = True
                raise

        return build

    def _install(
        self, state: ScoringState, amendments: Amendments | None, reindexed: Callable[[], None], now: float
    ) -> None:
        """With the writes that came while it was built."""
        reindexed()
        is_written = self._projects is not state.candidates.projects
        if is_written:
            amendments = amendments or Amendments(self.ids.id, self.attribute_store, self._columns_of)
            rows = np.array(sorted(self._unbuilt), np.int32)
            state = amendments.apply(state, self._projects, self.text_store.index, rows, now)
        self.state, self._amendments, self._written, self._is_written = state, amendments, set(), False

    def _statuses(
        self, status: Doubles, goals: Doubles, now: float
    ) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        # Until its first slice, a project has the status of one that nobody has backed.
        unbacked = sigma(0.0 * goals, np.zeros(len(goals)), self._params)
        sigmas = np.where(np.isnan(status[:, _SIGMA]), unbacked, status[:, _SIGMA])
        momentum = np.ascontiguousarray(status[:, _MOMENTUM].T * decay(status[:, _AS_OF], now))
        return sigmas, status[:, _BACKERS].copy(), status[:, _WEIGHTED].copy(), momentum

    def _update_folded(self) -> None:
        for vocabulary in self._folded.values():
            vocabulary.update()

    def _columns_of(self, candidates: Candidates, funded: Doubles, attributes: Attributes) -> Columns:
        codes: dict[str, Callable[[str], list[int]]] = {
            name: vocabulary.codes for name, vocabulary in self._folded.items()
        }
        ids, creators = self.ids, self.creators
        codes |= {IDS: lambda name: [ids.row(name)], "creator": lambda name: [creators.row(name)]}
        return Columns(candidates, funded, attributes, codes, Forecasts(self._forecast, candidates, funded))
