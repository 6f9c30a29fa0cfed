"""An evaluation's options. This imports nothing heavy, so that the command line can use its types."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from app.domain.errors import InvalidError

ProtocolName = Literal["replay", "random", "leave-one-out"]
Cohort = Literal["occasional-linked", "occasional-unlinked", "experienced-linked", "experienced-unlinked"]

FORECAST = "forecast"  # the one task that is not a list
MAX_RANK = 1_000  # the longest list that the API gives; whatever ranks below it is a miss
DEFAULT_CUTOFFS = (1, 5, 10, 20)
MAX_GROUP_SIZE = 1_000


@dataclass(frozen=True)
class Options:
    protocol: ProtocolName | None = None  # None: the one that suits the data
    tasks: tuple[str, ...] = ()  # empty: all
    methods: tuple[str, ...] = ()  # empty: all but the slow ones; "all" adds those
    against: str | None = None  # the method that lifts are shown over; None: the best peer
    limit: int = 10
    first_day: date | None = None
    last_day: date | None = None
    folds: int | None = None
    negatives: int | None = None  # rank among this many sampled negatives, not among all candidates
    max_cases: int = 2_000  # for each task in each fold
    neighbours: int | None = None  # None: tuned
    cohort: Cohort | None = None
    group_size: int = 5
    quorum: int = 1  # the members of a co-backer group who must back a project for it to be a hit

    def __post_init__(self) -> None:
        bounds = {
            "limit": (self.limit, 1, MAX_RANK),
            "folds": (self.folds, 1, 1_000),
            "negatives": (self.negatives, 1, 10**9),
            "max-cases": (self.max_cases, 1, 10**9),
            "neighbours": (self.neighbours, 0, 10**9),
            "group-size": (self.group_size, 2, MAX_GROUP_SIZE),
            "quorum": (self.quorum, 1, self.group_size),
        }
        for name, (value, low, high) in bounds.items():
            if value is not None and not low <= value <= high:
                raise InvalidError(f"--{name} must be from {low} to {high:,}, not {value}")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise InvalidError(f"--from {self.first_day} is after --to {self.last_day}")
        if self.has_date_range and self.protocol not in (None, "replay"):
            raise InvalidError(
                f"--from and --to choose the days of a replay, not of --protocol {self.protocol}"
            )

    @property
    def has_date_range(self) -> bool:
        return bool(self.first_day or self.last_day)

    @property
    def cutoffs(self) -> list[int]:
        return sorted({*DEFAULT_CUTOFFS, self.limit})
