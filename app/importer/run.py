"""Loading files. All are read and understood first, so one that cannot be leaves the database untouched."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from app.domain.errors import InvalidError, NotFoundError
from app.domain.rows import Outcome
from app.importer import placeholders
from app.importer.kinds import KINDS
from app.importer.loading import prepare
from app.importer.mapping import UnknownKindError, plain_name
from app.importer.options import ImportOptions
from app.importer.rejects import Rejection, Rejects
from app.importer.sources import is_data_file
from app.importer.staging import Staged, stage
from app.importer.throttle import Throttle
from app.importer.validation import check_batch
from app.importer.values import state_spellings
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.store.files.engine import Engine, open_engine
from app.store.files.writer import ending_of
from app.store.sql.merge import Arrival
from app.store.sql.privacy import REJECTS_NAME

__all__ = ["FileSummary", "ImportOptions", "ImportSummary", "import_paths"]

REJECTS_SHOWN = 10
_NO_OPTIONS = ImportOptions()
_DUMP_KINDS = ("erasures", "exposures")  # a folder with files of these kinds is a dump


@dataclass(frozen=True)
class FileSummary:
    path: Path
    kind: str
    mapping: dict[str, str]  # the column of each field that has one
    ignored: list[str]
    notes: list[str]
    new: int
    updated: int
    unchanged: int  # the stored record says the same
    stale: int  # the stored record, or another row of the file, is newer
    erased: int  # about a backer who was erased
    rejected: int


@dataclass(frozen=True)
class ImportSummary:
    files: list[FileSummary]
    notes: list[str]
    first_rejections: list[Rejection]
    rejects_path: Path | None

    @property
    def rejected(self) -> int:
        return sum(file.rejected for file in self.files)


def import_paths(
    deployment: Deployment,
    paths: Iterable[Path],
    options: ImportOptions = _NO_OPTIONS,
    progress: Progress = silent,
) -> ImportSummary:
    """Load files, and the data files in folders. Running it again, as after a kill, is always safe."""
    found = _files_in(paths)
    _check_options(options, found)
    with open_engine() as engine:
        run = _Import(deployment, engine, Rejects(engine), options, progress, deployment.now())
        files = run.read(found)
        outcomes = run.load(files)
        rejected = run.rejects.counts()
        rejects_path = options.rejects or (deployment.settings.data_dir / REJECTS_NAME if rejected else None)
        if rejects_path:
            run.rejects.save(rejects_path)
        summaries = [
            FileSummary(
                *(file.path, file.kind.name, file.mapping, file.ignored, file.notes),
                new=counts[Outcome.CREATED],
                updated=counts[Outcome.UPDATED],
                unchanged=counts[Outcome.DUPLICATE],
                stale=counts[Outcome.STALE],
                erased=counts[Outcome.ERASED],
                rejected=rejected.get(str(file.path), 0),
            )
            for file, counts in zip(files, outcomes, strict=True)
        ]
        return ImportSummary(summaries, run.notes, run.rejects.first(REJECTS_SHOWN), rejects_path)


def _files_in(paths: Iterable[Path]) -> dict[Path, bool]:
    """Each file, and whether it was named itself rather than through its folder."""
    found: dict[Path, bool] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise NotFoundError(f"{path}: there is no such file or folder")
        if not path.is_dir():
            found[path] = True
        elif inside := sorted(filter(is_data_file, path.iterdir())):
            found = {**found, **{file: found.get(file, False) for file in inside}}
        else:
            raise NotFoundError(f"{path}: the folder has no CSV, TSV, JSON, JSON Lines or Parquet file")
    return found


def _check_options(options: ImportOptions, files: Iterable[Path]) -> None:
    if options.rejects:
        ending_of(options.rejects)
        if options.rejects.resolve() in map(Path.resolve, files):
            cause = f"--rejects would overwrite {options.rejects}, which is among the files to import"
            raise InvalidError(cause)
    known = state_spellings("projects", {}) | state_spellings("pledges", {})
    for state in options.states.values():
        if plain_name(state) not in known:
            raise InvalidError(f"--state: {state!r} is none of {', '.join(dict.fromkeys(known.values()))}")


@dataclass
class _Import:
    deployment: Deployment
    engine: Engine
    rejects: Rejects
    options: ImportOptions
    progress: Progress
    started_at: int
    notes: list[str] = field(default_factory=list)

    def read(self, found: dict[Path, bool]) -> list[Staged]:
        files, skipped, for_sqlite = [], [], self.deployment.database.is_sqlite
        for number, (path, named) in enumerate(found.items()):
            self.progress(f"reading {path.name}", number / len(found))
            try:
                table = f"file{number}"
                files.append(stage(self.engine, self.rejects, path, table, self.options, for_sqlite))
            except UnknownKindError as error:
                if named:
                    raise
                self.rejects.forget(path)
                skipped.append(error)
        if skipped and not files:
            raise skipped[0]
        self.notes += [f"Skipped {error}" for error in skipped]
        for name in self.options.columns.keys() - {name for file in files for name in file.maps_used}:
            pair = f"{name}={self.options.columns[name]}"
            raise InvalidError(f"--map {pair}: no file has that column and is of a kind with that field")
        return sorted(files, key=lambda file: list(KINDS).index(file.kind.name))

    def load(self, files: Sequence[Staged]) -> list[Counter[Outcome]]:
        database = self.deployment.database
        throttle = Throttle(database, self.deployment.now, self.options.dry_run)
        outcomes: list[Counter[Outcome]] = []
        pledged: set[str] = set()
        recorded: set[str] = set()
        has_placeholders = False
        kinds = {(file.path.parent, file.kind.name) for file in files}
        for number, file in enumerate(files):
            is_dump = all((file.path.parent, kind) in kinds for kind in _DUMP_KINDS)
            # A microsecond apart, so that of two files' undated versions the later file's wins every time.
            arrival = Arrival(self.started_at - (len(files) - 1 - number), file.saved_at, is_dump)
            outcomes.append(Counter())
            for done, batch in file.batches(self.engine, throttle.rows):
                self.progress(f"loading {file.path.name}", done)
                columns = check_batch(file, batch, self.rejects, arrival)
                if file.kind.name == "pledges":
                    pledged.update(columns["project_id"])
                elif file.kind.name == "projects":
                    recorded.update(columns["id"])
                    has_placeholders |= placeholders.PLACEHOLDER_TIME in columns["updated_at"]
                if rows := len(next(iter(columns.values()))):
                    put = prepare(database, file.kind, columns, file.mapping)
                    outcomes[-1].update(throttle.write(put, arrival, rows))
        if recorded and not has_placeholders:  # a dump's placeholders are not real projects
            self._close_placeholders(throttle)
        self._add_placeholders(throttle, pledged - recorded, any(kind == "projects" for _, kind in kinds))
        return outcomes

    def _close_placeholders(self, throttle: Throttle) -> None:
        if not self.options.dry_run and self.deployment.read(placeholders.has_placeholders):
            count = throttle.write(placeholders.close_placeholders, Arrival(self.started_at, self.started_at))
            note = f"{count:,} placeholder projects are not in the project file, and are no longer open."
            self.notes.append(note)

    def _add_placeholders(self, throttle: Throttle, project_ids: set[str], has_project_file: bool) -> None:
        if not (missing := self.deployment.read(placeholders.unrecorded, project_ids)):
            return
        add = partial(placeholders.add_placeholders, project_ids=missing)
        if not has_project_file and throttle.write(add, Arrival(self.started_at, self.started_at)):
            self.notes.append(
                f"There is no project file, so {len(missing):,} projects that pledges name count as open. "
                "Import one to keep ended campaigns out of the lists."
            )
        else:
            self.notes.append(
                f"{len(missing):,} projects that the pledges name have no record, such as {min(missing)!r}. "
                "They are learned from, but not recommended."
            )
