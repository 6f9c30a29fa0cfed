"""The commands that run until they are stopped."""

from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from app.cli.console import open_deployment

MOST_WORKERS = 128

Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 picks a free one.")]
RootPath = Annotated[str, typer.Option(help="A proxy's path prefix, such as /crowdrec.")]
Workers = Annotated[
    int, typer.Option(min=1, max=MOST_WORKERS, help="How many API processes to run. Each uses one core.")
]
Demo = Annotated[bool, typer.Option("--demo", help="Serve synthetic data, which is deleted on exit.")]

commands = typer.Typer()


@commands.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    root_path: RootPath = "",
    workers: Workers = 1,
    demo: Demo = False,
) -> None:
    """Run the whole service: the API and a background worker."""
    _serve(host, port, root_path, workers, with_worker=True, demo=demo)


@commands.command()
def api(host: Host = "127.0.0.1", port: Port = 8000, root_path: RootPath = "", workers: Workers = 1) -> None:
    """Run the API alone, as one of several replicas."""
    _serve(host, port, root_path, workers, with_worker=False, demo=False)


@commands.command()
def worker() -> None:
    """Run only the background worker, beside `crowdrec api`.

    It keeps campaigns' status current and retrains the models. Several workers may run at once.
    """
    with suppress(KeyboardInterrupt):
        from app.workers import worker

        worker.worker(open_deployment())


def _serve(host: str, port: int, root_path: str, workers: int, *, with_worker: bool, demo: bool) -> None:
    if root_path and not root_path.startswith("/"):
        raise typer.BadParameter("it must start with /", param_hint="--root-path")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from app.api.listener import listen, url_of
        from app.cli.demo import introduce, keep_pledging, platform
        from app.services.access import KEY_FILE, admin_key
        from app.services.children import supervised_worker
        from app.services.redis_checks import refuse_redis_cluster

        listener = stack.enter_context(listen(host, port))
        deployment = stack.enter_context(platform()) if demo else open_deployment()
        refuse_redis_cluster(deployment)
        (key, is_new), url = admin_key(deployment.settings), url_of(listener)
        if is_new and not demo:
            file = deployment.settings.data_dir / KEY_FILE
            typer.echo(f"Generated the admin key, kept in {file}:\n\n  {key}\n")
        if with_worker:
            stack.enter_context(supervised_worker())

        def announce() -> None:
            typer.echo(f"CrowdRec is ready at {url} (API reference: {url}/docs, dashboard: {url}/dashboard)")
            if demo:
                introduce(url, key if is_new else None)
                keep_pledging(url, key)

        if workers == 1:
            from app.api.server import run_api

            run_api(deployment, listener, root_path, announce, wait=with_worker)
        else:
            from app.api.pool.parent import Pool

            deployment.database.close()  # each process opens its own
            Pool(workers, root_path, waits_for_status=with_worker).serve(listener, announce)
