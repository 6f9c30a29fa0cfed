"""Counts of this process's requests. Only the event loop writes them, so a request takes no lock."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from operator import add, attrgetter
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from app.domain.experiments import CONTROL
from app.serving.postprocess import FALLBACK

BOUNDS = (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
STEP_SECONDS = 5
KEPT_STEPS = 60


@dataclass(slots=True)
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    seconds: float = 0.0

    def add(self, other: "Durations") -> None:
        self.counts = list(map(add, self.counts, other.counts))
        self.seconds += other.seconds

    def quantile(self, share: float) -> float | None:
        """Interpolated within a bucket, as Prometheus does."""
        below = np.cumsum([0, *self.counts])
        return float(np.interp(share * below[-1], below, [0, *BOUNDS, BOUNDS[-1]])) if below[-1] else None


class TrafficStep(BaseModel):
    start: int = Field(description="Epoch seconds.")
    requests: int
    errors: int = Field(description="Answers of 500 and above.")
    lists: int
    fallbacks: int = Field(description="Lists that the fallback made in full.")
    p50: float | None = Field(description="Seconds.")
    p99: float | None


@dataclass
class Step:
    number: int
    durations: Durations = field(default_factory=Durations)
    failures: dict[str, int] = field(default_factory=dict)  # by "STATUS METHOD ROUTE"
    lists: int = 0
    fallbacks: int = 0

    @property
    def requests(self) -> int:
        return sum(self.durations.counts)

    @property
    def errors(self) -> int:
        return sum(self.failures.values())

    def is_recent(self, now: float, seconds: int = KEPT_STEPS * STEP_SECONDS) -> bool:
        return self.number >= (now - seconds) // STEP_SECONDS

    def add(self, other: "Step") -> None:
        self.durations.add(other.durations)
        for key, count in other.failures.copy().items():
            self.failures[key] = self.failures.get(key, 0) + count
        self.lists += other.lists
        self.fallbacks += other.fallbacks

    def summary(self) -> TrafficStep:
        p50, p99 = map(self.durations.quantile, (0.5, 0.99))
        counts = {name: getattr(self, name) for name in ("requests", "errors", "lists", "fallbacks")}
        return TrafficStep(start=self.number * STEP_SECONDS, p50=p50, p99=p99, **counts)


def _merged(steps: Iterable[Step]) -> dict[int, Step]:
    """A new step for each number, oldest first."""
    merged: dict[int, Step] = {}
    for step in sorted(steps, key=attrgetter("number")):
        merged.setdefault(step.number, Step(step.number)).add(step)
    return merged


def summaries(steps: Iterable[Step], now: float) -> list[TrafficStep]:
    """The last whole steps of any processes, oldest first, quiet ones included."""
    merged, current = _merged(steps), int(now // STEP_SECONDS)
    return [merged.get(number, Step(number)).summary() for number in range(current - KEPT_STEPS, current)]


class Traffic:
    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, str, int], Durations] = defaultdict(Durations)
        self.lists = Counter[tuple[str, bool]]()  # by model, and whether the fallback made it all
        self.errors = 0
        self._steps = deque([Step(0)], maxlen=KEPT_STEPS + 1)

    def add(self, *others: "Traffic") -> Self:
        """The counts of other processes."""
        for other in others:
            self.lists += other.lists
            self.errors += other.errors
            for key, durations in other.requests.items():
                self.requests[key].add(durations)
        steps = _merged(chain(self._steps, *(other._steps for other in others)))
        self._steps = deque(steps.values(), maxlen=KEPT_STEPS + 1)
        return self

    def _step_at(self, now: float) -> Step:
        if (number := int(now // STEP_SECONDS)) > self._steps[-1].number:
            self._steps.append(Step(number))
        return self._steps[-1]

    def count_request(self, method: str, route: str, status: int, seconds: float, now: float) -> None:
        total, step = self.requests[method, route, status], self._step_at(now)
        bucket = bisect_left(BOUNDS, seconds)
        total.counts[bucket] += 1
        total.seconds += seconds
        step.durations.counts[bucket] += 1
        if status >= 500:
            key = f"{status} {method} {route}"
            step.failures[key] = step.failures.get(key, 0) + 1
            self.errors += 1

    def count_list(self, model: str, fallback: bool) -> None:
        step, fallback = self._step_at(time.time()), fallback and model not in (FALLBACK, CONTROL)
        self.lists[model, fallback] += 1
        step.lists += 1
        step.fallbacks += fallback

    def steps(self, now: float) -> list[Step]:
        """Copies of the recent ones, the unfinished one included. Any thread may ask."""
        return list(_merged(step for step in self._steps.copy() if step.is_recent(now)).values())
