"""The projects of a view with their status, and the immutable state that requests are scored against."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from app.data.amounts import UsualAmounts
from app.data.candidates import Candidates
from app.data.dataset import project_values
from app.data.selection import Selector
from app.data.status import HALF_LIVES, StatusParams, decay, sigma
from app.data.vocabulary import GrowingVocabulary
from app.domain.clauses import IDS
from app.domain.list_ids import ID_HASH_BYTES, id_hash
from app.domain.rows import ProjectRow
from app.domain.status import Status
from app.domain.values import Micros, to_iso
from app.models.forecast.model import ForecastModel
from app.models.registry import Scorers, unfitted
from app.models.snapshot import Snapshot, candidate_rows
from app.models.text.model import TextModel
from app.numerics.arrays import Doubles, Rows
from app.serving.attribute_store import AttributeStore
from app.serving.filters import Columns, FoldedVocabulary
from app.serving.forecasts import Forecasts
from app.serving.interaction_store import InteractionStore, ViewInteractions
from app.serving.text_store import TextStore
from app.serving.visit_store import VisitStore
from app.store.sql.database import Connection
from app.store.sql.texts import texts_of

ID_HASH = np.dtype(f"S{ID_HASH_BYTES}")  # a thousand fit in a URL, and those of open projects do not collide
STATE_SECONDS = 1.0  # how far momentum may decay before the scoring state is rebuilt

_SIGMA, _AS_OF, _BACKERS, _WEIGHTED, _FUNDED, _MOMENTUM = 0, 1, 2, 3, 4, slice(5, None)
_NO_STATUS = (np.nan, 0.0, 0.0, 0.0, 0.0, *[0.0] * len(HALF_LIVES))


@dataclass(frozen=True)
class CandidateIndex:
    """Which project is at each candidate index."""

    project_rows: Rows
    ids: list[str]
    id_order: Rows
    hashes: NDArray[np.bytes_]  # stand for the ids in a paging cursor


@dataclass(frozen=True)
class ScoringState:
    """One consistent state of the candidates. A request reads only one."""

    index: CandidateIndex
    candidates: Candidates
    selector: Selector
    scorers: Scorers
    status_as_of: str | None
    columns: Columns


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
        self.attribute_store = AttributeStore()
        self._folded = {
            "category": FoldedVocabulary(self.vocabularies["categories"]),
            "location": FoldedVocabulary(self.places),
        }
        self._forecast = snapshot.models.forecast if snapshot.models else ForecastModel()
        self.statuses: dict[str, Status] = {}
        self._projects = snapshot.projects
        self._status = np.tile(_NO_STATUS, (len(self._projects), 1))
        self._labels: dict[int, tuple[str, bytes]] = {}
        self.as_of: Micros | None = None
        self._changed = True
        self._index: CandidateIndex | None = None
        self.state: ScoringState

    def put_projects(self, records: Iterable[ProjectRow]) -> None:
        records = list(records)
        rows = [self.ids.add(record.id) for record in records]
        values = project_values(records, lambda name, texts: list(map(self.vocabularies[name].add, texts)))
        # A copy, because requests in flight still read the old arrays.
        self._projects, self._changed = self._projects.updated(len(self.ids), rows, values), True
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

    def publish(self, now: float) -> None:
        if len(self.ids) > len(self._projects):
            self.put_projects(())
        as_of = None if self.as_of is None else to_iso(self.as_of)
        if self._changed or abs(now - self.state.candidates.now) >= STATE_SECONDS:
            self.state, self._changed = self._state_at(now, as_of), False
        elif as_of != self.state.status_as_of:
            self.state = replace(self.state, status_as_of=as_of)

    def _index_at(self, now: float) -> CandidateIndex:
        fitted = self._snapshot.columns
        newer = np.setdiff1d(candidate_rows(self._projects, now), fitted, assume_unique=True)
        rows = np.concatenate((fitted, newer))
        if self._index is None or not np.array_equal(rows, self._index.project_rows):
            self._labels = {row: self._labels.get(row) or self._id_and_hash(row) for row in rows.tolist()}
            ids = [project_id for project_id, _ in self._labels.values()]
            hashes = np.array([hashed for _, hashed in self._labels.values()], ID_HASH)
            id_order = np.argsort(sorted(range(len(ids)), key=ids.__getitem__)).astype(np.int32)
            self._index = CandidateIndex(rows, ids, id_order, hashes)
        return self._index

    def _id_and_hash(self, row: int) -> tuple[str, bytes]:
        project_id = self.ids.id(row)
        return project_id, id_hash(project_id)

    def _state_at(self, now: float, as_of: str | None) -> ScoringState:
        index, projects, params = self._index_at(now), self._projects, self._params
        rows = index.project_rows
        status: Doubles = self._status[rows]
        # Until its first slice, a project has the status of one that nobody has backed.
        unbacked = sigma(0.0 * projects.goal[rows], np.zeros(len(rows)), params)
        sigmas = np.where(np.isnan(status[:, _SIGMA]), unbacked, status[:, _SIGMA])
        momentum = np.ascontiguousarray(status[:, _MOMENTUM].T * decay(status[:, _AS_OF], now))
        backers = status[:, _BACKERS].copy(), status[:, _WEIGHTED].copy()
        statuses, visits = (sigmas, *backers, momentum), self.visit_store.visits
        live = None, self.text_store.index, self.interactions.attention(rows, now)
        candidates = Candidates(now, projects, rows, index.id_order, *statuses, visits, params, *live)
        models = self._snapshot.models
        scorers = models.bind(candidates) if models else unfitted(candidates)
        columns = self._columns_of(scorers.candidates, status[:, _FUNDED] + 0.0 * projects.goal[rows])
        return ScoringState(index, scorers.candidates, Selector(scorers.candidates), scorers, as_of, columns)

    def _columns_of(self, candidates: Candidates, funded: Doubles) -> Columns:
        for vocabulary in self._folded.values():
            vocabulary.update()
        codes: dict[str, Callable[[str], list[int]]] = {
            name: vocabulary.codes for name, vocabulary in self._folded.items()
        }
        ids, creators = self.ids, self.creators
        codes |= {IDS: lambda name: [ids.row(name)], "creator": lambda name: [creators.row(name)]}
        attributes = self.attribute_store.of(candidates.project_rows)
        return Columns(candidates, funded, attributes, codes, Forecasts(self._forecast, candidates, funded))
