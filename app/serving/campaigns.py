"""A campaign's status, and finding campaigns by name."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from app.data.curve import status_curve
from app.data.status import DAILY
from app.data.tally import decayed
from app.domain.errors import found
from app.domain.rows import ProjectRow
from app.domain.schedule import is_project_open
from app.domain.status import Status
from app.domain.values import CLOCK_SKEW
from app.numerics.arrays import UNKNOWN, Doubles, Offsets, Rows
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

Order = Literal["momentum", "sigma", "funded", "backers", "deadline"]
_SORT_KEYS: dict[Order, Callable[[Columns], Doubles]] = {
    "momentum": lambda columns: columns.candidates.momentum[DAILY],
    "sigma": lambda columns: columns.candidates.sigma,
    "funded": lambda columns: columns.funded,
    "backers": lambda columns: columns.candidates.backers,
    "deadline": lambda columns: columns.of_projects("closes"),
}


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


def search_open(
    deployment: Deployment, context: RequestContext, text: str, order: Order, page: slice
) -> tuple[list[ProjectRow], int]:
    """A page of the open campaigns whose id, title, category or place has every word, and their number."""
    (view, state, _), matches = context, eligible_for(context)
    candidates, search_index = state.candidates, view.catalogue.attribute_store.search_index
    if (by_row := search_index.matching(text, len(candidates.projects))) is not None:
        matches &= by_row.take(candidates.project_rows)
    indices = np.flatnonzero(matches)
    keys, ties = _SORT_KEYS[order](state.columns).take(indices), candidates.id_order.take(indices)
    first = _first(np.nan_to_num(keys if order == "deadline" else -keys, posinf=np.inf), ties, page.stop)
    ids = [state.index.ids[index] for index in indices[first[page]].tolist()]
    return look_up(deployment, ids), len(indices)


def _first(keys: Doubles, ties: Rows, count: int) -> Offsets:
    """The places of the least keys, in order, without sorting the others."""
    places = np.arange(len(keys))
    if count < len(keys):
        last = np.sort(keys)[count - 1]
        less, equal = np.flatnonzero(keys < last), np.flatnonzero(keys == last)
        wanted = count - len(less)
        places = np.append(less, equal[ties[equal].argpartition(wanted - 1)[:wanted]])
    return places[np.lexsort((ties[places], keys[places]))]
