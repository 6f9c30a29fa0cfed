"""What an evaluation is asked to do. It imports nothing heavy, so the command line can take its types."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from app.domain.errors import InvalidError

ProtocolName = Literal["replay", "random", "leave-one-out"]
Cohort = Literal["occasional-linked", "occasional-unlinked", "experienced-linked", "experienced-unlinked"]

DEPTH = 1_000  # the longest list that the API gives; whatever ranks below it is a miss
USUAL_CUTOFFS = (1, 5, 10, 20)
LARGEST_GROUP = 1_000


@dataclass(frozen=True)
class Options:
    protocol: ProtocolName | None = None  # None: the one that suits the data
    tasks: tuple[str, ...] = ()  # empty: all
    methods: tuple[str, ...] = ()  # empty: all but the slow ones; "all" adds those
    against: str | None = None  # the method that lifts are shown over; None: trending, else popularity
    limit: int = 10
    first_day: date | None = None
    last_day: date | None = None
    folds: int | None = None
    negatives: int | None = None  # rank among this many sampled others, not among all
    max_cases: int = 2_000  # for each task in each fold
    neighbours: int = 40
    cohort: Cohort | None = None
    group_size: int = 5
    quorum: int = 1  # the members of a co-backer group who must back a project for it to be a hit

    def __post_init__(self) -> None:
        bounds = {
            "limit": (self.limit, 1, DEPTH),
            "folds": (self.folds, 1, 1_000),
            "negatives": (self.negatives, 1, 10**9),
            "max-cases": (self.max_cases, 1, 10**9),
            "neighbours": (self.neighbours, 0, 10**9),
            "group-size": (self.group_size, 2, LARGEST_GROUP),
            "quorum": (self.quorum, 1, self.group_size),
        }
        for name, (value, least, most) in bounds.items():
            if value is not None and not least <= value <= most:
                raise InvalidError(f"--{name} must be from {least} to {most:,}, not {value}")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise InvalidError(f"--from {self.first_day} is after --to {self.last_day}")
        if self.names_days and self.protocol not in (None, "replay"):
            raise InvalidError(
                f"--from and --to choose the days of a replay, not of --protocol {self.protocol}"
            )

    @property
    def names_days(self) -> bool:
        return bool(self.first_day or self.last_day)

    @property
    def cutoffs(self) -> list[int]:
        return sorted({*USUAL_CUTOFFS, self.limit})
