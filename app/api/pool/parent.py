"""The parent: it hands each connection to the least busy process, relays their calls, and replaces the dead.

Processes that accepted for themselves would not share evenly: whichever woke first would take a whole
burst, such as a client's pool, and keep it. The parent loads no view, and unpickles no step or report.
"""

import json
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from secrets import token_hex
from tempfile import TemporaryFile
from typing import NamedTuple

from app.api.pool.channel import Channel, ClosedError
from app.api.pool.connection_counts import ConnectionCounts
from app.domain.errors import UnavailableError
from app.services.children import WATCH_SECONDS, Child, supervised
from app.telemetry import log

REPORT_SECONDS = 1.0  # between a process's reports, and that a reader waits for fresh ones
SILENT_SECONDS = 3.0  # after which a process gets no new connections
STUCK_SECONDS = 20.0  # after which it is killed, since every write waits for it
STOP_SECONDS = 8.0  # to finish its requests and store what it has served
RETRY_SECONDS = 0.02


class Launch(NamedTuple):
    """What a process is started with."""

    number: int
    replica_id: str
    processes: int
    root_path: str
    waits_for_status: bool
    channel: int  # this and the next two are file descriptors
    handoff: int
    shared_file: int


class Reports(NamedTuple):
    pickled: list[bytes | None]  # the latest, by process number
    ready: list[int]
    restarts: int


@dataclass
class _Slot:
    """A process, and then each of its replacements."""

    channel: Channel | None = None
    handoff: socket.socket | None = None
    takes_steps: bool = False  # no write waits for one that is still loading
    is_loaded: bool = False
    silence: float = 0.0  # counted by the watch, so a parent that was suspended blames nobody
    report: tuple[int, bytes | None] = 0, None  # with the time at which it was made


class Pool:
    def __init__(self, processes: int, root_path: str, waits_for_status: bool) -> None:
        self._options = token_hex(4), processes, root_path, waits_for_status
        self._slots, self._restarts = [_Slot() for _ in range(processes)], 0
        self._all_loaded, self._changing = threading.Event(), threading.Lock()

    def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        """Until the main thread is interrupted."""

        def announce() -> None:
            self._all_loaded.wait()
            on_ready()

        with TemporaryFile() as self._shared_file:
            self._counts = ConnectionCounts(self._shared_file.fileno(), len(self._slots))
            with supervised("an API process", self._run, len(self._slots)), listener:
                threading.Thread(target=announce, daemon=True).start()
                while True:
                    self._accept(listener)

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection, _ = listener.accept()
        except OSError:  # the client has left, or the machine is short of files or memory
            time.sleep(RETRY_SECONDS)
            return
        with connection:
            while not self._hand_over(connection):
                time.sleep(RETRY_SECONDS)

    def _hand_over(self, connection: socket.socket) -> bool:
        with self._changing:
            for number in self._counts.least_busy_first():
                if handoff := self._slots[number].handoff:
                    with suppress(OSError):  # it has just died, or has too many waiting
                        socket.send_fds(handoff, [b"."], [connection.fileno()])
                        self._counts.count_handed(number)
                        return True
        return False

    def _run(self, number: int, stop: threading.Event) -> int | None:
        slot = self._slots[number]
        (calls, their_calls), (handoff, theirs) = socket.socketpair(), socket.socketpair()
        handoff.setblocking(False)
        handlers: dict[str, Callable[..., object]] = {
            "inherit": lambda: slot.report[1],
            "joining": lambda: setattr(slot, "takes_steps", True),
            "loaded": partial(self._loaded, number),
            "report": partial(self._keep_report, number),
            "reports": self._reports,
            "relay": partial(self._relay, number),
        }
        with handoff:
            with self._changing, their_calls, theirs:
                self._restarts += slot.channel is not None
                slot.channel, slot.handoff = Channel(calls.detach(), handlers), handoff
                files = their_calls.fileno(), theirs.fileno(), self._shared_file.fileno()
                child = Child("app.api.pool.child", json.dumps([number, *self._options, *files]), files=files)
            try:
                return child.run_until(stop, STOP_SECONDS, partial(self._watch, number, child))
            finally:
                with self._changing:
                    slot.handoff, slot.takes_steps, slot.is_loaded = None, False, False
                    self._counts.reset(number)

    def _watch(self, number: int, child: Child) -> None:
        if not (slot := self._slots[number]).is_loaded:
            return
        slot.silence += WATCH_SECONDS
        self._counts.set_ready(number, slot.silence < SILENT_SECONDS)
        if slot.silence >= STUCK_SECONDS:
            log.error("an API process does not answer, and will be killed", seconds=STUCK_SECONDS)
            child.kill()

    def _loaded(self, number: int) -> None:
        """At the start none serves until all can, or the first would get every client."""
        with self._changing:
            slot = self._slots[number]
            slot.silence, slot.is_loaded = 0.0, slot.handoff is not None
            self._counts.set_ready(number, slot.is_loaded)
            if all(slot.is_loaded for slot in self._slots):
                self._all_loaded.set()
        self._all_loaded.wait()

    def _keep_report(self, number: int, report: tuple[int, bytes]) -> None:
        with self._changing:
            slot = self._slots[number]
            slot.silence, slot.report = 0.0, max(slot.report, report, key=itemgetter(0))

    def _reports(self) -> Reports:
        """Every reader gets what is kept here, which is also what a replacement counts on from."""
        channels = {number: self._slots[number].channel for number in self._counts.ready()}
        asked = {channel.call("report"): number for number, channel in channels.items() if channel}
        for answer in wait(asked, REPORT_SECONDS).done:
            with suppress(UnavailableError):
                self._keep_report(asked[answer], answer.result())
        return Reports([slot.report[1] for slot in self._slots], self._counts.ready(), self._restarts)

    def _relay(self, sender: int, step: bytes) -> None:
        """Until each of the others has taken the step, or has died."""
        others = [
            slot.channel for number, slot in enumerate(self._slots) if slot.takes_steps and number != sender
        ]
        for answer in [channel.call("step", step) for channel in others if channel]:
            with suppress(ClosedError):
                answer.result()
