"""Reading everything that a fit learns from, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Text, case, cast, func, select

from app.data.dataset import (
    PROJECT_ARRAYS,
    Dataset,
    Members,
    Pledges,
    Projects,
    Reported,
    project_values,
)
from app.data.funding import FundingHistory, Withdrawn
from app.data.id_encoder import IdEncoder, decimals
from app.data.pledge_arrays import canonical_order, limited_tiers, money_and_weights, pair_keys, surplus
from app.data.stored_rows import Columns, StoredRows, StoredTable, narrowed
from app.data.vocabulary import Names
from app.domain.rows import BriefProject
from app.domain.schedule import open_interval
from app.numerics.arrays import UNKNOWN, Mask, Rows, offsets_of
from app.numerics.memory import evict, trim_heap
from app.store.sql import status_queries, tables
from app.store.sql.column_reader import Decoder, read_columns, read_table, within
from app.store.sql.funding import read_withdrawn
from app.store.sql.head import Head, read_head
from app.store.sql.interaction_log import read_interaction_log
from app.store.sql.merged_ids import merged_columns
from app.store.sql.records import CLAIMED_AT, SELECT_PROJECTS
from app.store.sql.texts import read_texts

_NO_CODE = np.int32(UNKNOWN)


@dataclass(frozen=True)
class Extract:
    head: Head
    dataset: Dataset  # the same for the same records, whatever order they were stored in
    names: Names
    projects: Projects  # as they are served; the dataset's have their historical intervals
    opted_out: Mask  # by backer row
    withdrawn: Withdrawn
    erasures: tuple[int, int | None]  # how many, and the time of the last
    stored: StoredRows

    def left_out(self) -> tuple[int | None, ...]:
        """It changes when somebody is erased or opts out, and names nobody."""
        theirs = np.append(self.opted_out, False)[self.dataset.pledges.backer_row]
        return *self.erasures, int(self.opted_out.sum()), int(theirs.sum())

    def funding(self) -> FundingHistory:
        """It holds only campaigns' totals, as a status does, so every backer's pledges count."""
        return FundingHistory(self.dataset, self.withdrawn)

    def learnable(self) -> Dataset:
        """The dataset without the pledges of backers who opted out."""
        if not self.opted_out.any():
            return self.dataset
        backer_rows = self.dataset.pledges.backer_row
        return self.dataset.where((backer_rows == UNKNOWN) | ~self.opted_out[backer_rows])


def _pledge_columns(encoders: Mapping[str, IdEncoder]) -> dict[str, tuple[Any, Decoder]]:
    """An amount of -1 is a refund's. `lead` is by how much the platform's time follows ours."""
    facts = status_queries.facts_of(tables.pledges)
    active, counted_at, placed_at = facts["state"] == "active", facts["counted_at"], facts["placed_at"]
    lead = case((tables.pledges.c.created_at > counted_at, placed_at - counted_at))
    return {
        "projects": (facts["project_id"], encoders["projects"].encode_text),
        "backers": (facts["backer_id"], encoders["backers"].encode_text),
        "groups": (facts["group_id"], encoders["groups"].encode_text),
        "rewards": (case((active, facts["reward_id"])), encoders["rewards"].encode_text),
        "currencies": (facts["currency"], encoders["currencies"].encode_text),
        "amount": (case((active, facts["money"]), else_="-1"), decimals),
        "time": (cast(counted_at, Text), lambda text: decimals(text) / 1e6),
        "lead": (cast(lead, Text), lambda text: narrowed(np.fmax(decimals(text), 0).astype(np.int64))),
    }


def _read_backers(
    connection: Connection, head: Head, encoders: Mapping[str, IdEncoder], earlier: StoredTable | None
) -> StoredTable:
    """Where an old id has a record, a row depends on others too, and no segment can be kept."""
    record, names = tables.backers.c, ("location", "social")
    has_record = select(record.id).where(record.id == tables.merges.c.from_id).exists()
    is_mixed = bool(connection.scalar(select(select(tables.merges).where(has_record).exists())))
    backer_id, location, social = (
        merged_columns(*names) if is_mixed else (record[one] for one in ("id", *names))
    )
    columns = {
        "backers": (backer_id, encoders["backers"].encode_text),
        "places": (location, encoders["places"].encode_text),
        "social": (case((social, "y"), else_="n"), lambda text: text[::2] == ord("y")),
    }
    return read_table(connection, head, tables.backers, columns, earlier=None if is_mixed else earlier)


def _with_withdrawals(pledges: StoredTable) -> list[ColumnElement[bool]]:
    """The segments in which some pledge is not active."""
    columns, segments = pledges.columns, pledges.segments
    active = np.bincount(columns["segment"][~(columns["amount"] < 0)], minlength=len(segments))
    return [within(tables.pledges, after, last) for after, last, _ in segments[active < segments[:, 2]]]


def _sort(pledges: Columns) -> None:
    """In place, one column at a time. The dataset then shares the largest columns with the stored rows."""
    for name in ("rewards", "currencies"):
        pledges[name] = narrowed(pledges[name])
    others = (pledges[name] for name in ("groups", "time", "amount", "rewards", "currencies", "lead"))
    order = canonical_order(pair_keys(pledges["backers"], pledges["projects"]), *others)
    for name in pledges:
        pledges[name] = pledges[name].take(order)


def _scatter(values: Any, rows: Rows, size: int, missing: Any) -> Any:
    array = np.full(size, missing)
    array[rows] = values
    return array


def read_extract(connection: Connection, earlier: tuple[Names, StoredRows] | None = None) -> Extract:
    """`earlier` is from a snapshot of this database. It saves time, and changes nothing in the result."""
    old_names, old = earlier or (None, None)
    known = vars(old_names) | {"rewards": old.rewards, "currencies": old.currencies} if old else {}
    encoders = {
        name: IdEncoder(known.get(name))
        for name in ("projects", "backers", "groups", "places", "rewards", "currencies")
    }
    projects, backers, groups, _, rewards, currencies = encoders.values()
    encoders |= {"categories": IdEncoder(), "creators": IdEncoder()}
    head, is_counted = read_head(connection), tables.pledges.c.state != "canceled"
    pledge_table = read_table(
        connection,
        head,
        tables.pledges,
        _pledge_columns(encoders),
        is_counted,
        earlier=old.pledges if old else None,
    )
    backer_table = _read_backers(connection, head, encoders, old.backers if old else None)
    records = list(map(BriefProject._make, connection.execute(SELECT_PROJECTS)))
    recorded = projects.encode(record.id for record in records)
    values = project_values(records, lambda vocabulary, texts: encoders[vocabulary].encode(texts))
    currency = currencies.encode(record.currency for record in records)

    tier = tables.rewards.c
    tier_projects, tier_ids, *tier_counts = read_columns(
        connection, tier.project_id, tier.id, tier.limit, tier.claimed, CLAIMED_AT
    )
    tier_project, tier_reward = projects.encode(tier_projects), rewards.encode(tier_ids)
    group_ids, member_ids = read_columns(connection, *tables.memberships.c)
    in_group, member = groups.encode(group_ids), backers.encode(member_ids)
    groups.encode(read_columns(connection, tables.groups.c.id)[0])
    opted_out = backers.encode(read_columns(connection, tables.opt_outs.c.backer_id)[0])

    pledges, profiles = pledge_table.columns, backer_table.columns
    coded = [(columns, name) for columns in (pledges, profiles) for name in columns if name in encoders]
    for columns, name in coded:
        encoders[name].keep(columns[name])
    del projects, backers, groups, rewards, currencies
    trim_heap()
    finished = {name: encoders.pop(name).finish() for name in list(encoders)}
    for columns, name in coded:
        columns[name] = finished[name][1][columns[name]]
    names = Names(*(finished[field.name][0] for field in fields(Names)))
    project_row, backer_row, group_row = (finished[name][1] for name in ("projects", "backers", "groups"))
    (reward_names, reward_code), (currency_names, currency_code) = finished["rewards"], finished["currencies"]
    evict(old_names)
    _sort(pledges)

    def by_project(values: Any, missing: Any) -> Any:
        return _scatter(values, project_row[recorded], len(names.projects), missing)

    def by_backer(values: Any, rows: Rows, missing: Any) -> Any:
        return _scatter(values, rows, len(names.backers), missing)

    for name, source in PROJECT_ARRAYS.items():
        if source.vocabulary:
            values[name] = finished[source.vocabulary][1][values[name]]
    served = Projects(np.empty(0, np.int32)).updated(len(names.projects), project_row[recorded], values)
    ended = [open_interval(record, historical=True)[1] for record in records]

    to_project, times = pledges["projects"], pledges["time"]
    paid = pledges["currencies"], to_project, by_project(currency_code[currency], _NO_CODE), currency_names
    usual = status_queries.current_usual_amounts(connection)
    amounts, weights = money_and_weights(pledges["amount"], *paid, usual)

    limit, claimed, claimed_at = np.array(tier_counts, float)
    tier_keys = pair_keys(project_row[tier_project], reward_code[tier_reward])
    limited = np.argsort(tier_keys)
    limited = limited[~np.isnan(limit[limited])]
    tiers, to_tier = limited_tiers(tier_keys[limited], limit[limited], to_project, pledges["rewards"])

    totals = np.array([(record.pledged, record.total_at) for record in records], float).reshape(-1, 2)
    pledged, pledged_at = (by_project(column, np.nan) for column in totals.T)
    each = np.broadcast_to(1.0, len(to_tier))
    reported = Reported(
        surplus(pledged, pledged_at, to_project, amounts, times, pledges["lead"]),
        pledged_at / 1e6,
        surplus(claimed[limited], claimed_at[limited], to_tier, each, times, pledges["lead"]),
        claimed_at[limited] / 1e6,
    )
    money = np.minimum(amounts, 1e38, out=amounts).astype(np.float32), weights.astype(np.float32)
    del amounts, weights

    pairs = np.sort(pair_keys(group_row[in_group], backer_row[member]))
    members = Members(offsets_of(pairs >> 32, len(names.groups)), ((pairs & 0xFFFFFFFF) - 1).astype(np.int32))
    owners = names.creators.rows_in(names.backers)
    dataset = Dataset(
        served.updated(len(served), project_row[recorded], {"closes": ended}),
        tiers,
        Pledges(pledges["backers"], pledges["groups"], to_project, to_tier, times, *money),
        members,
        by_backer(profiles["places"], profiles["backers"], _NO_CODE),
        by_backer(np.flatnonzero(owners != UNKNOWN), owners[owners != UNKNOWN], _NO_CODE),
        by_backer(profiles["social"], profiles["backers"], False),
        reported,
        read_texts(connection, names.projects),
        read_interaction_log(connection, names),
    )
    withdrawn = read_withdrawn(connection, names.projects, usual, _with_withdrawals(pledge_table))
    erased, last = connection.execute(select(func.count(), func.max(tables.erasures.c.erased_at))).one()
    is_out = by_backer(True, backer_row[opted_out], False)
    stored = StoredRows(pledge_table, backer_table, reward_names, currency_names)
    return Extract(head, dataset, names, served, is_out, withdrawn, (erased, last), stored)
