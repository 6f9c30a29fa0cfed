"""Which function stores each kind of record, whether it came over HTTP or in a file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sqlalchemy import Table

from app.domain.rows import Outcome, pledge_progress, reward_progress
from app.store.sql import groups, records, tables
from app.store.sql.merge import Progress, Row, no_progress
from app.store.sql.writes import Write


class Writer(NamedTuple):
    put: Callable[[Write, Sequence[Row]], list[Outcome]]
    progress: Progress = no_progress  # by which `put` orders versions of the same time
    key: int | slice = 0  # the part of a row that tells which record it is


_SPECIAL = {
    tables.projects: Writer(records.put_whole_projects, records.whole_project_progress),
    tables.rewards: Writer(records.put_rewards, reward_progress, slice(2)),
    tables.pledges: Writer(records.put_pledges, pledge_progress),
    tables.groups: Writer(groups.put_groups),
}


def writer_of(table: Table) -> Writer:
    return _SPECIAL.get(table) or Writer(partial(records.put_versions, table=table))
