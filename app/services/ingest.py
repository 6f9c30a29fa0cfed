"""Writes that arrive over HTTP."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from app.domain.errors import ConflictError
from app.domain.records import Backer, Group, Pledge, Project
from app.domain.rows import MAX_GROUP_SIZE, GroupRow, Outcome
from app.store.sql.groups import get_group, put_groups
from app.store.sql.records import put_backers, put_pledges, put_whole_projects, with_rewards
from app.store.sql.writes import Write

AnyRecord = Project | Pledge | Backer | Group


def _put_projects(write: Write, rows: Sequence[Any]) -> list[Outcome]:
    return put_whole_projects(write, [with_rewards(*row) for row in rows])


_PUT: dict[type, Callable[[Write, Sequence[Any]], list[Outcome]]] = {
    Project: _put_projects,
    Pledge: put_pledges,
    Backer: put_backers,
    Group: put_groups,
}


def put_records(write: Write, records: Sequence[tuple[str, AnyRecord]]) -> list[Outcome]:
    """Takes ids with records of any kinds, and gives their outcomes in the same order."""
    rows: defaultdict[type, list[Any]] = defaultdict(list)
    for record_id, record in records:
        rows[type(record)].append(record.row(record_id))
    outcomes = {kind: iter(_PUT[kind](write, of_kind)) for kind, of_kind in rows.items()}
    return [next(outcomes[type(record)]) for _, record in records]


def set_member(write: Write, group_id: str, backer_id: str, is_member: bool) -> Outcome:
    """A change of one member is newer than the group's record, whatever time that carries."""
    group = get_group(write.connection, group_id) or GroupRow(group_id, (), None)
    members = {*group.members, backer_id} if is_member else {*group.members} - {backer_id}
    if len(members) == len(group.members):
        return Outcome.DUPLICATE
    if write.erased_among([backer_id]):
        return Outcome.ERASED
    if len(members) > MAX_GROUP_SIZE:
        raise ConflictError(f"a group has at most {MAX_GROUP_SIZE:,} members")
    return put_groups(write, [GroupRow(group_id, tuple(sorted(members)), None)])[0]
