"""Reading everything that a fit learns from, as arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, Text, case, cast, func, select

from app.data.amounts import NO_CURRENCY, UsualAmounts, campaign_currency, pledge_weights, usual_in
from app.data.dataset import (
    PROJECT_ARRAYS,
    Dataset,
    Members,
    Pledges,
    Projects,
    Reported,
    Rewards,
    project_values,
)
from app.data.id_encoder import IdEncoder, decimals
from app.data.vocabulary import Bytes, Names, Vocabulary
from app.domain.rows import ProjectRow
from app.domain.schedule import open_interval
from app.numerics.arrays import UNKNOWN, Doubles, Mask, Rows, offsets_of
from app.numerics.parallel import Threads
from app.store.sql import status_queries, tables
from app.store.sql.database import SEPARATOR, joined_bytes
from app.store.sql.head import Head, read_head

ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Extract:
    head: Head
    dataset: Dataset  # the same for the same records, whatever order they were stored in
    names: Names
    projects: Projects  # as they are served; the dataset's have their historical intervals
    opted_out: Mask  # by backer row

    def learnable(self) -> Dataset:
        """The dataset without the pledges of backers who opted out."""
        if not self.opted_out.any():
            return self.dataset
        backer_rows = self.dataset.pledges.backer_row
        return self.dataset.where((backer_rows == UNKNOWN) | ~self.opted_out[backer_rows])


def _columns(connection: Connection, *columns: ColumnElement[Any]) -> list[Sequence[Any]]:
    rows = connection.execute(select(*columns)).all()
    return list(zip(*rows, strict=True)) or [() for _ in columns]


def _texts(
    connection: Connection, table: Table, columns: Sequence[Any], *where: Any
) -> Iterator[list[Bytes]]:
    """Many rows at a time, each column as one text: a tenth of the time that rows would take."""
    joined = select(
        func.count(), *(joined_bytes(connection, func.coalesce(column, "")) for column in columns)
    )
    revision = table.c.revision
    after: int | None = 0
    while after is not None:
        later = revision > after
        after = connection.scalar(
            select(revision).where(later).order_by(revision).offset(ROWS_AT_ONCE).limit(1)
        )
        within = (later,) if after is None else (later, revision <= after)
        count, *texts = connection.execute(joined.where(*where, *within)).one()
        if count:
            yield [
                np.frombuffer(bytearray(text or b"").replace(SEPARATOR, b"\0") + b"\0", np.uint8)
                for text in texts
            ]


def _decoded(batches: Iterator[list[Bytes]], decoders: Sequence[Callable[[Bytes], Any]]) -> list[Any]:
    """Whole columns. One batch is decoded while the database makes the next."""

    def decode(_: None, texts: list[Bytes]) -> list[Any]:
        return [decoder(text) for decoder, text in zip(decoders, texts, strict=True)]

    nothing = [np.empty(0, np.uint8)] * len(decoders)
    columns = list(zip(*Threads(1).map(decode, None, chain([nothing], batches)), strict=True))
    return [np.concatenate(columns.pop(0)) for _ in decoders]


def _read_pledges(connection: Connection, coders: Sequence[IdEncoder]) -> list[Any]:
    """Codes of project, backer, group, reward and currency; amounts (-1: refunded); and two times."""
    facts = status_queries.facts_of(tables.pledges)
    active, counted_at = facts["state"] == "active", facts["counted_at"]
    names = [facts[name] for name in ("project_id", "backer_id", "group_id")]
    names += case((active, facts["reward_id"])), facts["currency"]
    amount = case((active, facts["money"]), else_="-1")
    numbers = amount, cast(counted_at, Text), cast(func.nullif(facts["placed_at"], counted_at), Text)
    batches = _texts(connection, tables.pledges, (*names, *numbers), facts["state"] != "canceled")
    *codes, amounts, times, placed = _decoded(
        batches, [*(coder.code_text for coder in coders), *[decimals] * 3]
    )
    np.fmax(placed, times, out=placed)
    return [*codes, amounts, np.divide(times, 1e6, out=times), placed]


def _read_backers(connection: Connection, backers: IdEncoder, places: IdEncoder) -> list[Any]:
    """Their codes, their places' codes, and whether each has linked a social profile."""
    backer = tables.backers.c
    batches = _texts(
        connection, tables.backers, (backer.id, backer.location, case((backer.social, "y"), else_="n"))
    )
    return _decoded(batches, (backers.code_text, places.code_text, lambda text: text[::2] == ord("y")))


def _spread(values: Any, rows: Rows, size: int, missing: Any, dtype: type) -> Any:
    spread: Any = np.full(size, missing, dtype)
    spread[rows] = values
    return spread


def _limited_tiers(
    tier_keys: Any, limits: Doubles, project_rows: Rows, reward_codes: Rows
) -> tuple[Rewards, Rows]:
    """The tiers, given their ascending (project, reward) keys, and each pledge's row among them."""
    keys = np.append(tier_keys, np.iinfo(np.int64).max)
    claims = np.flatnonzero(reward_codes != UNKNOWN)
    claimed = _pair(project_rows[claims], reward_codes[claims])
    found, rows = np.searchsorted(keys, claimed), np.full(len(project_rows), UNKNOWN, np.int32)
    rows[claims] = np.where(keys[found] == claimed, found, UNKNOWN)
    return Rewards((keys[:-1] >> 32).astype(np.int32), limits), rows


def _pair(high: Rows, low: Rows) -> Any:
    return (high.astype(np.int64) << 32) + (low + 1)


def _money(
    amounts: Doubles,
    paid_in: Rows,
    project_rows: Rows,
    own: Rows,
    currencies: Vocabulary,
    usual: UsualAmounts,
) -> tuple[Doubles, Doubles]:
    """What each pledge adds to its project's total, and its weight. `own` is each project's currency."""
    names, active = [*currencies.ids(), NO_CURRENCY], ~(amounts < 0)
    paid_in = np.where(paid_in == UNKNOWN, own[project_rows], paid_in)
    weights = pledge_weights(amounts, usual_in(usual, names)[paid_in]) * active

    voting = active & (paid_in != UNKNOWN) & (own[project_rows] == UNKNOWN)
    votes: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for pair, count in zip(
        *np.unique(_pair(project_rows[voting], paid_in[voting]), return_counts=True), strict=True
    ):
        votes[pair >> 32][names[(pair & 0xFFFFFFFF) - 1]] = count
    counted_in = own.copy()
    for project_row, pledges in votes.items():
        counted_in[project_row] = currencies.row(campaign_currency(None, pledges) or NO_CURRENCY)
    counted = (paid_in == UNKNOWN) | (paid_in == counted_in[project_rows])
    return np.fmax(amounts, 0.0) * counted, np.abs(weights)


def _surplus(totals: Doubles, as_of: Doubles, rows: Rows, values: Doubles, placed: Doubles) -> Doubles:
    """By how much the platform's totals (NaN: none) exceed the pledges that they cover."""
    covered = np.flatnonzero(rows != UNKNOWN)
    covered = covered[~(placed[covered] > as_of[rows[covered]])]
    return np.nan_to_num(totals - np.bincount(rows[covered], values[covered], len(totals)))


def read_extract(connection: Connection) -> Extract:
    encoders = {field.name: IdEncoder() for field in fields(Names)}
    projects, backers, groups, places = (
        encoders[name] for name in ("projects", "backers", "groups", "places")
    )
    rewards, currencies = IdEncoder(), IdEncoder()
    head = read_head(connection)
    to_project, to_backer, to_group, to_reward, paid_in, amounts, times, placed = _read_pledges(
        connection, (projects, backers, groups, rewards, currencies)
    )
    stored = select(*(tables.projects.c[name] for name in ProjectRow._fields))
    records = list(map(ProjectRow._make, connection.execute(stored)))
    recorded = projects.code(record.id for record in records)
    values = project_values(records, lambda vocabulary, texts: encoders[vocabulary].code(texts))
    currency = currencies.code(record.currency for record in records)

    tier = tables.rewards.c
    tier_projects, tier_ids, *tier_counts = _columns(
        connection, tier.project_id, tier.id, tier.limit, tier.claimed, tier.updated_at
    )
    tier_project, tier_reward = projects.code(tier_projects), rewards.code(tier_ids)
    profiled, home, social = _read_backers(connection, backers, places)
    group_ids, member_ids = _columns(connection, *tables.memberships.c)
    in_group, member = groups.code(group_ids), backers.code(member_ids)
    groups.code(_columns(connection, tables.groups.c.id)[0])
    opted_out = backers.code(_columns(connection, tables.opt_outs.c.backer_id)[0])

    finished = {name: encoder.finish() for name, encoder in encoders.items()}
    names = Names(*(vocabulary for vocabulary, _ in finished.values()))
    project_row, backer_row, group_row, place_code = (
        finished[name][1] for name in ("projects", "backers", "groups", "places")
    )
    reward_code = rewards.finish()[1]

    def by_project(values: Any, missing: Any, dtype: type = np.int32) -> Any:
        return _spread(values, project_row[recorded], len(names.projects), missing, dtype)

    def by_backer(values: Any, rows: Rows, missing: Any, dtype: type = np.int32) -> Any:
        return _spread(values, rows, len(names.backers), missing, dtype)

    for name, source in PROJECT_ARRAYS.items():
        if source.vocabulary:
            values[name] = finished[source.vocabulary][1][values[name]]
    served = Projects(np.empty(0, np.int32)).updated(len(names.projects), project_row[recorded], values)
    ended = [open_interval(record, historical=True)[1] for record in records]

    to_project, to_backer, to_group = project_row[to_project], backer_row[to_backer], group_row[to_group]
    currency_names, currency_code = currencies.finish()
    paid = currency_code[paid_in], to_project, by_project(currency_code[currency], UNKNOWN), currency_names
    amounts, weights = _money(amounts, *paid, status_queries.current_usual_amounts(connection))

    limit, claimed, claimed_at = np.array(tier_counts, float)
    tier_keys = _pair(project_row[tier_project], reward_code[tier_reward])
    limited = np.argsort(tier_keys)
    limited = limited[~np.isnan(limit[limited])]
    tiers, to_tier = _limited_tiers(tier_keys[limited], limit[limited], to_project, reward_code[to_reward])

    totals = np.array([(record.pledged, record.updated_at) for record in records], float).reshape(-1, 2)
    pledged, pledged_at = (by_project(column, np.nan, float) for column in totals.T)
    each = np.broadcast_to(1.0, len(to_tier))
    reported = Reported(
        _surplus(pledged, pledged_at, to_project, amounts, placed),
        pledged_at / 1e6,
        _surplus(claimed[limited], claimed_at[limited], to_tier, each, placed),
        claimed_at[limited] / 1e6,
    )
    del placed
    order = _canonical_order(_pair(to_backer, to_project), to_group, times)
    money = np.minimum(amounts, 1e38).astype(np.float32), weights.astype(np.float32)
    columns = (to_backer, to_group, to_project, to_tier, times, *money)

    pairs = np.sort(_pair(group_row[in_group], backer_row[member]))
    members = Members(offsets_of(pairs >> 32, len(names.groups)), ((pairs & 0xFFFFFFFF) - 1).astype(np.int32))
    owners = names.creators.rows_in(names.backers)
    dataset = Dataset(
        served.updated(len(served), project_row[recorded], {"closes": ended}),
        tiers,
        Pledges(*(column[order] for column in columns)),
        members,
        by_backer(place_code[home], backer_row[profiled], UNKNOWN),
        by_backer(np.flatnonzero(owners != UNKNOWN), owners[owners != UNKNOWN], UNKNOWN),
        by_backer(social, backer_row[profiled], False, bool),
        reported,
    )
    return Extract(head, dataset, names, served, by_backer(True, backer_row[opted_out], False, bool))


def _canonical_order(pairs: Any, group_rows: Rows, times: Doubles) -> Any:
    """By pair, then group, then time. Few pairs repeat, so only those need the slow three-key sort."""
    order = np.argsort(pairs)
    same = np.diff(pairs[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = order[tied]
    order[tied] = rows[np.lexsort((times[rows], group_rows[rows], pairs[rows]))]
    return order
