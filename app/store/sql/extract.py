"""Reading everything that a fit learns from, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import itemgetter
from typing import Any

import numpy as np
from sqlalchemy import Connection, Text, case, cast, func, select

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
from app.data.vocabulary import Names
from app.domain.rows import ProjectRow
from app.domain.schedule import open_interval
from app.numerics.arrays import UNKNOWN, Mask, Rows, offsets_of
from app.store.sql import status_queries, tables
from app.store.sql.column_reader import decode_batches, read_columns, text_batches
from app.store.sql.funding import read_withdrawn
from app.store.sql.head import Head, read_head
from app.store.sql.interaction_log import read_interaction_log
from app.store.sql.merged_ids import backer_columns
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


def _read_pledges(connection: Connection, encoders: Sequence[IdEncoder]) -> list[Any]:
    """Codes of project, backer, group, reward and currency; amounts (-1: refunded); and two times."""
    facts = status_queries.facts_of(tables.pledges)
    active, counted_at = facts["state"] == "active", facts["counted_at"]
    names = [facts[name] for name in ("project_id", "backer_id", "group_id")]
    names += case((active, facts["reward_id"])), facts["currency"]
    amount = case((active, facts["money"]), else_="-1")
    numbers = amount, cast(counted_at, Text), cast(func.nullif(facts["placed_at"], counted_at), Text)
    batches = text_batches(connection, tables.pledges, (*names, *numbers), facts["state"] != "canceled")
    *codes, amounts, times, placed = decode_batches(
        batches, [*(encoder.encode_text for encoder in encoders), *[decimals] * 3]
    )
    np.fmax(placed, times, out=placed)
    return [*codes, amounts, np.divide(times, 1e6, out=times), placed]


def _read_backers(connection: Connection, backers: IdEncoder, places: IdEncoder) -> list[Any]:
    """Their codes, their places' codes, and whether each has linked a social profile."""
    backer_id, location, social = backer_columns(connection, "location", "social")
    batches = text_batches(connection, tables.backers, (backer_id, location, case((social, "y"), else_="n")))
    return decode_batches(
        batches, (backers.encode_text, places.encode_text, lambda text: text[::2] == ord("y"))
    )


def _scatter(values: Any, rows: Rows, size: int, missing: Any) -> Any:
    array = np.full(size, missing)
    array[rows] = values
    return array


def read_extract(connection: Connection) -> Extract:
    encoders = {field.name: IdEncoder() for field in fields(Names)}
    pick = itemgetter("projects", "backers", "groups", "places")
    projects, backers, groups, places = pick(encoders)
    rewards, currencies = IdEncoder(), IdEncoder()
    head = read_head(connection)
    to_project, to_backer, to_group, to_reward, paid_in, amounts, times, placed = _read_pledges(
        connection, (projects, backers, groups, rewards, currencies)
    )
    records = list(map(ProjectRow._make, connection.execute(SELECT_PROJECTS)))
    recorded = projects.encode(record.id for record in records)
    values = project_values(records, lambda vocabulary, texts: encoders[vocabulary].encode(texts))
    currency = currencies.encode(record.currency for record in records)

    tier = tables.rewards.c
    tier_projects, tier_ids, *tier_counts = read_columns(
        connection, tier.project_id, tier.id, tier.limit, tier.claimed, CLAIMED_AT
    )
    tier_project, tier_reward = projects.encode(tier_projects), rewards.encode(tier_ids)
    profiled, home, social = _read_backers(connection, backers, places)
    group_ids, member_ids = read_columns(connection, *tables.memberships.c)
    in_group, member = groups.encode(group_ids), backers.encode(member_ids)
    groups.encode(read_columns(connection, tables.groups.c.id)[0])
    opted_out = backers.encode(read_columns(connection, tables.opt_outs.c.backer_id)[0])

    finished = {name: encoder.finish() for name, encoder in encoders.items()}
    names = Names(*(vocabulary for vocabulary, _ in finished.values()))
    project_row, backer_row, group_row, place_code = (rows for _, rows in pick(finished))
    reward_code = rewards.finish()[1]

    def by_project(values: Any, missing: Any) -> Any:
        return _scatter(values, project_row[recorded], len(names.projects), missing)

    def by_backer(values: Any, rows: Rows, missing: Any) -> Any:
        return _scatter(values, rows, len(names.backers), missing)

    for name, source in PROJECT_ARRAYS.items():
        if source.vocabulary:
            values[name] = finished[source.vocabulary][1][values[name]]
    served = Projects(np.empty(0, np.int32)).updated(len(names.projects), project_row[recorded], values)
    ended = [open_interval(record, historical=True)[1] for record in records]

    to_project, to_backer, to_group = project_row[to_project], backer_row[to_backer], group_row[to_group]
    currency_names, currency_code = currencies.finish()
    paid = currency_code[paid_in], to_project, by_project(currency_code[currency], _NO_CODE), currency_names
    amounts, weights = money_and_weights(amounts, *paid, status_queries.current_usual_amounts(connection))

    limit, claimed, claimed_at = np.array(tier_counts, float)
    tier_keys = pair_keys(project_row[tier_project], reward_code[tier_reward])
    limited = np.argsort(tier_keys)
    limited = limited[~np.isnan(limit[limited])]
    tiers, to_tier = limited_tiers(tier_keys[limited], limit[limited], to_project, reward_code[to_reward])

    totals = np.array([(record.pledged, record.updated_at) for record in records], float).reshape(-1, 2)
    pledged, pledged_at = (by_project(column, np.nan) for column in totals.T)
    each = np.broadcast_to(1.0, len(to_tier))
    reported = Reported(
        surplus(pledged, pledged_at, to_project, amounts, placed),
        pledged_at / 1e6,
        surplus(claimed[limited], claimed_at[limited], to_tier, each, placed),
        claimed_at[limited] / 1e6,
    )
    del placed
    order = canonical_order(pair_keys(to_backer, to_project), to_group, times)
    money = np.minimum(amounts, 1e38).astype(np.float32), weights.astype(np.float32)
    columns = (to_backer, to_group, to_project, to_tier, times, *money)

    pairs = np.sort(pair_keys(group_row[in_group], backer_row[member]))
    members = Members(offsets_of(pairs >> 32, len(names.groups)), ((pairs & 0xFFFFFFFF) - 1).astype(np.int32))
    owners = names.creators.rows_in(names.backers)
    dataset = Dataset(
        served.updated(len(served), project_row[recorded], {"closes": ended}),
        tiers,
        Pledges(*(column[order] for column in columns)),
        members,
        by_backer(place_code[home], backer_row[profiled], _NO_CODE),
        by_backer(np.flatnonzero(owners != UNKNOWN), owners[owners != UNKNOWN], _NO_CODE),
        by_backer(social, backer_row[profiled], False),
        reported,
        read_texts(connection, names.projects),
        read_interaction_log(connection, names),
    )
    withdrawn = read_withdrawn(connection, names.projects)
    erased, last = connection.execute(select(func.count(), func.max(tables.erasures.c.erased_at))).one()
    is_out = by_backer(True, backer_row[opted_out], False)
    return Extract(head, dataset, names, served, is_out, withdrawn, (erased, last))
