"""What the commands share: opening the deployment, and showing progress."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from app.services.deployment import Deployment
    from app.settings import Settings


def configure() -> "Settings":
    """Read the settings, and start the log."""
    from app.settings import load_settings
    from app.telemetry import configure_logging

    settings = load_settings()
    configure_logging(settings.log_level)
    return settings


def open_deployment() -> "Deployment":
    from app.services.deployment import Deployment

    gc.freeze()  # the libraries are loaded, and collections need not walk them again
    return Deployment.open(configure())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A bar on standard error that takes a stage and its done part. It shows only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    hidden = not console.is_terminal
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task("starting", total=1.0)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
