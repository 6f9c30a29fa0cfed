"""Reading everything that a fit learns from, as arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Text, case, cast, func, select

from app.domain.rows import ProjectRow
from app.models.arrays import UNKNOWN, Doubles, Mask, Rows, offsets_of
from app.models.dataset import Dataset, Members, Pledges, Projects, Rewards
from app.models.vocabulary import Names, Vocabulary
from app.store import tables
from app.store.head import Head, read_head

PLEDGES_AT_ONCE = 500_000


@dataclass(frozen=True)
class Extract:
    head: Head
    dataset: Dataset  # the same for the same records, whatever order they were stored in
    names: Names
    is_live: Mask  # by project row
    opted_out: Mask  # by backer row

    def learnable(self) -> Dataset:
        """The dataset without the pledges of backers who opted out."""
        if not self.opted_out.any():
            return self.dataset
        backer_rows = self.dataset.pledges.backer_row
        return self.dataset.where((backer_rows == UNKNOWN) | ~self.opted_out[backer_rows])


class _Coder:
    """Numbers names as they come, then renumbers them in sorted order. "" and None are UNKNOWN."""

    def __init__(self) -> None:
        self._codes: defaultdict[str | None, int] = defaultdict(
            count().__next__, {"": UNKNOWN, None: UNKNOWN}
        )

    def code(self, names: Iterable[str | None]) -> Rows:
        return np.fromiter(map(self._codes.__getitem__, names), np.int32)

    def finish(self) -> tuple[Vocabulary, Rows]:
        """The vocabulary, and the row of each code; its last entry maps UNKNOWN to itself."""
        names = sorted(filter(None, self._codes))
        rows = np.full(len(names) + 1, UNKNOWN, np.int32)
        rows[self.code(names)] = np.arange(len(names))
        self._codes.clear()
        return Vocabulary.of(names), rows


def seconds(micros: int | None, missing: float) -> float:
    return missing if micros is None else micros / 1e6


def schedule_of(project: ProjectRow) -> tuple[float, float, float]:
    """The goal, opening time and deadline, as `Projects` holds them."""
    opens = np.inf if project.state == "draft" else seconds(project.launched_at, -np.inf)
    return float(project.goal or 0) or np.nan, opens, seconds(project.deadline, np.inf)


def _columns(connection: Connection, *columns: ColumnElement[Any]) -> list[Sequence[Any]]:
    rows = connection.execute(select(*columns)).all()
    return list(zip(*rows, strict=True)) or [() for _ in columns]


def _pledge_text(connection: Connection) -> Iterator[Sequence[str]]:
    """Pledges by the half million, each column as one text: a third of the time that rows would take."""
    pledge = tables.pledges.c
    active = pledge.state == "active"
    columns = (
        pledge.project_id,
        func.coalesce(pledge.backer_id, ""),
        func.coalesce(pledge.group_id, ""),
        func.coalesce(case((active, pledge.reward_id)), ""),
        func.coalesce(func.replace(pledge.currency, "\n", " "), ""),
        func.coalesce(cast(pledge.counted_at, Text), "nan"),
        func.coalesce(case((active, pledge.amount)), "0"),
    )
    joined = select(*(func.aggregate_strings(column, "\n") for column in columns))
    after: int | None = 0
    while after is not None:
        later = pledge.revision > after
        after = connection.scalar(
            select(pledge.revision).where(later).order_by(pledge.revision).offset(PLEDGES_AT_ONCE).limit(1)
        )
        within = (later,) if after is None else (later, pledge.revision <= after)
        texts = connection.execute(joined.where(pledge.state != "canceled", *within)).one()
        if texts[0] is not None:
            yield texts


def _read_pledges(connection: Connection, coders: Sequence[_Coder]) -> list[Any]:
    parts: list[list[Any]] = [[np.empty(0, np.int32)] for _ in coders] + [[np.empty(0)], [np.empty(0)]]
    for *names, times, amounts in _pledge_text(connection):
        for part, coder, text in zip(parts, coders, names, strict=False):
            blank = text.count("\n") == len(text)
            part.append(np.full(len(text) + 1, UNKNOWN, np.int32) if blank else coder.code(text.split("\n")))
        parts[-2].append(np.fromstring(times, sep="\n") / 1e6)
        parts[-1].append(np.fromstring(amounts, sep="\n"))
    return [np.concatenate(parts.pop(0)) for _ in range(len(parts))]


def _spread(values: Any, rows: Rows, size: int, missing: Any, dtype: type) -> Any:
    spread: Any = np.full(size, missing, dtype)
    spread[rows] = values
    return spread


def _limited_tiers(tier_keys: Any, limits: Doubles, pledge_keys: Any) -> tuple[Rewards, Rows]:
    """The tiers in the order of their (project, reward) keys, and each pledge's row among them."""
    order = np.argsort(tier_keys)
    keys = np.append(tier_keys[order], np.iinfo(np.int64).max)
    rows = np.searchsorted(keys, pledge_keys)
    rewards = Rewards((keys[:-1] >> 32).astype(np.int32), limits[order])
    return rewards, np.where(keys[rows] == pledge_keys, rows, UNKNOWN).astype(np.int32)


def _pair(high: Rows, low: Rows) -> Any:
    return (high.astype(np.int64) << 32) + (low + 1)


def read_extract(connection: Connection) -> Extract:
    projects, backers, groups, rewards, currencies, categories, creators, places = (
        _Coder() for _ in range(8)
    )
    head = read_head(connection)
    to_project, to_backer, to_group, to_reward, paid_in, times, amounts = _read_pledges(
        connection, (projects, backers, groups, rewards, currencies)
    )
    stored = select(*(tables.projects.c[name] for name in ProjectRow._fields))
    records = list(map(ProjectRow._make, connection.execute(stored)))
    recorded = projects.code(record.id for record in records)
    category = categories.code(record.category for record in records)
    creator = creators.code(record.creator_id for record in records)
    place = places.code(record.location for record in records)
    currency = currencies.code(record.currency for record in records)

    tier = tables.rewards.c
    tier_projects, tier_ids, limits = _columns(connection, tier.project_id, tier.id, tier.limit)
    tier_project, tier_reward = projects.code(tier_projects), rewards.code(tier_ids)
    profile = tables.backers.c
    profile_ids, homes, social = _columns(connection, profile.id, profile.location, profile.social)
    profiled, home = backers.code(profile_ids), places.code(homes)
    group_ids, member_ids = _columns(connection, *tables.memberships.c)
    in_group, member = groups.code(group_ids), backers.code(member_ids)
    groups.code(_columns(connection, tables.groups.c.id)[0])
    opted_out = backers.code(_columns(connection, tables.opt_outs.c.backer_id)[0])

    vocabularies, renumbering = zip(
        *(coder.finish() for coder in (projects, backers, groups, categories, creators, places)), strict=True
    )
    names = Names(*vocabularies)
    project_row, backer_row, group_row, category_code, creator_code, place_code = renumbering
    reward_code = rewards.finish()[1]

    def by_project(values: Any, missing: Any, dtype: type = np.int32) -> Any:
        return _spread(values, project_row[recorded], len(names.projects), missing, dtype)

    def by_backer(values: Any, rows: Rows, missing: Any, dtype: type = np.int32) -> Any:
        return _spread(values, rows, len(names.backers), missing, dtype)

    goal, opens, deadline = np.array([schedule_of(record) for record in records]).reshape(-1, 3).T
    ended = [np.inf if r.state == "live" else seconds(r.updated_at, np.inf) for r in records]
    catalogue = Projects(
        by_project(category_code[category], UNKNOWN),
        by_project(creator_code[creator], UNKNOWN),
        by_project(place_code[place], UNKNOWN),
        by_project(goal, np.nan, float),
        by_project(opens, np.inf, float),
        by_project(np.minimum(deadline, ended), np.inf, float),
    )

    to_project, to_backer, to_group = project_row[to_project], backer_row[to_backer], group_row[to_group]
    amounts[(paid_in != UNKNOWN) & (paid_in != by_project(currency, UNKNOWN)[to_project])] = 0
    limit = np.array(limits, float)
    limited = ~np.isnan(limit)
    tier_keys = _pair(project_row[tier_project], reward_code[tier_reward])
    tiers, to_tier = _limited_tiers(
        tier_keys[limited], limit[limited], _pair(to_project, reward_code[to_reward])
    )
    order = _canonical_order(_pair(to_backer, to_project), to_group, times)
    columns = (to_backer, to_group, to_project, to_tier, times, np.minimum(amounts, 1e38).astype(np.float32))

    pairs = np.sort(_pair(group_row[in_group], backer_row[member]))
    members = Members(offsets_of(pairs >> 32, len(names.groups)), ((pairs & 0xFFFFFFFF) - 1).astype(np.int32))
    owners = np.array([names.backers.row(name) for name in names.creators.ids()], np.int32)
    dataset = Dataset(
        catalogue,
        tiers,
        Pledges(*(column[order] for column in columns)),
        members,
        by_backer(place_code[home], backer_row[profiled], UNKNOWN),
        by_backer(np.flatnonzero(owners != UNKNOWN), owners[owners != UNKNOWN], UNKNOWN),
        by_backer([bool(linked) for linked in social], backer_row[profiled], False, bool),
    )
    is_live = by_project([record.state == "live" for record in records], False, bool)
    return Extract(head, dataset, names, is_live, by_backer(True, backer_row[opted_out], False, bool))


def _canonical_order(pairs: Any, group_rows: Rows, times: Doubles) -> Any:
    """By pair, then group, then time. Few pairs repeat, so only those need the slow three-key sort."""
    order = np.argsort(pairs)
    same = np.diff(pairs[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[tied]
    order[tied] = rows[np.lexsort((times[rows], group_rows[rows], pairs[rows]))]
    return order
