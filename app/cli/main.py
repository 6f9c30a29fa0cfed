"""The entry point: gathers the commands, and turns expected failures into one line."""

import sys
from typing import Annotated

import typer

from app.cli import evaluate, export, files, maintenance, serving
from app.domain.errors import CrowdRecError
from app.numerics.memory import collect_rarely
from app.numerics.parallel import limit_library_threads
from app.services.open_files import raise_open_file_limit
from app.services.signals import interrupt_on_sigterm

cli = typer.Typer(
    help="Recommends open crowdfunding campaigns to backers and groups. "
    "Start with `serve --demo`, or with `import`, `train` and `serve` for your own data. "
    "Settings come from CROWDREC_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for part in (serving, files, maintenance, export, evaluate):
    cli.add_typer(part.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"crowdrec {version('crowdrec')}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    collect_rarely()
    limit_library_threads()
    raise_open_file_limit()
    try:
        with interrupt_on_sigterm():
            cli()
    except KeyboardInterrupt:  # just before or after the command, which typer does not catch
        sys.exit(130)
    except (CrowdRecError, OSError) as error:
        sys.exit(f"crowdrec: {error}")
