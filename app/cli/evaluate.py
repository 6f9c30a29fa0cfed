"""The command that measures the lists offline."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.console import configure, open_deployment, progress_bar
from app.cli.files import pairs_of
from app.domain.errors import InvalidError
from app.evaluation.options import Cohort, Options, ProtocolName
from app.importer.options import DateStyle, DecimalMark, ImportOptions

commands = typer.Typer()

STANDARD_OUTPUT = Path("-")


def _option(*names: str, text: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, **more)


def _day(name: str, text: str) -> Any:
    return _option(name, text=text, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD")


def _names(given: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for text in given or () for name in text.split(",") if name.strip())


def _check_writable(path: Path) -> None:
    """A mistyped path should not cost a whole run."""
    if path.is_dir():
        raise InvalidError(f"{path} is a folder; name a file")
    if not path.parent.is_dir():
        raise InvalidError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidError(f"{path} cannot be written")


@commands.command()
def evaluate(
    folder: Annotated[
        Path | None,
        typer.Argument(help="A folder of files to test, as for `import`. Default: the stored data."),
    ] = None,
    protocol: Annotated[
        ProtocolName | None, _option(text="Which pledges are held out. Default: the one that suits the data.")
    ] = None,
    first_day: Annotated[datetime | None, _day("--from", "The first UTC day of a replay.")] = None,
    last_day: Annotated[datetime | None, _day("--to", "The last UTC day of a replay.")] = None,
    folds: Annotated[int | None, _option(text="How many days to replay, or folds to run.")] = None,
    tasks: Annotated[
        list[str] | None,
        _option(
            text="Some of first-visits, backers, next-pledges, audience, groups, co-backers and forecast.",
            metavar="NAMES",
        ),
    ] = None,
    methods: Annotated[
        list[str] | None,
        _option(text="Comma-separated names, or `all`. Default: all but the slow ones.", metavar="NAMES"),
    ] = None,
    against: Annotated[
        str | None,
        _option(text="Compare with this method. Default: the best tuned baseline.", metavar="NAME"),
    ] = None,
    limit: Annotated[int, _option(text="The length of a list.")] = Options.limit,
    negatives: Annotated[
        int | None, _option(text="Rank each chosen project among only this many sampled others.")
    ] = None,
    max_cases: Annotated[
        int, _option(text="How many cases to sample for each task in each day or fold.")
    ] = Options.max_cases,
    neighbours: Annotated[
        int | None, _option(text="Neighbours in the item-based methods; 0 keeps all. Default: tuned.")
    ] = None,
    cohort: Annotated[Cohort | None, _option(text="Measure only this kind of backer.")] = None,
    group_size: Annotated[
        int, _option(text="The size of a group in the task co-backers.")
    ] = Options.group_size,
    quorum: Annotated[
        int, _option(text="How many of its members must back a project for a hit.")
    ] = Options.quorum,
    logged: Annotated[
        Path | None, _option(text="The platform's own lists: a file of backer_id, time, project_id and rank.")
    ] = None,
    columns: Annotated[
        list[str] | None, _option("--map", text="Name a column of the --logged file.", metavar="FIELD=COLUMN")
    ] = None,
    dates: Annotated[
        DateStyle | None, _option(text="How the --logged file writes dates such as 03/04/2024.")
    ] = None,
    decimal: Annotated[DecimalMark | None, _option(text="The --logged file's decimal mark.")] = None,
    timezone: Annotated[
        str, _option(text="The zone of its times that have no offset.")
    ] = ImportOptions.timezone,
    encoding: Annotated[str, _option(text="Its encoding, such as cp1252.")] = ImportOptions.encoding,
    json_path: Annotated[
        Path | None, _option("--json", text="Write every figure here; - prints it in place of the tables.")
    ] = None,
    html_path: Annotated[Path | None, _option("--html", text="Write a self-contained report here.")] = None,
) -> None:
    """Measure the lists' accuracy on your own history.

    It replays past visits, and counts how often CrowdRec and standard baselines would have listed what
    the backer then chose. Where campaigns have goals and deadlines, it also tests the funding forecast.
    """
    options = Options(
        protocol=protocol,
        tasks=_names(tasks),
        methods=_names(methods),
        against=against,
        limit=limit,
        first_day=first_day.date() if first_day else None,
        last_day=last_day.date() if last_day else None,
        folds=folds,
        negatives=negatives,
        max_cases=max_cases,
        neighbours=neighbours,
        cohort=cohort,
        group_size=group_size,
        quorum=quorum,
    )
    reading = ImportOptions(
        columns=pairs_of("--map", columns), dates=dates, decimal=decimal, timezone=timezone, encoding=encoding
    )
    if logged is None and reading != ImportOptions():
        raise InvalidError(
            "--map, --dates, --decimal, --timezone and --encoding are for the file of --logged"
        )
    if json_path and html_path and json_path.resolve() == html_path.resolve():
        raise InvalidError("--json and --html name the same file")
    for path in (json_path, html_path):
        if path is not None and path != STANDARD_OUTPUT:
            _check_writable(path)

    from app.evaluation.report.html_report import as_html
    from app.evaluation.report.json_report import as_json
    from app.evaluation.report.terminal import print_tables
    from app.evaluation.run import evaluate_files, evaluate_stored
    from app.importer.logged_lists import read_logged_lists

    logs = read_logged_lists(logged, reading) if logged else None
    with progress_bar() as progress:
        if folder is None:
            evaluation = evaluate_stored(open_deployment(), options, progress, logs)
        else:
            evaluation = evaluate_files(configure(), folder, options, progress, logs)
    if STANDARD_OUTPUT not in (json_path, html_path):
        print_tables(evaluation)
    source = "Stored data" if folder is None else folder.resolve().name
    for path, render in ((json_path, as_json), (html_path, lambda result: as_html(result, source))):
        if path is not None:
            (sys.stdout.buffer.write if path == STANDARD_OUTPUT else path.write_bytes)(render(evaluation))
