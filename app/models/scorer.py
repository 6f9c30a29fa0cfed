"""The protocols that every model implements.

A model is fitted once, bound to a `Candidates` whenever status changes, and then scores requests.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol

from app.data.history import GroupQuery, History
from app.numerics.arrays import Floats, Rows

ReasonKind = Literal[
    "viewed",
    "followed",
    "checkout",
    "like_viewed",
    "attention",
    "backed",
    "category",
    "creator",
    "place",
    "text",
    "momentum",
    "popular",
    "funding",
    "ending",
    "new",
    "group_taste",
]


class Reason(NamedTuple):
    kind: ReasonKind
    weight: float  # what it adds to the score, in the score's own units
    project_row: int  # the backed project, for kind "backed"; else UNKNOWN
    members_fit: int | None = None  # for "group_taste": how many members the project's topic suits
    typical_rows: tuple[int, ...] = ()  # for "group_taste": typical projects of that topic


LEAST_REASON = 1e-3  # a smaller rise of a log score is not worth a reason


def best_first(reasons: Iterable[Reason]) -> list[Reason]:
    return sorted((one for one in reasons if one.weight > LEAST_REASON), key=lambda one: -one.weight)


class Scorer(Protocol):
    """A model bound to the current candidates. It is thread-safe, and does no filtering."""

    @property
    def floor(self) -> float:
        """A score at or below this is no evidence: a fallback ranks that project."""

    def backer(self, history: History) -> Floats | None:
        """Scores, shape (candidates,), higher first; None when the model knows nothing of the backer."""

    def group(self, query: GroupQuery) -> Floats | None:
        """The same for a group."""


class Explainer(Scorer, Protocol):
    """A scorer that the API serves, and so must give reasons."""

    def backer_reasons(self, history: History, indices: Rows) -> list[list[Reason]]:
        """For each candidate index, what raised its score, largest first."""

    def group_reasons(self, query: GroupQuery, indices: Rows) -> list[list[Reason]]:
        """The same, with nothing that tells what a member backed: no "backed", "creator" or "place"."""
