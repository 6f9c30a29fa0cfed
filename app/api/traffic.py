"""Counts of this process's requests. Only the event loop writes them, so a request takes no lock."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import add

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
class _Step:
    number: int
    durations: Durations = field(default_factory=Durations)
    errors: int = 0
    lists: int = 0
    fallbacks: int = 0

    def add(self, other: "_Step") -> None:
        self.durations.add(other.durations)
        self.errors += other.errors
        self.lists += other.lists
        self.fallbacks += other.fallbacks

    def summary(self) -> TrafficStep:
        p50, p99 = map(self.durations.quantile, (0.5, 0.99))
        start, requests = self.number * STEP_SECONDS, sum(self.durations.counts)
        return TrafficStep.model_validate(dict(vars(self), start=start, requests=requests, p50=p50, p99=p99))


class Traffic:
    def __init__(self) -> None:
        self.requests: defaultdict[tuple[str, str, int], Durations] = defaultdict(Durations)
        self.lists = Counter[tuple[str, bool]]()  # by model, and whether the fallback made it all
        self._steps = deque([_Step(0)], maxlen=KEPT_STEPS + 1)

    @classmethod
    def total(cls, parts: Iterable["Traffic"]) -> "Traffic":
        """Of several processes."""
        total, steps = cls(), dict[int, _Step]()
        for part in parts:
            total.lists += part.lists
            for key, durations in part.requests.items():
                total.requests[key].add(durations)
            for step in part._steps:
                steps.setdefault(step.number, _Step(step.number)).add(step)
        total._steps.extend(steps[number] for number in sorted(steps))
        return total

    def _step_at(self, now: float) -> _Step:
        if (number := int(now // STEP_SECONDS)) > self._steps[-1].number:
            self._steps.append(_Step(number))
        return self._steps[-1]

    def count_request(self, method: str, route: str, status: int, seconds: float, now: float) -> None:
        total, step = self.requests[method, route, status], self._step_at(now)
        bucket = bisect_left(BOUNDS, seconds)
        total.counts[bucket] += 1
        total.seconds += seconds
        step.durations.counts[bucket] += 1
        step.errors += status >= 500

    def count_list(self, model: str, fallback: bool) -> None:
        step, fallback = self._step_at(time.time()), fallback and model not in (FALLBACK, CONTROL)
        self.lists[model, fallback] += 1
        step.lists += 1
        step.fallbacks += fallback

    def recent(self, now: float) -> list[TrafficStep]:
        """The last whole steps, oldest first, quiet ones included."""
        steps, current = {step.number: step for step in self._steps}, int(now // STEP_SECONDS)
        return [steps.get(number, _Step(number)).summary() for number in range(current - KEPT_STEPS, current)]
