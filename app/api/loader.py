"""Opening the deployment, loading the first view in the background, and closing both."""

import asyncio
import atexit
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext

from app.api.replicas import Reporter
from app.domain.errors import UnavailableError
from app.services.access import KEY_FILE, Keyring, admin_key
from app.services.deployment import Deployment
from app.services.redis_checks import refuse_redis_cluster
from app.serving.updater import Turn, ViewUpdater
from app.serving.warmup import warm
from app.settings import Settings
from app.telemetry import Outage, log

START_SECONDS = 120.0  # that a request waits for the first view

Prepare = Callable[[ViewUpdater], None]


class ViewLoader:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.updater: ViewUpdater | None = None  # set once the first view is loaded and warm
        self.started = False
        self.turn: Turn = nullcontext
        self._settings, self._reporter, self._starting = settings, reporter, threading.Lock()

    def start(self, deployment: Deployment | None = None, prepare: Prepare | None = None) -> None:
        """`prepare` is given the updater before any request is."""
        with self._starting:
            if self.started:
                return
            if deployment is None:
                refuse_redis_cluster(deployment := Deployment.open(self._settings))
            key, is_new = admin_key(self._settings)
            if is_new:
                log.warning("generated the admin key", file=str(self._settings.data_dir / KEY_FILE))
            self._stop, self.started = threading.Event(), True
            self._thread = threading.Thread(target=self._run, args=(deployment, key, prepare), daemon=True)
            self._thread.start()
            atexit.register(self.stop)  # a mounted app is told of no shutdown

    def _run(self, deployment: Deployment, key: str, prepare: Prepare | None) -> None:
        outage, stop = Outage("start"), self._stop
        with closing(deployment.database):
            while not stop.wait(outage.ongoing):
                with outage.watching(), ExitStack() as cleanup:
                    with self.turn():
                        updater = ViewUpdater(deployment, Keyring(key, deployment.clock), warm)
                    updater.turn = self.turn
                    cleanup.callback(updater.stop)
                    updater.start()
                    if prepare:
                        prepare(updater)
                    if not stop.is_set():
                        outage.end()
                        self.updater = updater
                        with self._reporter.reporting(updater):
                            stop.wait()

    def stop(self) -> None:
        """It does not wait for a view that is still loading, which may be compiling kernels."""
        atexit.unregister(self.stop)
        self._stop.set()
        if self.updater:
            self._thread.join()
        self.updater, self.started = None, False

    async def wait(self, seconds: float = START_SECONDS) -> ViewUpdater:
        """Starlette runs no lifespan for a mounted app, so its first request starts the loading."""
        if not self.started:
            await asyncio.to_thread(self.start)
        give_up = time.monotonic() + seconds
        while self.updater is None:
            if time.monotonic() >= give_up:
                raise UnavailableError("the server is still starting")
            await asyncio.sleep(0.05)
        return self.updater
