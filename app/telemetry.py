"""Structured logs: one JSON object a line, on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import structlog

from app.domain.errors import CrowdRecError

# Unnamed, it would take each caller's module name, which in a child process is `__main__`.
log = structlog.stdlib.get_logger("app")


class _StderrHandler(logging.StreamHandler[TextIO]):
    """Follows `sys.stderr`, which a progress bar or a test runner replaces for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


def configure_logging(level: str) -> None:
    """Route our events and our libraries' through one JSON renderer, which keeps users' text on one line."""
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *shared,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    handler = _StderrHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("app").setLevel(level.upper())


class Outage:
    """Lets a background loop outlive failures, and logs when they start and end rather than each one."""

    BACKOFF_SECONDS = 2.0

    def __init__(self, name: str) -> None:
        self._name = name
        self._failed_at: float | None = None

    @property
    def ongoing(self) -> bool:
        return self._failed_at is not None

    def backing_off(self) -> bool:
        """Whether the last failure is so recent that an optional step should not wait on another try."""
        return self._failed_at is not None and time.monotonic() - self._failed_at < self.BACKOFF_SECONDS

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.ongoing:
                expected = isinstance(error, CrowdRecError)
                log.error("failing", part=self._name, cause=str(error), exc_info=not expected)
            self._failed_at = time.monotonic()
        else:
            self.end()

    def end(self) -> None:
        if self.ongoing:
            log.info("recovered", part=self._name)
        self._failed_at = None
