"""Reading a file of the lists that a platform showed. They are for an evaluation, and are never stored."""

from pathlib import Path
from typing import Any, NamedTuple

from app.domain.errors import InvalidError, NotFoundError
from app.domain.values import Micros
from app.importer.kinds import LOGGED_LISTS
from app.importer.options import ImportOptions
from app.importer.rejects import Rejects
from app.importer.sources import Input
from app.importer.staging import Stager
from app.importer.validation import check_batch
from app.store.files.engine import open_engine
from app.store.sql.merge import Arrival

BATCH_ROWS = 100_000


class LoggedRows(NamedTuple):
    backer_ids: list[str]
    times: list[Micros]
    project_ids: list[str]
    ranks: list[int]
    notes: list[str]


def read_logged_lists(path: Path, options: ImportOptions) -> LoggedRows:
    if not path.is_file():
        raise NotFoundError(f"{path}: there is no such file")
    columns: dict[str, list[Any]] = {field: [] for field in LOGGED_LISTS.fields}
    with open_engine() as engine:
        rejects = Rejects(engine)
        staged = Stager(engine, rejects).stage(Input(path), "logged", options, LOGGED_LISTS)
        for name in options.columns.keys() - staged.maps_used:
            raise InvalidError(f"--map {name}={options.columns[name]}: {path} has no such field and column")
        for _, batch in staged.batches(engine, lambda: BATCH_ROWS):
            for field, values in check_batch(staged, batch, rejects, Arrival(0, 0)).items():
                columns[field] += values
        notes = [
            f"Rows of {path.name} left out: {sum(rejects.counts().values()):,}. Line {one.line}: {one.cause}."
            for one in rejects.first(1)
        ]
    if not columns["rank"]:
        raise InvalidError(" ".join([f"{path}: it has no usable row.", *notes]))
    return LoggedRows(columns["backer_id"], columns["time"], columns["project_id"], columns["rank"], notes)
