"""The command that writes lists for a digest."""

from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Argument, Option, Typer

from app.cli.console import open_deployment, progress_bar
from app.domain.errors import InvalidError
from app.domain.options import FILTERS, ListOptions, ModelName
from app.domain.values import Id, Time, checked

commands = Typer()

Model = Annotated[ModelName | None, Option(help="Left out: the default, or each backer's A/B arm.")]
_VERBATIM = "In a CSV, put no apostrophe before an id that looks like a formula."


def _with_filters(command: Any) -> Any:
    """Show Typer an option for each filter in place of `**filters`. `ListOptions` parses their values."""
    *parameters, _ = signature(command).parameters.values()
    for name in FILTERS:
        field = ListOptions.model_fields[name]
        repeats = get_origin(field.annotation) is list
        option = Option(help=f"{field.description}{' May repeat.' if repeats else ''}")
        annotation: Any = Annotated[list[str] | None if repeats else str | None, option]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature(command).replace(parameters=parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@commands.command()
@_with_filters
def export(
    path: Annotated[Path, Argument(help="Its ending picks the format: .parquet, .csv or .jsonl.")],
    groups: Annotated[bool, Option("--groups", help="Lists for stored groups, not backers.")] = False,
    ids: Annotated[list[str] | None, Option("--id", help="Only this backer or group. May repeat.")] = None,
    ids_file: Annotated[Path | None, Option(help="Only those in this file, one id to a line.")] = None,
    limit: int = 10,
    model: Model = None,
    send_at: Annotated[str | None, Option(help="List what is open at this ISO time. Default: now.")] = None,
    snapshot: Annotated[str | None, Option(help="Default: the active one.")] = None,
    verbatim: Annotated[bool, Option("--verbatim", help=_VERBATIM)] = False,
    **filters: list[str] | str | None,
) -> None:
    """Write a list for every backer or group. If it is stopped, the same command goes on from there."""
    from app.exporter import lists

    chosen = None
    if ids or ids_file:
        chosen = checked(list[Id], [*(ids or ()), *(_lines(ids_file) if ids_file else ())], "ids")
    given = {name: value for name, value in filters.items() if value is not None}
    options = checked(ListOptions, {"limit": limit, **given}, "options")
    when = None if send_at is None else checked(Time, send_at, "--send-at") / 1e6
    request = lists.Request(path, groups, chosen, options, model, when, snapshot, not verbatim)
    with progress_bar() as progress:
        done = lists.export(open_deployment(), request, progress)
    resumed = f", {done.reused:,} of them from an earlier run" if done.reused else ""
    print(f"Wrote {done.lists:,} lists ({done.rows:,} rows{resumed}) to {path}.")
    print(f"Snapshot: {done.snapshot_id or 'none yet, so no list comes from a fitted model'}.")


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    except UnicodeError:
        raise InvalidError(f"{path} is not UTF-8: save it in that encoding") from None
