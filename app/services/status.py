"""The status job: turn what changed, and the passing of time, into the next slice."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from app.data.amounts import UsualAmounts
from app.data.status import StatusParams
from app.data.tally import Basis, PledgeFacts, Tally, pledger
from app.domain.rows import ProjectRow
from app.domain.schedule import is_project_open
from app.domain.status import Slice, Status
from app.domain.values import Micros
from app.services.deployment import Deployment
from app.store.sql import slices, status_queries
from app.store.sql.database import Connection
from app.store.sql.head import read_head
from app.store.sql.leases import Lease
from app.store.sql.records import get_projects, get_rewards
from app.store.sql.slices import SliceHead

MOST_CHANGES = 20_000  # past this, as after an import, recounting the projects concerned is quicker
PROJECTS_AT_ONCE = 200
CLOCK_SLACK = 2_000_000

ByProject = Mapping[str, list[PledgeFacts]]


class Formula(NamedTuple):
    """What every status depends on besides its own project's records."""

    params: StatusParams
    usual: UsualAmounts


def make_slice(deployment: Deployment, lease: Lease) -> Slice:
    with deployment.database.reading() as connection:
        head, last = read_head(connection), slices.latest_slice(connection)
        measured_at, usual = status_queries.usual_amounts(connection, head, last)
        formula = Formula(deployment.status_params(), usual)
        now, version = deployment.now(), last.version + 1 if last else 1
        if last and last.formula == repr(formula) and now > last.as_of - CLOCK_SLACK:
            now = max(now, last.as_of)
            current, closed = _advance(connection, last, head.revision, now, formula)
        else:
            current, closed = _recount(
                connection, status_queries.projects_to_count(connection, now), now, formula
            )
    with deployment.database.writing() as connection:
        lease.confirm(connection)
        made = SliceHead(version, head.revision, now, repr(formula), measured_at, usual)
        return slices.save_slice(connection, made, current, closed)


def slice_if_idle(deployment: Deployment) -> None:
    """Bring status up to date, unless a worker is already doing so."""
    lease = Lease(deployment.database, deployment.clock, "status")
    if lease.acquire():
        with lease.kept():
            make_slice(deployment, lease)


def _by_project(pledges: Iterable[PledgeFacts]) -> ByProject:
    grouped = defaultdict(list)
    for pledge in pledges:
        grouped[pledge.project_id].append(pledge)
    return grouped


def count_from_nothing(
    connection: Connection, projects: Mapping[str, ProjectRow], now: Micros, formula: Formula
) -> dict[str, tuple[Status, Tally]]:
    counted, waiting = {}, iter(projects)
    while ids := list(islice(waiting, PROJECTS_AT_ONCE)):
        rewards, pledges = (
            get_rewards(connection, ids),
            _by_project(status_queries.of_projects(connection, ids)),
        )
        for project_id in ids:
            project, tiers, own = projects[project_id], rewards[project_id], pledges[project_id]
            tally = Tally(Basis.of(project, tiers), project.currency, now)
            tally = tally.with_backers((), own, now, formula.usual).with_funds((), own)
            counted[project_id] = tally.status(project, tiers, formula.params), tally
    return counted


def _open_among(connection: Connection, ids: Collection[str], now: Micros) -> dict[str, ProjectRow]:
    return {
        key: project
        for key, project in get_projects(connection, ids).items()
        if is_project_open(project, now / 1e6)
    }


def _recount(
    connection: Connection, ids: Collection[str], now: Micros, formula: Formula
) -> tuple[dict[str, tuple[Status, Tally]], set[str]]:
    projects = _open_among(connection, ids, now)
    closed = slices.with_status(connection, ids) - projects.keys()
    return count_from_nothing(connection, projects, now, formula), closed


def _advance(
    connection: Connection, last: SliceHead, revision: int, now: Micros, formula: Formula
) -> tuple[dict[str, tuple[Status, Tally]], set[str]]:
    ids = status_queries.projects_changed_since(connection, last.revision, last.as_of + 1, now)
    written = (
        status_queries.written_since(connection, last.revision, MOST_CHANGES)
        if revision > last.revision
        else []
    )
    if len(written) == MOST_CHANGES:
        return _recount(
            connection, ids | status_queries.projects_pledged_since(connection, last.revision), now, formula
        )
    replaced = status_queries.replaced_since(connection, last.revision) if written else []
    ids |= {pledge.project_id for pledge in (*written, *replaced)}
    if not ids:
        return {}, set()

    projects, tallies = _open_among(connection, ids, now), slices.get_tallies(connection, ids)
    followed = {
        key for key in projects.keys() & tallies.keys() if tallies[key].currency == projects[key].currency
    }
    pairs = {(p.project_id, pledger(p)) for p in (*written, *replaced) if p.project_id in followed}
    backer_ids, group_ids = ({who[side] or "" for _, who in pairs} - {""} for side in (0, 1))
    standing = [
        p
        for p in status_queries.of_pledgers(connection, backer_ids, group_ids)
        if (p.project_id, pledger(p)) in pairs
    ]
    after = _by_project(standing)
    before = _by_project([*replaced, *(p for p in standing if p.revision <= last.revision)])

    current = count_from_nothing(
        connection, {key: projects[key] for key in projects.keys() - followed}, now, formula
    )
    rewards = get_rewards(connection, followed)
    for key in followed:
        tally, basis = (
            tallies[key].with_backers(before[key], after[key], now, formula.usual),
            Basis.of(projects[key], rewards[key]),
        )
        if basis == tally.basis:
            tally = tally.with_funds(before[key], after[key])
        else:
            tally = tally.rebased(basis, status_queries.of_projects(connection, [key], basis.earliest()))
        current[key] = tally.status(projects[key], rewards[key], formula.params), tally
    return current, tallies.keys() - projects.keys()
