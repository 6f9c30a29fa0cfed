"""Commands that read and write data files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from app.cli.console import open_deployment, progress_bar
from app.domain.errors import ConflictError, InvalidError
from app.domain.messages import printable
from app.importer.options import DateStyle, DecimalMark, ImportOptions

if TYPE_CHECKING:
    from app.importer.run import FileSummary
    from app.importer.totals import Totals

SOME_REJECTED = 3

commands = typer.Typer()

Format = Annotated[Literal["parquet", "csv", "jsonl"], Option("--format", help="The format of the files.")]
_KIND = Option(help="projects, pledges, rewards, backers, memberships or interactions, if it cannot be told.")
_MAP = Option("--map", metavar="FIELD=COLUMN", help="Fill a field from a column. Repeatable.")
_STATE = Option("--state", metavar="WORD=STATE", help="Read a word as a state. Repeatable.")
_SET = Option("--set", metavar="FIELD=VALUE", help="Give every row this value. Repeatable.")
_UNIT = Option("--unit", metavar="FIELD=UNIT", help="cents, thousands, a factor, or a time zone. Repeatable.")
_SPLIT = Option("--split", metavar="FIELD=MARK", help="Read a field's cells as lists. Repeatable.")
_ANONYMOUS = Option(metavar="WORD", help="A word that stands for no backer. Repeatable.")
_IGNORE = Option(metavar="COLUMN", help="A column that must not be read, or raise a doubt. Repeatable.")
_ALLOW_MOVES = Option("--allow-moves", help="Let a pledge's id go from one campaign to another.")
_MAPPING = Option(metavar="FILE", help="Read the files as this mapping file says, and infer no column.")
_SAVE_MAPPING = Option(metavar="FILE", help="Write what was decided as a mapping file, in TOML.")
_UNDO = Option("--undo", help="Take back the last import, leaving later writes alone.")
_DRY_RUN = Option("--dry-run", help="Report what would happen, and store nothing.")
_REJECTS = Option(help="Where to list rejected rows. Default: rejected-rows.csv in the data folder.")
_SIZE = Option(help="24,000, 2.5 million or 22.5 million pledges.")
_SHAPE = Option(help="Month-long campaigns, campaigns with no deadline, or grant rounds.")
_NOW = Option(help="The moment shown, in UTC. Default: the present. It only shifts the times.")
_OVERWRITE = Option("--overwrite", help="Write even if the folder has data files.")


@commands.command("import")
def import_files(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="Files, or folders of files.")
    ] = None,
    kind: Annotated[str | None, _KIND] = None,
    columns: Annotated[list[str] | None, _MAP] = None,
    states: Annotated[list[str] | None, _STATE] = None,
    constants: Annotated[list[str] | None, _SET] = None,
    units: Annotated[list[str] | None, _UNIT] = None,
    lists: Annotated[list[str] | None, _SPLIT] = None,
    anonymous: Annotated[list[str] | None, _ANONYMOUS] = None,
    ignore: Annotated[list[str] | None, _IGNORE] = None,
    allow_moves: Annotated[bool, _ALLOW_MOVES] = False,
    dates: Annotated[DateStyle | None, Option(help="How to read 03/04/2024, or 45385.")] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark.")] = None,
    timezone: Annotated[str, Option(help="Of times with no offset, such as Europe/Paris.")] = "UTC",
    encoding: Annotated[str, Option(help="Such as cp1252 or utf-16.")] = "utf-8",
    dry_run: Annotated[bool, _DRY_RUN] = False,
    rejects: Annotated[Path | None, _REJECTS] = None,
    mapping: Annotated[Path | None, _MAPPING] = None,
    save_mapping: Annotated[Path | None, _SAVE_MAPPING] = None,
    undo: Annotated[bool, _UNDO] = False,
) -> None:
    """Load CSV, TSV, JSON, JSON Lines, Parquet or Excel files. Text may be gzipped.

    Exit status: 0 all rows loaded, 3 some were rejected, 1 failure.
    """
    from app.importer.run import import_paths

    options = ImportOptions(
        kind=kind,
        columns=pairs_of("--map", columns),
        states=pairs_of("--state", states),
        constants=pairs_of("--set", constants),
        units=pairs_of("--unit", units),
        lists=pairs_of("--split", lists),
        anonymous=tuple(anonymous or ()),
        ignore=tuple(ignore or ()),
        allow_moves=allow_moves,
        dates=dates,
        decimal=decimal,
        timezone=timezone,
        encoding=encoding,
        dry_run=dry_run,
        rejects=rejects,
        mapping=mapping,
        save_mapping=save_mapping,
    )
    if undo:
        if paths or options != ImportOptions():
            raise InvalidError("--undo takes no file and no other option")
        return _undo()
    if not paths:
        raise InvalidError("name a file or a folder to import")
    deployment = open_deployment()
    with progress_bar() as progress:
        summary = import_paths(deployment, paths, options, progress)
    for line in (
        *(line for file in summary.files for line in _report(file)),
        *_totals(summary.totals),
        *summary.notes,
    ):
        _say(line)
    for rejection in summary.first_rejections:
        _say(f"{rejection.file}, line {rejection.line}: {rejection.cause}", err=True)
    if summary.rejected:
        _say(f"Rejected rows ({summary.rejected:,}) are listed in {summary.rejects_path}", err=True)
    if dry_run:
        _say("This was a dry run: nothing was stored.")
    else:
        from app.services.preview import why_none_is_open
        from app.services.status import slice_if_idle

        with progress_bar() as progress:
            progress("counting totals", 0.0)
            slice_if_idle(deployment)
        if cause := why_none_is_open(deployment):
            _say(f"Note: {cause}.")
    raise typer.Exit(SOME_REJECTED if summary.rejected else 0)


def _undo() -> None:
    from app.importer.run import undo_import
    from app.services.status import slice_if_idle

    deployment = open_deployment()
    with progress_bar() as progress:
        progress("taking back the last import", 0.0)
        done = undo_import(deployment)
        slice_if_idle(deployment)
    for (kind, what), count in sorted(done.items()):
        _say(f"{kind}: {count:,} {what}")
    if done:
        _say("Lists follow at once. If a model was trained since the import, run `crowdrec train`.")
    else:
        _say("The last import left nothing to take back.")


@commands.command()
def dump(
    folder: Annotated[Path, Argument(help="A new or empty folder.")], file_format: Format = "parquet"
) -> None:
    """Write all stored data as files that `import` reads back, into either database."""
    from app.exporter import dump

    with progress_bar() as progress:
        written = dump.dump(open_deployment(), folder, file_format, progress)
    _list(written)


@commands.command()
def generate(
    folder: Annotated[Path, Argument(help="Where to write the files.")],
    size: Annotated[Literal["demo", "paper", "full"], _SIZE] = "demo",
    shape: Annotated[Literal["reward", "donation", "grants"], _SHAPE] = "reward",
    backers: Annotated[int | None, Option(min=1, help="Counts left out keep the size's proportions.")] = None,
    projects: Annotated[int | None, Option(min=1)] = None,
    open_projects: Annotated[int | None, Option(min=1)] = None,
    pledges: Annotated[int | None, Option(min=1)] = None,
    groups: Annotated[int | None, Option(min=0)] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    now: Annotated[datetime | None, _NOW] = None,
    file_format: Format = "csv",
    overwrite: Annotated[bool, _OVERWRITE] = False,
) -> None:
    """Write a seeded synthetic platform as files for `import`."""
    from app.domain.values import to_datetime
    from app.exporter import generate
    from app.settings import load_settings

    people = {"backers": backers, "pledges": pledges, "groups": groups}
    counts = people | {"projects": projects, "open_projects": open_projects}
    chosen = generate.sized(size, {name: count for name, count in counts.items() if count is not None})
    if not overwrite and (present := generate.files_in_the_way(folder)):
        raise ConflictError(f"{present[0]} exists; choose another folder, or give --overwrite")
    clock = load_settings().clock
    moment = now.replace(tzinfo=UTC) if now else datetime.now(UTC) if clock is None else to_datetime(clock)
    with progress_bar() as progress:
        written = generate.generate(
            folder, replace(chosen, shape=shape), seed, moment.timestamp(), file_format, progress
        )
    _list(written)


def pairs_of(option: str, entries: list[str] | None) -> dict[str, str]:
    pairs = {}
    for entry in entries or ():
        left, equals, right = entry.partition("=")
        if not (equals and left.strip()):
            raise InvalidError(f"{option} takes two names with = between them, not {entry!r}")
        pairs[left.strip()] = right.strip() or right[:1]  # a space can separate a list
    return pairs


def _report(file: "FileSummary") -> Iterator[str]:
    plan = file.plan
    yield f"{file.path}: {file.kind}"
    read = [
        name if name == column else f"{name} <- {column}" for name, column in plan.columns.items() if column
    ]
    read += [f"{name} = {value}" for name, value in plan.constants.items()]
    yield f"  columns: {', '.join(read)}"
    how = [f"{name} in {unit}" for name, unit in plan.units.items()]
    how += [f"{name} as lists" for name, mark in plan.lists.items() if mark]
    how += filter(None, (plan.dates and f"dates {plan.dates}", plan.decimal and f"decimal {plan.decimal}"))
    if how:
        yield f"  read: {', '.join(how)}"
    if file.ignored:
        yield f"  ignored: {', '.join(file.ignored)}"
    yield from (f"  note: {note}" for note in file.notes)
    counts = f"{file.new:,} new, {file.updated:,} updated, {file.unchanged:,} unchanged"
    rare = {"outdated by a newer version": file.stale, "about erased backers": file.erased}
    more = "".join(f", {count:,} {what}" for what, count in rare.items() if count)
    yield f"  {counts}, {file.rejected:,} rejected{more}"


def _totals(totals: "Totals") -> Iterator[str]:
    from app.domain.values import money_text, to_iso

    for kind, counts in totals.states.items():
        line = (
            f"{kind.capitalize()}: {', '.join(f'{count:,} {state}' for state, count in counts.most_common())}"
        )
        if kind == "projects":
            line += f"; {totals.open:,} open now"
            line += f", {totals.endless:,} of them with no deadline" if totals.endless else ""
        yield line + (f"; {totals.anonymous:,} anonymous" if kind == "pledges" and totals.anonymous else "")
    if money := sorted(totals.money.items(), key=lambda item: -item[1]):
        sums = (f"{Decimal(money_text(total)):,f} {code or 'with no currency'}" for code, total in money)
        yield f"Money in active pledges: {', '.join(sums)}"
    for name, times in totals.spans.items():
        yield f"Dates of {name}: {' to '.join(to_iso(time)[:16].replace('T', ' ') for time in times)} UTC"
    if totals.largest_backer:
        yield "Largest backer: {!r}, with {:,} of the pledges".format(*totals.largest_backer)


def _say(line: str, err: bool = False) -> None:
    typer.echo(printable(line), err=err)


def _list(written: Mapping[Path, int]) -> None:
    for path, rows in written.items():
        _say(f"{path}: {rows:,} rows")
