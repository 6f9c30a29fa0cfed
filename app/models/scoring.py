"""What every model is asked, and how it answers.

A model is fitted once, bound to a `Board` whenever status changes, and then scores requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, overload

import numpy as np

from app.models.arrays import Doubles, Floats, Mask, Offsets, Rows, joined
from app.models.dataset import Projects
from app.models.status import StatusParams

Aggregation = Literal["product", "average", "least_misery"]
ReasonKind = Literal["backed", "category", "creator", "place", "momentum", "new", "group_taste"]


@dataclass(frozen=True)
class Board:
    """The candidates and their status at one moment. Scores are arrays over its positions.

    A board that a model is bound to starts with the positions of the board it was fitted with, closed
    since or not, so a fitted table's columns need no translation. Newer candidates follow them.
    `projects` may have more rows than the fit saw, and codes that it never met.
    """

    now: float
    projects: Projects  # by project row, candidate or not
    project_rows: Rows  # (positions,)
    id_order: Rows  # (positions,) the rank of each id, which breaks ties
    is_open: Mask  # (positions,) at `now`
    sigma: Doubles  # (positions,)
    backers: Doubles  # (positions,) distinct backers; a group's own choice counts as one
    weighted_backers: Doubles  # (positions,) tiny and refunded pledges count for less; see amounts.py
    momentum: Doubles  # (half-lives, positions)
    psi: Doubles  # (positions,) live psi: sums to 1 over the open ones, and is never 0
    params: StatusParams

    def __len__(self) -> int:
        return len(self.project_rows)


class Taste(NamedTuple):
    """One backer as of now, pledges newer than the fit included."""

    backer_row: int  # in the fitted dataset; UNKNOWN for a newcomer or an anonymous visitor
    project_rows: Rows  # distinct and ascending; each is below len(board.projects)
    times: Doubles
    location: int


class Tastes(Sequence[Taste]):
    """Many backers in a few arrays."""

    __slots__ = ("backer_rows", "locations", "project_rows", "starts", "times")

    def __init__(
        self, backer_rows: Rows, starts: Offsets, project_rows: Rows, times: Doubles, locations: Rows
    ) -> None:
        self.backer_rows, self.locations = backer_rows, locations
        self.starts, self.project_rows, self.times = starts, project_rows, times

    @classmethod
    def of(cls, tastes: Sequence[Taste]) -> "Tastes":
        """There is at least one."""
        if isinstance(tastes, Tastes):
            return tastes
        rows, histories, times, locations = zip(*tastes, strict=True)
        return cls(
            np.array(rows, np.int32), *joined(histories), np.concatenate(times), np.array(locations, np.int32)
        )

    def __len__(self) -> int:
        return len(self.backer_rows)

    @overload
    def __getitem__(self, at: int) -> Taste: ...
    @overload
    def __getitem__(self, at: slice) -> "Tastes": ...
    def __getitem__(self, at: int | slice) -> "Taste | Tastes":
        """Counted from the front. A slice shares the arrays of edges."""
        if isinstance(at, slice):
            starts = self.starts[at.start : None if at.stop is None else at.stop + 1]
            return Tastes(self.backer_rows[at], starts, self.project_rows, self.times, self.locations[at])
        edges = slice(self.starts.item(at), self.starts.item(at + 1))
        return Taste(
            self.backer_rows.item(at), self.project_rows[edges], self.times[edges], self.locations.item(at)
        )

    def with_history(self) -> "Tastes":
        known = self.starts[1:] > self.starts[:-1]
        if np.count_nonzero(known) == len(known):
            return self
        starts = np.append(self.starts[:-1][known], self.starts[-1])
        return Tastes(self.backer_rows[known], starts, self.project_rows, self.times, self.locations[known])


class Party(NamedTuple):
    """A group as of now. Members are in the order of their ids, and each has a history."""

    members: Sequence[Taste]
    project_rows: Rows  # the group's own choices, distinct and ascending; empty for an ad-hoc group
    times: Doubles
    aggregation: Aggregation = "product"


class Reason(NamedTuple):
    kind: ReasonKind
    weight: float  # what it adds to the score, in the score's own units
    project_row: int  # the backed project, for kind "backed"; else UNKNOWN


class Scorer(Protocol):
    """A model bound to a board. Safe to call from several threads. Eligibility is not its concern."""

    @property
    def floor(self) -> float:
        """A score at or below this is no evidence: a fallback places that project."""

    def backer(self, taste: Taste) -> Floats | None:
        """Scores, shape (positions,), higher first; None when the model knows nothing of the backer."""

    def group(self, party: Party) -> Floats | None:
        """The same for a group."""


class Explainer(Scorer, Protocol):
    """A scorer that the API serves, and so must give reasons."""

    def backer_reasons(self, taste: Taste, positions: Rows) -> list[list[Reason]]:
        """For each position, what raised its score, largest first."""

    def group_reasons(self, party: Party, positions: Rows) -> list[list[Reason]]:
        """The same, with nothing that tells what a member backed: no "backed", "creator" or "place"."""
