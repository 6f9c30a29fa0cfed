"""Holding each reason to what is true of its campaign.

A model names a reason after a family of features, and such a family can raise a campaign that has none of
what the name says: on a platform with no times or amounts, `momentum` is only a count of backers.
"""

from app.data.interactions import ATTENTION
from app.data.status import REACHED, WEEKLY
from app.models.scorer import Reason, ReasonKind
from app.numerics.arrays import DAY, UNKNOWN
from app.serving.state import ScoringState

LEAST_MOMENTUM = 0.25  # one backer, two weeks ago
LEAST_ATTENTION = 0.05  # people
ENDING = 7 * DAY

_CODES = {"category": "category", "creator": "creator", "place": "location"}
_LOOKS = [list(ATTENTION).index(name) for name in ("views_7d", "intents_7d")]


def _status_kind(state: ScoringState, index: int, row: int) -> ReasonKind | None:
    """The first part of a status that the campaign has."""
    candidates = state.candidates
    if candidates.momentum.item(WEEKLY, index) >= LEAST_MOMENTUM:
        return "momentum"
    if candidates.weighted_backers.item(index) > 0:
        return "popular"
    if 0 < state.columns.funded.item(index) < REACHED:
        return "funding"
    return "ending" if candidates.projects.deadline.item(row) - candidates.now < ENDING else None


def _true_kind(state: ScoringState, index: int, kind: ReasonKind) -> ReasonKind | None:
    candidates = state.candidates
    row, attention = candidates.project_rows.item(index), candidates.attention
    if kind == "momentum":
        return _status_kind(state, index, row)
    if kind in _CODES:
        return kind if getattr(candidates.projects, _CODES[kind]).item(row) != UNKNOWN else None
    if kind == "attention":
        return kind if attention is not None and attention[_LOOKS, index].sum() >= LEAST_ATTENTION else None
    return kind


def with_evidence(state: ScoringState, index: int, reasons: list[Reason]) -> list[Reason]:
    """The reasons of one candidate, each under a name that is true of it, or else left out."""
    named = ((reason, _true_kind(state, index, reason.kind)) for reason in reasons)
    return [reason if kind == reason.kind else reason._replace(kind=kind) for reason, kind in named if kind]
