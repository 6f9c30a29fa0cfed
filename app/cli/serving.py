"""The commands that run until they are stopped."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.console import open_deployment

if TYPE_CHECKING:
    from app.serving.updater import ViewUpdater

FIRST_SLICE_SECONDS = 60.0
RESTART_SECONDS = 1.0

Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
RootPath = Annotated[str, typer.Option(help="A proxy's path prefix, such as /crowdrec.")]

commands = typer.Typer()


@commands.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    root_path: RootPath = "",
    demo: Annotated[
        bool, typer.Option("--demo", help="Serve a synthetic platform from a temporary folder.")
    ] = False,
) -> None:
    """Run the API and a worker."""
    _serve(host, port, root_path, with_worker=True, demo=demo)


@commands.command()
def api(host: Host = "127.0.0.1", port: Port = 8000, root_path: RootPath = "") -> None:
    """Run the API alone, as one of several replicas."""
    _serve(host, port, root_path, with_worker=False, demo=False)


@commands.command()
def worker() -> None:
    """Run the status job and the refits. Several workers may run at once."""
    with suppress(KeyboardInterrupt):
        from app.workers import worker

        worker.worker(open_deployment())


def _serve(host: str, port: int, root_path: str, *, with_worker: bool, demo: bool) -> None:
    if root_path and not root_path.startswith("/"):
        raise typer.BadParameter("it must start with /", param_hint="--root-path")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from app.api.listener import listen, url_of
        from app.cli.demo import introduce, keep_pledging, platform
        from app.services.access import KEY_FILE, admin_key
        from app.services.redis_checks import refuse_redis_cluster

        listener = stack.enter_context(listen(host, port))
        deployment = stack.enter_context(platform()) if demo else open_deployment()
        refuse_redis_cluster(deployment)
        (key, is_new), url, started = admin_key(deployment.settings), url_of(listener), deployment.now()
        if is_new and not demo:
            print(
                f"Generated the admin key, kept in {deployment.settings.data_dir / KEY_FILE}:\n\n  {key}\n",
                flush=True,
            )
        if with_worker:
            stack.enter_context(_supervised_worker())

        def prepare(updater: "ViewUpdater") -> None:
            if with_worker:
                updater.wait_for_status(started, FIRST_SLICE_SECONDS)

        def announce() -> None:
            print(
                f"CrowdRec is ready at {url} (API reference: {url}/docs, dashboard: {url}/dashboard)",
                flush=True,
            )
            if demo:
                introduce(url, key if is_new else None)
                keep_pledging(url, key)

        from app.api.server import run_api

        run_api(deployment, listener, root_path, prepare, announce)


@contextmanager
def _supervised_worker() -> Iterator[None]:
    from app.telemetry import log
    from app.workers.children import Child

    stop = threading.Event()

    def supervise() -> None:
        while not stop.is_set():
            child = Child("app.workers.worker")
            while child.exit_code() is None and not stop.wait(0.2):
                pass
            child.stop()
            if not stop.is_set():
                log.error("the worker stopped, and will be restarted", exit_code=child.exit_code())
                time.sleep(RESTART_SECONDS)

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stop.set()
        supervisor.join()
