"""The command that writes lists for a digest."""

from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_origin

from typer import Argument, Option, Typer

from app.cli.console import open_deployment, progress_bar
from app.domain.errors import InvalidError
from app.domain.messages import plural
from app.domain.options import ForGroup, GroupOptions, ModelName
from app.domain.values import Id, Time, checked

commands = Typer()

Model = Annotated[
    ModelName | None, Option(help="Default: the shelf's model, each backer's A/B arm, or `default`.")
]
_VERBATIM = "In a CSV, do not escape text that a spreadsheet would run as a formula."
_SENT = "Leave out the projects that this earlier export gave each recipient. May repeat."
_ENDING_SOON = (
    "List only campaigns that each backer follows and that end within 48 hours (or --ending-within-hours)."
)


def _with_list_options(command: Any) -> Any:
    """Show Typer each option of a list in place of `**options`. `GroupOptions` parses their values."""
    *parameters, _ = signature(command).parameters.values()
    for name, field in GroupOptions.model_fields.items():
        if name not in ("model", "cursor", "seed"):
            repeats = get_origin(field.annotation) is list
            option = Option(help=f"{field.description}{' May repeat.' if repeats else ''}")
            kind: Any = list[str] if repeats else bool if field.annotation is bool else str
            annotation: Any = Annotated[kind | None, option]
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = signature(command).replace(parameters=parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@commands.command()
@_with_list_options
def export(
    path: Annotated[Path, Argument(help="The file to write: .parquet, .csv or .jsonl.")],
    groups: Annotated[bool, Option("--groups", help="Lists for stored groups, not backers.")] = False,
    ids: Annotated[list[str] | None, Option("--id", help="Only this backer or group. May repeat.")] = None,
    ids_file: Annotated[
        Path | None, Option(help="Only the backers or groups in this file, one id on each line.")
    ] = None,
    sent: Annotated[list[Path] | None, Option("--skip-sent", help=_SENT)] = None,
    ending_soon: Annotated[bool, Option("--ending-soon", help=_ENDING_SOON)] = False,
    model: Model = None,
    send_at: Annotated[str | None, Option(help="List what is open at this ISO time. Default: now.")] = None,
    snapshot: Annotated[
        str | None, Option(help="The id of the trained models to use. Default: the active one.")
    ] = None,
    verbatim: Annotated[bool, Option("--verbatim", help=_VERBATIM)] = False,
    **options: list[str] | str | bool | None,
) -> None:
    """Write every backer's or group's list to a file.

    Use it for email digests. If it is interrupted, run it again to resume.
    """
    from app.exporter import lists

    chosen = None
    if ids or ids_file:
        chosen = checked(list[Id], [*(ids or ()), *(_lines(ids_file) if ids_file else ())], "ids")
    given = {name: value for name, value in options.items() if value is not None}
    if not groups and given.keys() & ForGroup.model_fields.keys():
        raise InvalidError("--aggregation and --exclude-backed need --groups")
    parsed = checked(GroupOptions, given, "options")
    when = None if send_at is None else checked(Time, send_at, "--send-at") / 1e6
    request = lists.Request(
        path, groups, chosen, parsed, model, when, snapshot, not verbatim, sent or (), ending_soon
    )
    with progress_bar() as progress:
        done = lists.export(open_deployment(), request, progress)
    resumed = f", {done.reused:,} of them from an earlier run" if done.reused else ""
    print(f"Wrote {plural(done.lists, 'list')} ({plural(done.rows, 'row')}{resumed}) to {path}.")
    print(f"Snapshot: {done.snapshot_id or 'none yet, so no list comes from a fitted model'}.")


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    except UnicodeError:
        raise InvalidError(f"{path} is not UTF-8: save it in that encoding") from None
