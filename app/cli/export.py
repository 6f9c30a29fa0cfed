"""The command that writes lists for a digest."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.console import open_deployment, progress_bar
from app.domain.errors import InvalidError

commands = typer.Typer()


@commands.command()
def export(
    path: Annotated[Path, typer.Argument(help="Its ending picks the format: .parquet, .csv or .jsonl.")],
    groups: Annotated[bool, typer.Option("--groups", help="Lists for stored groups, not backers.")] = False,
    ids: Annotated[
        list[str] | None, typer.Option("--id", help="Only this backer or group. May repeat.")
    ] = None,
    ids_file: Annotated[Path | None, typer.Option(help="Only those in this file, one id to a line.")] = None,
    limit: int = 10,
    model: Annotated[
        Literal["default", "personalrank", "crowdrec", "trending"] | None,
        typer.Option(help="Left out: the default, or each backer's A/B arm."),
    ] = None,
    send_at: Annotated[
        str | None, typer.Option(help="List what is open at this ISO time. Default: now.")
    ] = None,
    snapshot: Annotated[str | None, typer.Option(help="Default: the active one.")] = None,
    min_hours_left: Annotated[
        float | None, typer.Option(help="Only projects that stay open this long.")
    ] = None,
    category: Annotated[list[str] | None, typer.Option(help="Only this category. May repeat.")] = None,
    location: Annotated[
        list[str] | None, typer.Option(help="Only projects in this place. May repeat.")
    ] = None,
    verbatim: Annotated[
        bool,
        typer.Option(
            "--verbatim", help="In a CSV, put no apostrophe before an id that looks like a formula."
        ),
    ] = False,
) -> None:
    """Write a list for every backer or group. If it is stopped, the same command goes on from there."""
    from app.domain.options import ListOptions
    from app.domain.values import Id, Time, checked
    from app.exporter import lists

    chosen = None
    if ids or ids_file:
        chosen = checked(list[Id], [*(ids or ()), *(_lines(ids_file) if ids_file else ())], "ids")
    filters = {"min_hours_left": min_hours_left, "category": category or [], "location": location or []}
    options = checked(ListOptions, {"limit": limit, **filters}, "options")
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
