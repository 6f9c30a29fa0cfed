"""Loading files. All are read and understood first, so one that cannot be leaves the database untouched."""

import gc
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path

from app.domain.errors import InvalidError, NotFoundError
from app.domain.rows import Outcome
from app.importer import placeholders
from app.importer.detection import UnknownKindError, is_plain, named_kinds
from app.importer.kinds import KINDS
from app.importer.loading import prepare
from app.importer.mapping import field_of
from app.importer.options import SKIP, FileOptions, ImportOptions, options_for, save_mapping
from app.importer.rejects import Rejection, Rejects
from app.importer.sources import Input, is_data_file
from app.importer.staging import Staged, Stager
from app.importer.throttle import Throttle
from app.importer.totals import Totals
from app.importer.validation import check_batch, derive_ids, latest_only, settle_signs
from app.numerics.parallel import Progress, silent
from app.services.deployment import Deployment
from app.store.files.engine import Engine, open_engine
from app.store.files.workbook import sheets_of
from app.store.files.writer import ending_of
from app.store.sql import journal, records, tables
from app.store.sql.database import any_row
from app.store.sql.merge import Arrival
from app.store.sql.privacy import REJECTS_NAME

__all__ = ["FileSummary", "ImportOptions", "ImportSummary", "import_paths", "undo_import"]

GC_OBJECTS = 200_000  # between collections, each of which walks a batch's rows and finds no cycle
REJECTS_SHOWN = 10
IDS_COMPARED = 1_000  # of each file, with the stored pledges
UNDONE = ("projects", "rewards", "backers", "groups", "memberships", "pledges", "interactions")
_OVERLAP = {
    "same": "Pledges that came both with and without an id, and count once: {:,}.",
    "doubtful": "Pledges that may now count twice: {:,}. Each came with and without an id, at times up to a "
    "day apart; check --timezone.",
}
_NO_OPTIONS = ImportOptions()


@dataclass(frozen=True)
class FileSummary:
    path: Path
    kind: str
    plan: FileOptions
    ignored: list[str]
    notes: list[str]
    rejected: int
    new: int
    updated: int
    unchanged: int  # the stored record says the same
    stale: int  # the stored record, or another row of the file, is newer
    erased: int  # about a backer who was erased


@dataclass(frozen=True)
class ImportSummary:
    files: list[FileSummary]
    totals: Totals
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
    if target := options.rejects:
        ending_of(target)
        if target.resolve() in map(Path.resolve, found):
            raise InvalidError(f"--rejects would overwrite {target}, which is among the files to import")
    with open_engine() as engine, ExitStack() as exits:
        exits.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(GC_OBJECTS)
        run = _Import(deployment, engine, Rejects(engine), options, progress, deployment.now())
        files, totals = run.read(found), Totals(deployment.now(), deployment.read(placeholders.currencies))
        outcomes = run.load(files, totals)
        totals.find_largest_backer(engine, files)
        rejected = run.rejects.counts()
        rejects_path = options.rejects or (deployment.settings.data_dir / REJECTS_NAME if rejected else None)
        if rejects_path:
            run.rejects.save(rejects_path)
        summaries = []
        for file, counts in zip(files, outcomes, strict=True):
            path = file.origin.path
            about = path, file.kind.name, file.plan, file.ignored, file.notes, rejected.get(str(path), 0)
            summaries.append(FileSummary(*about, *(counts[outcome] for outcome in Outcome)))
        return ImportSummary(summaries, totals, run.notes, run.rejects.first(REJECTS_SHOWN), rejects_path)


def undo_import(deployment: Deployment) -> Counter[tuple[str, str]]:
    """How many records of each kind were removed or restored. If it is cut short, it can be run again."""
    throttle = Throttle(deployment.database, deployment.now, dry_run=False)
    if not deployment.read(any_row, tables.import_writes.c.revision > 0):
        raise NotFoundError("there is no import to take back: only the last one can be, and only once")
    done = Counter[tuple[str, str]]()
    while (some := throttle.write(partial(journal.undo_some, most=throttle.rows()))) is not None:
        throttle.took(some.total())
        done += some
    return done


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
            raise NotFoundError(f"{path}: the folder has no CSV, TSV, JSON, Parquet or Excel file")
    return found


def _check_used(options: FileOptions, files: Sequence[Staged]) -> None:
    for name in options.columns.keys() - {name for file in files for name in file.maps_used}:
        pair = f"{name}={options.columns[name]}"
        raise InvalidError(f"--map {pair}: no file has that column and is of a kind with that field")
    for name in (*options.constants, *options.units, *options.lists):
        if not any(field_of(name, file.kind) for file in files):
            raise InvalidError(f"no file is of a kind with the field {name!r}")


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
        stager, options = Stager(self.engine, self.rejects, self.deployment.database.is_sqlite), self.options
        inputs = [Input(path, sheet) for path in found for sheet in sheets_of(path)]
        named = {
            (one.file.parent, kinds[0]) for one in filter(is_plain, inputs) if (kinds := named_kinds(one))
        }
        files, skipped, decided = [], [], {one.path.name: FileOptions(SKIP) for one in inputs}
        for number, origin in enumerate(inputs):
            self.progress(f"reading {origin.path.name}", number / len(inputs))
            if (own := options_for(origin.path.name, options)).kind == SKIP:
                continue
            if own.kind not in (None, *KINDS):
                raise InvalidError(f"{own.kind!r} is no kind; --kind is one of {', '.join(KINDS)}")
            is_asked_for = found[origin.file] and not origin.sheet
            taken = [kind for folder, kind in named if folder == origin.file.parent and not is_asked_for]
            try:
                files.append(stager.stage(origin, f"file{number}", own, KINDS.get(own.kind or ""), taken))
            except UnknownKindError as error:
                if is_asked_for:
                    raise
                self.rejects.forget(origin.path)
                skipped.append(error)
                continue
            decided[origin.path.name] = files[-1].plan
            if options.mapping:
                _check_used(own, files[-1:])
        if skipped and not files:
            raise skipped[0]
        self.notes += [f"Skipped {error}" for error in skipped]
        _check_used(options, files)
        self._check_ids([file for file in files if file.kind.name == "pledges" and "id" in file.fields])
        if not (options.kind or options.mapping):
            self._check_titles([f for f in files if "title" in f.fields and not found[f.origin.file]])
        if options.save_mapping:
            save_mapping(options.save_mapping, decided)
        return sorted(files, key=lambda file: list(KINDS).index(file.kind.name))

    def _check_titles(self, files: Sequence[Staged]) -> None:
        """Two tables are about different things if they share most ids, but neither fields nor titles."""
        for one, other in combinations(files, 2):
            fewest = f"least((SELECT count(*) FROM {one.table}), (SELECT count(*) FROM {other.table}))"
            differ = f"bool_and(a.title <> b.title) AND 2 * count(*) > {fewest}"
            joined = f"SELECT {differ} FROM {one.table} a JOIN {other.table} b USING (id)"
            if one.fields != other.fields and self.engine.run(joined)[0][0]:
                raise InvalidError(
                    f"{other.origin.path}: its ids in {other.plan.columns['id']!r} have other titles in "
                    f"{one.origin.path.name}; name the files to import, or give a --mapping"
                )

    def _check_ids(self, files: Sequence[Staged]) -> None:
        """Pledges of two campaigns that have one id would overwrite each other."""
        if not (files := [file for file in files if not file.dumped and not file.plan.allow_moves]):
            return
        given = " UNION ALL ".join(
            f"SELECT id, project_id FROM {file.table} WHERE id <> ''" for file in files
        )
        some = dict(self.engine.run(f"FROM ({given}) LIMIT {IDS_COMPARED}"))
        stored = self.deployment.read(records.rows_with, tables.pledges.c.id, some)
        moved = [(row.id,) for row in stored if row.project_id != some[row.id]]
        clashing = moved if 2 * len(moved) > len(stored) else []
        if len(files) > 1 or files[0].has_repeats:
            shared = f"SELECT id FROM ({given}) GROUP BY id HAVING min(project_id) <> max(project_id)"
            clashing += self.engine.run(f"{shared} ORDER BY id LIMIT 1")
        for (key,) in clashing:
            column, project = map(files[-1].plan.columns.get, ("id", "project_id"))
            raise InvalidError(
                f"{files[-1].origin.path}: the id {key!r} in {column!r} is in two campaigns. If each numbers "
                f"its own pledges, give --map 'pledges.id={f'{project}+{column}' if project else ''}'; "
                "if pledges moved, give --allow-moves"
            )

    def load(self, files: Sequence[Staged], totals: Totals) -> list[Counter[Outcome]]:
        database = self.deployment.database
        throttle = Throttle(database, self.deployment.now, self.options.dry_run)
        throttle.import_id = throttle.write(journal.start)
        outcomes: list[Counter[Outcome]] = []
        overlap: Counter[str] = Counter()
        pledged: set[str] = set()
        recorded: set[str] = set()
        has_placeholders = False
        for number, file in enumerate(files):
            # A microsecond apart, so that of two files' undated versions the later file's wins every time.
            arrival = Arrival(
                self.started_at - (len(files) - 1 - number), file.saved_at, file.origin.is_in_dump
            )
            outcomes.append(Counter())
            for done, batch in file.batches(self.engine, throttle.rows):
                self.progress(f"loading {file.origin.path.name}", done)
                columns = check_batch(file, batch, self.rejects, arrival)
                if are_derived := file.kind.name == "pledges" and None in columns["id"]:
                    derive_ids(columns)
                if file.kind.name == "pledges":
                    pledged.update(columns["project_id"])
                elif file.kind.name == "projects":
                    recorded.update(columns["id"])
                    has_placeholders |= placeholders.PLACEHOLDER_TIME in columns["updated_at"]
                if file.has_repeats or are_derived:
                    columns, superseded = latest_only(file.kind, columns)
                    outcomes[-1] += superseded
                if rows := len(next(iter(columns.values()))):
                    if "currency" in file.fields and not file.dumped:
                        settle_signs(columns, totals.currencies)
                    totals.add(file.kind.name, columns)
                    put = prepare(database, file, columns, are_derived, overlap)
                    outcomes[-1].update(throttle.write(put, arrival, file.kind.name in UNDONE))
                    throttle.took(rows)
        self.notes += [_OVERLAP[what].format(count) for what, count in overlap.items() if count]
        are_real = recorded and not has_placeholders  # a dump's placeholders are not real projects
        if are_real and not self.options.dry_run and self.deployment.read(placeholders.has_placeholders):
            count = throttle.write(placeholders.close_placeholders)
            note = f"{count:,} placeholder projects are not in the project file, and are no longer open."
            self.notes.append(note)
        self._add_placeholders(throttle, pledged - recorded, any(f.kind.name == "projects" for f in files))
        return outcomes

    def _add_placeholders(self, throttle: Throttle, project_ids: set[str], has_project_file: bool) -> None:
        if not (missing := self.deployment.read(placeholders.unrecorded, project_ids)):
            return
        add = partial(placeholders.add_placeholders, project_ids=missing)
        if not has_project_file and throttle.write(add):
            self.notes.append(
                f"There is no project file, so {len(missing):,} projects that pledges name count as open. "
                "Import one to keep ended campaigns out of the lists."
            )
        else:
            self.notes.append(
                f"{len(missing):,} projects that the pledges name have no record, such as {min(missing)!r}. "
                "They are learned from, but not recommended."
            )
