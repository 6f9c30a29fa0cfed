"""Previewing the past: under a manual clock that is earlier than the stored records, the later ones wait."""

from collections.abc import Iterable

import numpy as np

from app.domain.rows import BriefProject, RewardRow
from app.domain.schedule import is_project_open, open_interval
from app.domain.values import CLOCK_SKEW, Micros, micros_at, to_iso
from app.numerics.arrays import DAY
from app.services.deployment import Deployment
from app.store.sql import status_queries
from app.store.sql.database import Connection
from app.store.sql.status_queries import projects_ending_after

ENOUGH_OPEN = 50  # for a preview


def is_later(time: Micros | None, now: Micros) -> bool:
    """Writes under a frozen clock are stamped a little after it, and they are not later."""
    return time is not None and time > now + CLOCK_SKEW


def project_at(project: BriefProject, now: Micros) -> BriefProject:
    """As it was then, as far as the stored version tells. Nothing tells when a suspension began."""
    if is_later(project.total_at, now):
        project = project._replace(pledged=None)
    running = _while_running(project)
    return running if is_later(project.updated_at, now) and is_project_open(running, now / 1e6) else project


def _while_running(project: BriefProject) -> BriefProject:
    """One that succeeded or failed was live until its deadline, or its last update if that came first."""
    if project.state in ("successful", "failed") and project.deadline and project.updated_at:
        return project._replace(state="live", deadline=min(project.deadline, project.updated_at))
    return project


def rewards_at(rewards: Iterable[RewardRow], now: Micros) -> list[RewardRow]:
    return [tier._replace(claimed=None) if is_later(tier.updated_at, now) else tier for tier in rewards]


def open_in_preview(connection: Connection, now: Micros) -> set[str]:
    projects = (project_at(project, now) for project in projects_ending_after(connection, now))
    return {project.id for project in projects if is_project_open(project, now / 1e6)}


def count_open(deployment: Deployment) -> int:
    open_at = open_in_preview if deployment.manual_clock else status_queries.open_projects
    return len(deployment.read(open_at, deployment.now()))


def why_none_is_open(deployment: Deployment) -> str | None:
    """With a time to preview, if there is one. None if a project is open, or none is stored."""
    if count_open(deployment) or not (projects := deployment.read(projects_ending_after, None)):
        return None
    now = deployment.now()
    cause = f"no project is open at {to_iso(now - now % 10**6)}, so every list is empty"
    if best := _time_to_preview(projects):
        cause += f". To preview a time at which {best[1]:,} were open, "
        cause += f"set CROWDREC_CLOCK={to_iso(best[0])} and run `crowdrec train`"
    else:
        cause += ". Only a live project is open, between its launch and its deadline"
    if deployment.manual_clock:
        cause += ". An export must first be imported with CROWDREC_CLOCK unset, into an empty deployment"
    return cause


def _time_to_preview(projects: list[BriefProject]) -> tuple[Micros, int] | None:
    """The last midnight, or else launch, at which enough were open, and their number."""
    intervals = (open_interval(_while_running(project)) for project in projects)
    opens, closes = np.sort(np.array([(a, b) for a, b in intervals if a < b]).reshape(-1, 2).T)
    for times in (np.ceil((closes - CLOCK_SKEW / 1e6) / DAY) * DAY - DAY, np.ceil(opens)):
        times = times[np.isfinite(times) & (times >= 365 * DAY)]
        counts = np.searchsorted(opens, times, "right") - np.searchsorted(closes, times, "right")
        if counts.any():
            best = np.flatnonzero(counts >= min(counts.max(), ENOUGH_OPEN))[-1]
            return micros_at(float(times[best])), int(counts[best])
    return None
