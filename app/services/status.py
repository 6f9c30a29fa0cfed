"""The status job: turn what changed, and the passing of time, into the next slice."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from app.data.amounts import UsualAmounts
from app.data.status import StatusParams
from app.data.tally import Basis, PledgeFacts, Tally, pledger
from app.domain.errors import ConflictError
from app.domain.rows import BriefProject
from app.domain.schedule import is_project_open
from app.domain.status import Slice, Status
from app.domain.values import Micros
from app.services import preview
from app.services.deployment import Deployment
from app.store.sql import slices, status_queries
from app.store.sql.database import Connection
from app.store.sql.head import read_head
from app.store.sql.leases import Lease
from app.store.sql.records import get_projects, get_rewards
from app.store.sql.slices import SliceHead
from app.telemetry import Outage

if TYPE_CHECKING:
    from app.store.redis import RedisStore

MOST_CHANGES = 20_000  # past this, as after an import, recounting the projects concerned is quicker
PROJECTS_AT_ONCE = 200
CLOCK_SLACK = 2_000_000  # how far another worker's clock may be ahead without forcing a recount

ByProject = Mapping[str, list[PledgeFacts]]
Counted = dict[str, tuple[Status, Tally]]


class Formula(NamedTuple):
    """What every status depends on besides its own project's records."""

    params: StatusParams
    usual: UsualAmounts
    preview_at: Micros | None = None  # the time after which records do not count


def make_slice(deployment: Deployment, lease: Lease) -> Slice:
    if deployment.manual_clock:  # any API process may make one too, so the lease is not enough
        with deployment.database.writing() as connection:
            now = deployment.manual_clock.lock(connection)
            lease.confirm(connection)
            return slices.save_slice(connection, *_next_slice(deployment, connection, now))
    with deployment.database.reading() as connection:
        counted = _next_slice(deployment, connection, None)
    with deployment.database.writing() as connection:
        lease.confirm(connection)
        return slices.save_slice(connection, *counted)


def move_clock(deployment: Deployment, now: Micros | None) -> Slice:
    """Move the manual clock, or with None leave it, and make a slice at its time in the same transaction."""
    if (clock := deployment.manual_clock) is None:
        raise ConflictError("this server runs on the real clock: start it with CROWDREC_CLOCK to move time")
    with deployment.database.writing() as connection:
        now = clock.lock(connection) if now is None else clock.move(connection, now)
        return slices.save_slice(connection, *_next_slice(deployment, connection, now))


def _next_slice(
    deployment: Deployment, connection: Connection, exactly_at: Micros | None
) -> tuple[SliceHead, Counted, set[str]]:
    """Its head, the statuses that changed, and the projects that closed."""
    head, last = read_head(connection), slices.latest_slice(connection)
    measured_at, usual = status_queries.usual_amounts(connection, head, last)
    now = exactly_at or deployment.now()
    formula = Formula(deployment.status_params(), usual, deployment.preview_time(connection, head, now))
    if last and not exactly_at and now > last.as_of - CLOCK_SLACK:
        now = max(now, last.as_of)
    # Running totals cannot follow a preview, which is counted anew after each write or move.
    can_advance = last and (formula.preview_at is None or last.revision == head.revision)
    if last and can_advance and last.formula == repr(formula) and now >= last.as_of:
        changes = _advance(connection, last, head.revision, now, formula)
    else:
        ids = status_queries.projects_to_count(connection, now)
        ids |= preview.open_in_preview(connection, now) if formula.preview_at else set()
        changes = _recount(connection, ids, now, formula)
    return SliceHead(head.slice_version + 1, head.revision, now, repr(formula), measured_at, usual), *changes


def slice_if_idle(deployment: Deployment) -> None:
    """Bring status up to date, unless a worker is already doing so."""
    if deployment.manual_clock:
        move_clock(deployment, None)
    elif (lease := deployment.lease("status")).acquire():
        with lease.kept():
            make_slice(deployment, lease)


def push_slice(
    deployment: Deployment, redis_store: "RedisStore | None", latest: Slice, outage: Outage
) -> None:
    """Copy a stored slice to Redis. A failure is only logged, since the next push repairs it."""

    def read_all() -> tuple[Slice, dict[str, Status]]:
        with deployment.database.reading() as connection:
            (newest,) = slices.slices_after(connection, read_head(connection).slice_version - 1)
            return newest, slices.all_statuses(connection)

    if redis_store and not outage.backing_off():
        with outage.watching():
            redis_store.push(latest, read_all)


def _by_project(pledges: Iterable[PledgeFacts]) -> ByProject:
    grouped = defaultdict(list)
    for pledge in pledges:
        grouped[pledge.project_id].append(pledge)
    return grouped


def count_from_nothing(
    connection: Connection, projects: Mapping[str, BriefProject], now: Micros, formula: Formula
) -> Counted:
    counted, waiting = {}, iter(projects)
    while ids := list(islice(waiting, PROJECTS_AT_ONCE)):
        rewards = get_rewards(connection, ids)
        pledges = _by_project(status_queries.of_projects(connection, ids))
        for project_id in ids:
            project, tiers, own = projects[project_id], rewards[project_id], pledges[project_id]
            if formula.preview_at:
                tiers = preview.rewards_at(tiers, now)
                own = [pledge for pledge in own if not preview.is_later(pledge.counted_at, now)]
            tally = Tally(Basis.of(project, tiers), project.currency, now)
            tally = tally.with_backers((), own, now, formula.usual).with_funds((), own)
            counted[project_id] = tally.status(project, tiers, formula.params), tally
    return counted


def _open_among(
    connection: Connection, ids: Collection[str], now: Micros, formula: Formula
) -> dict[str, BriefProject]:
    projects = get_projects(connection, ids).values()
    current = (preview.project_at(project, now) if formula.preview_at else project for project in projects)
    return {project.id: project for project in current if is_project_open(project, now / 1e6)}


def _recount(
    connection: Connection, ids: Collection[str], now: Micros, formula: Formula
) -> tuple[Counted, set[str]]:
    projects = _open_among(connection, ids, now, formula)
    closed = slices.with_status(connection, ids) - projects.keys()
    return count_from_nothing(connection, projects, now, formula), closed


def _unchanged_beside(
    connection: Connection,
    changed: Iterable[PledgeFacts],
    revision: int,
    tallies: Mapping[str, Tally],
    usual: UsualAmounts,
) -> list[PledgeFacts]:
    """The same pledgers' other pledges to the same projects, or enough of them to give the same change."""
    times = defaultdict(list)
    for pledge in changed:
        times[pledge.project_id, pledger(pledge)].append(pledge.counted_at)
    backer_ids, group_ids = ({who[side] or "" for _, who in times} - {""} for side in (0, 1))
    shared = status_queries.with_many_pledges(connection, backer_ids) if backer_ids else set()
    theirs = status_queries.of_pledgers(connection, backer_ids - shared, group_ids)
    found = [p for p in theirs if p.revision <= revision and (p.project_id, pledger(p)) in times]
    for (project_id, (backer_id, _)), of_pair in times.items():
        if backer_id in shared:
            pair, earliest = (
                (project_id, backer_id, revision),
                min(of_pair, key=lambda time: (time is not None, time)),
            )
            few = status_queries.few_earlier_of_pair(connection, *pair, earliest)
            is_enough = tallies[project_id].fills_a_backing(few, usual)
            found += few if is_enough else status_queries.unchanged_of_pair(connection, *pair)
    return found


def _advance(
    connection: Connection, last: SliceHead, revision: int, now: Micros, formula: Formula
) -> tuple[Counted, set[str]]:
    ids = status_queries.projects_changed_since(connection, last.revision, last.as_of + 1, now)
    written = status_queries.written_since(connection, last.revision, MOST_CHANGES)
    replaced = status_queries.replaced_since(connection, last.revision, MOST_CHANGES)
    if MOST_CHANGES in (len(written), len(replaced)):
        ids |= status_queries.projects_pledged_since(connection, last.revision)
        return _recount(connection, ids, now, formula)
    ids |= {pledge.project_id for pledge in (*written, *replaced)}
    if not ids:
        return {}, set()

    projects, tallies = _open_among(connection, ids, now, formula), slices.get_tallies(connection, ids)
    tallied = projects.keys() & tallies.keys()
    followed = {key for key in tallied if tallies[key].currency == projects[key].currency}
    written, replaced = ([p for p in some if p.project_id in followed] for some in (written, replaced))
    unchanged = _unchanged_beside(connection, [*written, *replaced], last.revision, tallies, formula.usual)
    before, after = _by_project([*replaced, *unchanged]), _by_project([*written, *unchanged])

    unfollowed = {key: projects[key] for key in projects.keys() - followed}
    current = count_from_nothing(connection, unfollowed, now, formula)
    rewards = get_rewards(connection, followed)
    for key in followed:
        tally = tallies[key].with_backers(before[key], after[key], now, formula.usual)
        basis = Basis.of(projects[key], rewards[key])
        if basis == tally.basis:
            tally = tally.with_funds(before[key], after[key])
        else:
            tally = tally.rebased(basis, status_queries.of_projects(connection, [key], basis.earliest()))
        current[key] = tally.status(projects[key], rewards[key], formula.params), tally
    return current, tallies.keys() - projects.keys()
