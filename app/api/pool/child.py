"""One API process of several. It serves the connections that its parent hands it."""

import asyncio
import fcntl
import json
import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn

from app.api.metrics import CPU, PoolReport, Usage, usage
from app.api.pool.channel import Channel
from app.api.pool.connection_counts import ConnectionCounts
from app.api.pool.parent import REPORT_SECONDS, Launch, Reports
from app.api.protocol import BoundedProtocol
from app.api.server import configured, settle, tuned_app
from app.api.state import AppState
from app.api.traffic import Traffic
from app.domain.errors import UnavailableError
from app.services.children import run_as_child
from app.services.deployment import Deployment
from app.serving.health import ViewHealth
from app.serving.updater import ViewUpdater

Report = tuple[Traffic, ViewHealth | None, Usage]


class _CountedProtocol(BoundedProtocol):
    def __init__(self, counts: ConnectionCounts, number: int, **options: Any) -> None:
        super().__init__(**options)
        self._counts, self._number = counts, number

    def connection_lost(self, exc: Exception | None) -> None:
        self._counts.count_closed(self._number)
        super().connection_lost(exc)

    def _check_client(self) -> None:
        if self._counts.is_crowded(self._number):
            self.retire(0)  # the next reply says `Connection: close`, and the client's next one is shared out
        super()._check_client()


class ChildServer(uvicorn.Server):
    def __init__(self, deployment: Deployment, launch: Launch) -> None:
        app = tuned_app(deployment.settings, launch.root_path)
        super().__init__(configured(app))
        self._deployment, self._launch = deployment, launch
        self._status_since = deployment.now() if launch.waits_for_status else None
        self._state: AppState = app.state.crowdrec
        self._state.pool_report, self._state.loader.turn = self._pool_report, self._turn
        reporter = self._state.reporter
        reporter.identity = reporter.identity._replace(id=launch.replica_id, pid=os.getppid())
        reporter.number, reporter.processes = launch.number, launch.processes
        self._counts = ConnectionCounts(launch.shared_file, launch.processes)
        self._handoff = socket.socket(fileno=launch.handoff)
        self._opening: set[asyncio.Task[None]] = set()
        self._updater: ViewUpdater | None = None  # while it takes the others' steps
        self._parent = Channel(launch.channel, {"step": self._take_step, "report": self._report})
        self._cpu_before = 0.0
        if inherited := self._parent.call("inherit").result():
            traffic, _, used = pickle.loads(inherited)
            self._state.traffic.add(traffic)
            self._cpu_before = used.get(CPU, 0.0)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._loop = asyncio.get_running_loop()
        self._state.loader.start(self._deployment, self._join)
        self._handoff.setblocking(False)
        self._loop.add_reader(self._handoff, self._take_connections)
        threading.Thread(target=self._keep_reporting, daemon=True).start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._loop.remove_reader(self._handoff)
        self._handoff.close()
        await asyncio.gather(*self._opening)
        await super().shutdown()
        self._updater = None
        await asyncio.to_thread(self._send_report)

    def stop_loader(self) -> None:
        if self._state.loader.started:
            self._state.loader.stop()

    def _take_connections(self) -> None:
        with suppress(BlockingIOError):
            while (message := socket.recv_fds(self._handoff, 1, 1))[0]:
                if not message[1]:  # this process is at its limit of open files
                    self._counts.count_closed(self._launch.number)
                    continue
                self._opening.add(task := self._loop.create_task(self._open(message[1][0])))
                task.add_done_callback(self._opening.discard)
            self._loop.remove_reader(self._handoff)  # the parent has gone

    async def _open(self, descriptor: int) -> None:
        options = {"config": self.config, "server_state": self.server_state, "app_state": self.lifespan.state}
        protocol = partial(_CountedProtocol, self._counts, self._launch.number, **options)
        connection = socket.socket(fileno=descriptor)
        try:
            await self._loop.connect_accepted_socket(protocol, connection)
        except OSError:  # the client has left already
            connection.close()
            self._counts.count_closed(self._launch.number)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """The first to come compiles what the cache lacks. The others then load it, all at once."""
        file = self._launch.shared_file
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            fcntl.lockf(file, fcntl.LOCK_SH)
        try:
            yield
        finally:
            fcntl.lockf(file, fcntl.LOCK_UN)

    def _join(self, updater: ViewUpdater) -> None:
        """It takes every step from here on, and SQL has the writes of the earlier ones."""
        settle(updater, self._status_since)
        self._updater, updater.relay = updater, self._relay
        try:
            self._parent.call("joining").result()
            updater.reflect_all()
        except BaseException:
            self._updater = None
            raise
        self._parent.call("loaded").result()

    def _relay(self, step: Callable[..., None], arguments: tuple[Any, ...]) -> Future[None]:
        return self._parent.call("relay", pickle.dumps((step, arguments)))

    def _take_step(self, pickled: bytes) -> None:
        if updater := self._updater:
            step, arguments = pickle.loads(pickled)
            step(updater, *arguments)

    def _report(self) -> tuple[int, bytes]:
        """On the event loop, which alone may read the counts; so a report also shows that the loop runs."""
        used = {name: value + self._cpu_before * (name == CPU) for name, value in usage().items()}

        async def made() -> tuple[int, bytes]:
            view = ViewHealth.of(updater) if (updater := self._updater) else None
            report: Report = self._state.traffic, view, used
            return time.monotonic_ns(), pickle.dumps(report)

        if self._loop.is_closed():
            raise UnavailableError("this process is stopping")
        return asyncio.run_coroutine_threadsafe(made(), self._loop).result()

    def _send_report(self) -> None:
        with suppress(UnavailableError):
            self._parent.call("report", self._report()).result()

    def _keep_reporting(self) -> None:
        while not self.should_exit:
            self._send_report()
            time.sleep(REPORT_SECONDS)

    def _pool_report(self) -> PoolReport:
        kept: Reports = self._parent.call("reports").result()
        reports: list[Report] = [pickle.loads(one) if one else (Traffic(), None, {}) for one in kept.pickled]
        traffics, views, usages = zip(*reports, strict=True)
        serving = [views[number] for number in kept.ready if views[number]]
        return PoolReport(
            Traffic().add(*traffics), serving, usages, len(reports), len(kept.ready), kept.restarts
        )


def api(deployment: Deployment) -> None:
    server = ChildServer(deployment, Launch(*json.loads(sys.argv[1])))
    try:
        server.run()
    finally:
        server.stop_loader()


if __name__ == "__main__":
    run_as_child(api)
