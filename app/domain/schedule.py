"""When a project is open. Times are epoch seconds, and the tests take numbers or arrays of them alike."""

from math import inf
from typing import Any, Literal

from app.domain.rows import ProjectRow

NEVER = inf, -inf
"""The interval of a draft, and of a project that only pledges name."""

NotOpen = Literal["not_live", "not_launched", "past_deadline"]


def open_interval(project: ProjectRow, *, historical: bool = False) -> tuple[float, float]:
    """When it opens and when it closes.

    A project that has ended or been suspended closes at -inf, so that no error in a clock can list it.
    The `historical` interval is for looking at the past: it runs to the project's last update.
    """
    if project.state == "draft":
        return NEVER
    opens = -inf if project.launched_at is None else project.launched_at / 1e6
    closes = inf if project.deadline is None else project.deadline / 1e6
    if project.state == "live":
        return opens, closes
    if historical and project.updated_at is not None:
        return opens, min(closes, project.updated_at / 1e6)
    return opens, -inf


def is_open(opens: Any, closes: Any, now: float) -> Any:
    return (opens <= now) & (now < closes)


def is_open_or_scheduled(opens: Any, closes: Any, now: float) -> Any:
    """Launched or not, it is no draft and has not closed."""
    return (opens < inf) & is_open(-inf, closes, now)


def why_not_open(opens: float, closes: float, now: float) -> list[NotOpen]:
    if closes == -inf:
        return ["not_live"]
    launched, running = is_open(opens, inf, now), is_open(-inf, closes, now)
    halves: dict[NotOpen, bool] = {"not_launched": launched, "past_deadline": running}
    return [cause for cause, holds in halves.items() if not holds]


def is_project_open(project: ProjectRow, now: float) -> bool:
    return bool(is_open(*open_interval(project), now))
