"""Writing and expiring interactions, in transactions so short that no pledge or slice waits for long."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from app.domain.durations import DAY
from app.domain.rows import Outcome
from app.domain.values import Micros
from app.services.deployment import Deployment
from app.store.sql import interactions

ROWS_AT_ONCE = 1_000


def retained_since(deployment: Deployment) -> Micros:
    return deployment.now() - round(deployment.settings.interaction_days * DAY)


def drop_expired(deployment: Deployment, stop: threading.Event) -> None:
    before = retained_since(deployment)
    while (
        not stop.is_set() and (days := deployment.read(interactions.stored_days)) and days[0] < before // DAY
    ):
        with deployment.database.writing_last() as connection:
            interactions.drop_expired(connection, before, ROWS_AT_ONCE)


class InteractionWriter:
    """Group commit: the requests that arrive during one write share the next."""

    def __init__(self, deployment: Deployment, after_commit: Callable[[], None]) -> None:
        self._deployment, self._after_commit = deployment, after_commit
        self._waiting: list[tuple[Sequence[Any], Future[list[Outcome]]]] = []
        self._writing = threading.Lock()

    def put(self, rows: Sequence[Any]) -> list[Outcome]:
        """A failure may leave some of them stored, which a retry finds to be duplicates."""
        self._waiting.append((rows, result := Future[list[Outcome]]()))
        with self._writing:
            if not result.done():
                self._write([self._waiting.pop(0) for _ in range(len(self._waiting))])
        outcomes = result.result()
        self._after_commit()  # while the next requests are being written
        return outcomes

    def _write(self, requests: Sequence[tuple[Sequence[Any], Future[list[Outcome]]]]) -> None:
        rows, outcomes = [row for theirs, _ in requests for row in theirs], list[Outcome]()
        try:
            now = self._deployment.read_clock()
            for first in range(0, len(rows), ROWS_AT_ONCE):
                with self._deployment.database.writing_last() as connection:
                    outcomes += interactions.put_interactions(
                        connection, rows[first : first + ROWS_AT_ONCE], now
                    )
        except Exception as error:
            for _, result in requests:
                result.set_exception(error)
        else:
            for theirs, result in requests:
                result.set_result(outcomes[: len(theirs)])
                del outcomes[: len(theirs)]
