"""A block of finished lists as arrays, and the columns that they give a digest."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray

from app.data.selection import Lists
from app.models.scorer import ReasonKind
from app.numerics.arrays import UNKNOWN, Floats, Rows
from app.services.deployment import Deployment
from app.serving.postprocess import FALLBACK, PROMOTIONS, RankedList
from app.serving.view import RequestContext
from app.store.files.writer import Schema
from app.store.sql.records import get_projects

SOURCES = None, FALLBACK, *PROMOTIONS  # None: the model
REASONS = get_args(ReasonKind)

ARROW_TYPES = {"text": pa.dictionary(pa.int32(), pa.string()), "integer": pa.int32(), "number": pa.float32()}
_ITEM: Schema = {"rank": "integer", "project_id": "text", "score": "number"}
_LABELS: Schema = {"source": "text", "list_id": "text", "snapshot": "text"}
_OF_PROJECT: Schema = {"title": "text", "deadline": "text"}
_OF_STATUS: Schema = {"pledged": "text", "currency": "text", "funded": "number", "backers": "integer"}
_REASON: Schema = {"reason": "text", "reason_project_id": "text", "reason_title": "text"}


class Items(NamedTuple):
    """Each has the shape (lists, limit). They name nobody."""

    indices: Rows  # a short list ends in UNKNOWN
    scores: Floats
    sources: NDArray[np.int8]  # places in SOURCES
    reasons: Rows  # (2, lists, limit) the main one's place in REASONS, and its project row; or empty

    @classmethod
    def of_block(cls, lists: Lists) -> "Items":
        filled = np.arange(lists.indices.shape[1]) >= lists.placed[:, None]
        return cls(lists.indices, lists.scores, filled.astype(np.int8), np.empty(0, np.int32))

    @classmethod
    def of_lists(cls, lists: Iterable[RankedList], count: int, limit: int, with_reasons: bool) -> "Items":
        items = cls.of_block(Lists.blank(count, limit))
        if with_reasons:
            items = items._replace(reasons=np.full((2, count, limit), UNKNOWN, np.int32))
        codes = {source: code for code, source in enumerate(SOURCES)}
        for at, ranked in enumerate(lists):
            held = at, slice(len(ranked.scores))
            items.indices[held], items.scores[held] = ranked.indices, ranked.scores
            items.sources[held] = [codes.get(source, 0) for source in ranked.sources()]
            for rank, reasons in enumerate(ranked.reasons() if with_reasons else ()):
                if reasons:
                    items.reasons[:, at, rank] = REASONS.index(reasons[0].kind), reasons[0].project_row
        return items

    def filled(self) -> int:
        """How many of the lists have an item."""
        return int(np.count_nonzero(self.indices[:, 0] != UNKNOWN))


def _dictionary(codes: Any, names: Sequence[str] | pa.Array) -> pa.Array:
    """A column that holds each name once. Arrow writes these ten times faster than DuckDB writes text."""
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()), safe=False)


def _column(values: Sequence[Any], kind: str = "text") -> pa.Array:
    """Its values may repeat, or be None."""
    return (
        pa.array(values, pa.string()).dictionary_encode()
        if kind == "text"
        else pa.array(values, ARROW_TYPES[kind])
    )


class DigestColumns:
    def __init__(
        self, deployment: Deployment, context: RequestContext, owner: str, details: bool, reasons: bool
    ) -> None:
        self._deployment, self._view, self._with_reasons = deployment, context.view, reasons
        index, catalogue = context.state.index, context.view.catalogue
        self._projects = pa.array(index.ids, pa.string())
        self._details: list[pa.Array] = []
        self.schema = {owner: "text", **_ITEM, **_LABELS}
        if details:
            held = catalogue.attribute_store.details
            projects = [orjson.loads(held.get(row, b"{}")) for row in index.project_rows.tolist()]
            statuses = [vars(status) if status else {} for status in map(catalogue.statuses.get, index.ids)]
            for schema, records in ((_OF_PROJECT, projects), (_OF_STATUS, statuses)):
                self.schema |= schema
                self._details += [
                    _column([one.get(name) for one in records], kind) for name, kind in schema.items()
                ]
        if reasons:
            self.schema |= _REASON

    def of(
        self, ids: Sequence[str], list_ids: Sequence[str] | pa.Array, items: Items, source: str
    ) -> list[Any]:
        """One row for each item. `source` names the model."""
        listed = items.indices != UNKNOWN
        owners, ranks = (axis.astype(np.int32) for axis in np.nonzero(listed))
        indices = items.indices[listed]
        return [
            _dictionary(owners, ids),
            ranks + 1,
            _dictionary(indices, self._projects),
            items.scores[listed],
            _column([name or source for name in SOURCES]).take(items.sources[listed]),
            _dictionary(owners, list_ids),
            _dictionary(np.zeros_like(owners), [self._view.snapshot_id or ""]),
            *(column.take(indices) for column in self._details),
            *(self._reasons(*items.reasons[:, listed]) if self._with_reasons else ()),
        ]

    def _reasons(self, kinds: Rows, project_rows: Rows) -> list[pa.Array]:
        """A backed project has often ended, so only SQL has its title."""
        rows, places = np.unique(project_rows, return_inverse=True)
        ids = [None if row == UNKNOWN else self._view.catalogue.ids.id(row) for row in rows.tolist()]
        stored = self._deployment.read(get_projects, list(filter(None, ids)))
        titles = [stored[name].title if name in stored else None for name in ids]
        return [
            _column([None, *REASONS]).take(kinds + 1),
            _column(ids).take(places),
            _column(titles).take(places),
        ]
