"""Who gets a list, and what is known of them from outside the view: what they were sent, and follow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.data.vocabulary import Vocabulary
from app.domain.errors import InvalidError, NotFoundError
from app.domain.rows import ERASED_PREFIX
from app.domain.values import CLOCK_SKEW
from app.importer.options import ImportOptions
from app.importer.rejects import Rejects
from app.importer.sources import Input, open_source
from app.numerics.arrays import UNKNOWN, Mask, Offsets, Rows, spans
from app.services.deployment import Deployment
from app.services.interactions import retained_since
from app.serving.view import RequestContext
from app.store.files.engine import Engine, open_engine
from app.store.files.writer import create_table, unescape_formula
from app.store.sql.follows import follows_of


def in_batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[first : first + size] for first in range(0, len(ids), size))


def all_backers(context: RequestContext, size: int) -> Iterator[Sequence[str]]:
    """The snapshot's, and then the newcomers."""
    names, store = context.view.snapshot.names.backers, context.view.backer_store
    for first in range(0, len(names), size):
        ids = names.ids(first, first + size)
        yield [name for name in ids if name not in store.merged] if store.merged else ids
    members = {backer_id for group in store.members.values() for backer_id in group}
    changed = members.union(store.backed.changes, store.moved, store.dismissed).difference(store.merged)
    yield from in_batches(sorted(name for name in changed if names.row(name) == UNKNOWN), size)


def all_groups(context: RequestContext) -> list[str]:
    store = context.view.backer_store
    named = {*context.view.snapshot.names.groups.ids(), *store.members, *store.chosen.changes}
    return sorted(named - store.deleted_groups)


def reachable(backer_ids: Sequence[str], left_out: set[str]) -> Sequence[str]:
    """Erased backers, whose id in a snapshot is empty, and their aliases get no list."""
    if all(backer_ids) and left_out.isdisjoint(backer_ids) and ERASED_PREFIX not in "".join(backer_ids):
        return backer_ids
    return [
        name for name in backer_ids if name and name not in left_out and not name.startswith(ERASED_PREFIX)
    ]


class ProjectSets(NamedTuple):
    """Some project rows for each of some backers or groups."""

    owners: Vocabulary
    indptr: Offsets  # (owners + 2,) the last run is empty, and stands for everyone else
    project_rows: Rows

    @classmethod
    def of(cls, owner_ids: Sequence[str], counts: Sequence[int], project_rows: object) -> "ProjectSets":
        return cls(Vocabulary.of(owner_ids), np.cumsum([0, *counts, 0]), np.array(project_rows, np.int32))

    def look_up(self, owner_ids: Sequence[str]) -> tuple[Offsets, Rows]:
        """Their sets in CSR form."""
        if not len(self.project_rows):
            return np.zeros(len(owner_ids) + 1, np.int64), self.project_rows
        rows = Vocabulary.of(owner_ids).rows_in(self.owners)
        rows[rows == UNKNOWN] = len(self.owners)
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        return np.append(0, np.cumsum(lengths)), self.project_rows[spans(self.indptr, rows)]


def followers(deployment: Deployment, context: RequestContext, among: Mask) -> ProjectSets:
    """Of these candidates."""
    project_ids, times = list(compress(context.state.index.ids, among)), retained_since(deployment)
    follows = deployment.read(follows_of, project_ids, times, deployment.now() + CLOCK_SKEW)
    counts, row_of = Counter(backer_id for backer_id, _ in follows), context.view.catalogue.ids.row
    return ProjectSets.of(list(counts), list(counts.values()), [row_of(name) for _, name in follows])


def already_sent(context: RequestContext, paths: Sequence[Path], owner: str) -> ProjectSets:
    """The candidates that these files name for each `owner`, which is `backer_id` or `group_id`.

    What a guest was sent counts for the backer into whom they have been merged since.
    """
    if not paths:
        return ProjectSets.of([], [], [])
    with open_engine() as engine:
        index = context.state.index
        create_table(engine, "candidates", {"id": "text", "project_row": "integer"})
        engine.append("candidates", {"id": index.ids, "project_row": index.project_rows})
        merged = context.view.backer_store.merged if owner == "backer_id" else {}
        create_table(engine, "merged", {"owner": "text", "current_id": "text"})
        engine.append("merged", {"owner": list(merged), "current_id": list(merged.values())})
        create_table(engine, "sent", {"owner": "text", "project_row": "integer"})
        for path in paths:
            if not path.is_file():
                raise NotFoundError(f"{path}: there is no such file")
            try:
                _add_sent(engine, path, owner)
            except InvalidError as error:
                raise InvalidError(f"{path}: {error}") from None
        owner_ids, counts = engine.columns("SELECT owner, count(*) FROM sent GROUP BY owner ORDER BY owner")
        rows = engine.connection.execute(
            "SELECT project_row FROM sent ORDER BY owner, project_row"
        ).fetchnumpy()
        return ProjectSets.of(owner_ids, counts, rows["project_row"])


def _add_sent(engine: Engine, path: Path, owner: str) -> None:
    engine.run("DROP TABLE IF EXISTS rejects")
    source = open_source(engine, rejects := Rejects(engine), Input(path), ImportOptions())
    for rejected in rejects.first(1):
        raise InvalidError(f"line {rejected.line}: {rejected.cause}")
    if not source.columns:  # JSON Lines with no rows
        return
    if not {owner, "project_id"} <= source.cells.keys():
        raise InvalidError(f"a digest that was sent needs the columns {owner} and project_id")
    readings = [(source.cells[owner], source.cells["project_id"])]
    if source.syntax == "table":  # nothing tells whether it was written with --verbatim
        readings.append((unescape_formula(readings[0][0]), unescape_formula(readings[0][1])))
    pairs = " UNION ".join(
        f"SELECT {who} AS owner, {what} AS id FROM {source.relation}" for who, what in readings
    )
    engine.run(
        f"INSERT INTO sent SELECT coalesce(current_id, owner), project_row FROM ({pairs}) "
        "JOIN candidates USING (id) LEFT JOIN merged USING (owner) "
        "WHERE owner <> '' AND NOT contains(owner, chr(0))"
    )
