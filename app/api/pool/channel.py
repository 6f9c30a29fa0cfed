"""Calls in both directions between the parent and one API process, over a private socket pair."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

from app.domain.errors import CrowdRecError, UnavailableError
from app.telemetry import log


class ClosedError(UnavailableError):
    """The process at the other end has gone."""


class Channel:
    """Any thread may call. Each call is answered on a thread of its own, so a slow one holds up no other."""

    def __init__(self, descriptor: int, handlers: Mapping[str, Callable[..., Any]]) -> None:
        self._connection, self._handlers = Connection(descriptor), handlers
        self._sending, self._numbers = threading.Lock(), count()
        self._waiting: dict[int, Future[Any]] = {}
        threading.Thread(target=self._receive, daemon=True).start()

    def call(self, name: str, *arguments: object) -> Future[Any]:
        """It fails with UnavailableError if the handler does, and with ClosedError if there is no answer."""
        self._waiting[number := next(self._numbers)] = result = Future[Any]()
        try:
            self._send(number, name, arguments)
        except OSError:
            self._abandon(number)
        return result

    def _send(self, number: int, name: str | None, content: object) -> None:
        with self._sending:
            self._connection.send((number, name, content))

    def _abandon(self, number: int) -> None:
        if result := self._waiting.pop(number, None):
            result.set_exception(ClosedError("the server is stopping"))

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, name, content = self._connection.recv()
                if name is not None:
                    threading.Thread(target=self._answer, args=(number, name, content), daemon=True).start()
                elif isinstance(content, UnavailableError):
                    self._waiting.pop(number).set_exception(content)
                else:
                    self._waiting.pop(number).set_result(content)
        with self._sending:
            self._connection.close()
        for number in list(self._waiting):
            self._abandon(number)

    def _answer(self, number: int, name: str, arguments: tuple[object, ...]) -> None:
        try:
            content = self._handlers[name](*arguments)
        except CrowdRecError as error:
            content = UnavailableError(str(error))
        except Exception:
            log.exception("a call from another process failed", call=name)
            content = UnavailableError("another process of this server failed; its log has the cause")
        with suppress(OSError):
            self._send(number, None, content)
