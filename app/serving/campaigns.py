"""A campaign's status, and finding campaigns by name."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from math import isnan
from typing import Literal

import numpy as np

from app.data.curve import status_curve
from app.data.status import DAILY
from app.data.tally import decayed
from app.domain.errors import InvalidError, found
from app.domain.rows import ProjectRow
from app.domain.schedule import is_open_or_scheduled, is_project_open
from app.domain.status import Status
from app.domain.values import CLOCK_SKEW
from app.numerics.arrays import UNKNOWN, Doubles, Mask, Offsets, Rows
from app.services.deployment import Deployment
from app.services.preview import project_at, rewards_at
from app.services.status import Formula, count_from_nothing
from app.serving.filters import Columns
from app.serving.scoring import eligible_for
from app.serving.view import RequestContext, View
from app.store.sql import slices, status_queries
from app.store.sql.funding import timed_pledges
from app.store.sql.head import read_head
from app.store.sql.records import get_projects, get_rewards

Phase = Literal["open", "upcoming", "ended"]
Order = Literal["momentum", "sigma", "funded", "backers", "probability", "deadline", "goal"]
Direction = Literal["ascending", "descending"]

_OF_STATUS: dict[Order, Callable[[Columns], Doubles]] = {
    "momentum": lambda columns: columns.candidates.momentum[DAILY],
    "sigma": lambda columns: columns.candidates.sigma,
    "funded": lambda columns: columns.funded,
    "backers": lambda columns: columns.candidates.backers,
    "probability": lambda columns: columns.forecasts.probability,
}
"""The orders that only open campaigns have. The others are arrays of `Projects`."""


def live_status(view: View, project_id: str, now: float) -> Status | None:
    """As of the last slice. None unless the project is open and has been in a slice."""
    catalogue = view.catalogue
    status, as_of = catalogue.statuses.get(project_id), catalogue.as_of
    row, projects = catalogue.ids.row(project_id), catalogue.state.candidates.projects
    is_open = row != UNKNOWN and row < len(projects) and projects.is_open(row, now)
    if status is None or as_of is None or not is_open:
        return None
    momentum = decayed(status.momentum, status.as_of, as_of)
    return replace(status, momentum=momentum, as_of=max(as_of, status.as_of))


def counted_status(deployment: Deployment, project_id: str) -> tuple[bool, Status]:
    """Whether the project is open, and its status counted from SQL now."""
    with deployment.database.reading() as connection:
        project = found(get_projects(connection, [project_id]).get(project_id), "project")
        preview_at = deployment.preview_time(connection, read_head(connection))
        now, usual = preview_at or deployment.now(), status_queries.current_usual_amounts(connection)
        project = project_at(project, now) if preview_at else project
        formula = Formula(deployment.status_params(), usual, preview_at)
        status, _ = count_from_nothing(connection, {project_id: project}, now, formula)[project_id]
    return is_project_open(project, now / 1e6), status


def status_history(deployment: Deployment, project_id: str) -> list[Status]:
    with deployment.database.reading() as connection:
        project = found(get_projects(connection, [project_id]).get(project_id), "project")
        tiers, pledges = (
            get_rewards(connection, [project_id])[project_id],
            timed_pledges(connection, project_id),
        )
        stored, usual = (
            slices.history(connection, project_id),
            status_queries.current_usual_amounts(connection),
        )
        preview_at = deployment.preview_time(connection, read_head(connection))
    if preview_at:
        project, tiers = project_at(project, preview_at), rewards_at(tiers, preview_at)
    until = (preview_at or deployment.now()) + CLOCK_SKEW
    return status_curve(project, tiers, pledges, stored, until, deployment.status_params(), usual)


def look_up(deployment: Deployment, project_ids: Collection[str]) -> list[ProjectRow]:
    stored = deployment.read(get_projects, project_ids)
    return [stored[project_id] for project_id in dict.fromkeys(project_ids) if project_id in stored]


def chances_of(context: RequestContext, project_ids: Sequence[str]) -> list[float | None]:
    """Of reaching the goal. None where there is no forecast."""
    view, state, now = context
    projects, index_of = state.candidates.projects, state.candidates.index_of
    rows = np.array([view.catalogue.ids.row(project_id) for project_id in project_ids], np.int32)
    places = np.flatnonzero((rows != UNKNOWN) & (rows < len(index_of)))
    is_running = is_open_or_scheduled(projects.opens[rows[places]], projects.closes[rows[places]], now)
    places, values = places[is_running & (index_of[rows[places]] != UNKNOWN)], np.full(len(rows), np.nan)
    values[places] = state.columns.forecasts.probability_of(index_of[rows[places]])
    return [None if isnan(value) else round(value, 4) for value in values.tolist()]


def search(
    deployment: Deployment,
    context: RequestContext,
    text: str,
    page: slice,
    phase: Phase = "open",
    order: Order | None = None,
    direction: Direction | None = None,
) -> tuple[list[ProjectRow], int]:
    """A page of the campaigns whose id, title, category or place has every word, and their number.

    Those with no value to order by come last, in either direction.
    """
    order = order or ("momentum" if phase == "open" else "deadline")
    if phase == "open":
        rows, keys, ties = _open_matches(context, text, order)
    elif order in _OF_STATUS:
        raise InvalidError(f"order: {phase} campaigns have no live status, so it is deadline or goal")
    else:
        rows = ties = _other_matches(deployment, context, text, phase)
        keys = getattr(context.state.candidates.projects, order).take(rows)
    ascends = direction == "ascending" if direction else order == "deadline" and phase != "ended"
    keys = np.where(np.isfinite(keys), keys if ascends else -keys, np.inf)
    ids = list(map(context.view.catalogue.ids.id, rows[_page_of(keys, ties, page)].tolist()))
    return look_up(deployment, ids), len(rows)


def _open_matches(context: RequestContext, text: str, order: Order) -> tuple[Rows, Doubles, Rows]:
    """Their project rows, their values for the order, and the ranks of their ids."""
    (view, state, _), matches = context, eligible_for(context)
    candidates, search_index = state.candidates, view.catalogue.attribute_store.search_index
    if (by_row := search_index.matching(text, len(candidates.projects))) is not None:
        matches &= by_row.take(candidates.project_rows)
    indices = np.flatnonzero(matches)
    values = _OF_STATUS[order](state.columns) if order in _OF_STATUS else state.columns.of_projects(order)
    return candidates.project_rows.take(indices), values.take(indices), candidates.id_order.take(indices)


def _other_matches(deployment: Deployment, context: RequestContext, text: str, phase: Phase) -> Rows:
    view, state, now = context
    opens, closes = state.candidates.projects.opens, state.candidates.projects.closes
    is_running = is_open_or_scheduled(opens, closes, now)
    matches = is_running & (now < opens) if phase == "upcoming" else ~is_running & (opens < np.inf)
    if text.strip():
        search_index = view.catalogue.full_index.as_of(deployment, view.revision)
        if (by_row := search_index.matching(text, len(matches))) is not None:
            matches &= by_row
    return np.flatnonzero(matches).astype(np.int32)


def _page_of(keys: Doubles, ties: Rows, page: slice) -> Offsets:
    """The places of a page in the order of the keys, and then of the ties. Only the page is put in order."""
    ordered = np.sort(keys)

    def among_first(count: int) -> Mask:
        if not 0 < count < len(keys):
            return np.full(len(keys), count > 0)
        last = ordered[count - 1]
        equal, wanted = keys == last, count - 1 - ordered.searchsorted(last)
        return np.asarray((keys < last) | (equal & (ties <= np.partition(ties[equal], wanted)[wanted])))

    places = np.flatnonzero(among_first(page.stop) & ~among_first(page.start))
    return places[np.lexsort((ties[places], keys[places]))]
