"""The three hold-out protocols. A fold is a number: a day since 1970, or the index of a random split."""

from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from app.data.dataset import Dataset
from app.data.replay import Replay
from app.data.splits import Split, open_rows, split_off
from app.data.visits import LEAST_WEIGHT
from app.domain.errors import InvalidError
from app.evaluation.options import Options, ProtocolName
from app.models.registry import ModelParams
from app.numerics.arrays import DAY, Mask, Offsets

EPOCH = date(1970, 1, 1)
K_FOLDS = 5  # a random split holds out one of these
# With no days named, a replay takes the busiest among those of the latest visits, until it has enough.
REPLAYED_SHARE, ENOUGH_VISITS, MOST_DAYS = 0.35, 4_000, 30
VALIDATION_VISITS, VALIDATION_DAYS = 3_000, 6
TIMED_SHARE = 0.5  # a replay suits data in which more pledges than this have a time
MIN_GROUPS = 30
PLEDGE_BUDGET = 3_000_000  # each fold refits every model, so by default large data gets fewer folds


def _days(dataset: Dataset) -> Offsets:
    """The day of each pledge that has one and can be predicted, as an earlier pledge exists; ascending."""
    times = dataset.pledges.time
    days = np.sort(times[np.isfinite(times)] // DAY).astype(np.int64)
    return days[days > days[0]] if 0 < len(days) == len(times) else days


def _repeat_choosers(dataset: Dataset) -> Mask:
    return np.diff(dataset.chosen.indptr) >= 2


def protocol_for(dataset: Dataset, options: Options) -> ProtocolName:
    if options.protocol:
        return options.protocol
    is_timed = np.isfinite(dataset.pledges.time).mean() > TIMED_SHARE
    if options.has_date_range or (is_timed and len(np.unique(_days(dataset))) > 1):
        return "replay"
    wants_groups = set(options.tasks) <= {"groups"}
    return "leave-one-out" if wants_groups and _repeat_choosers(dataset).sum() >= MIN_GROUPS else "random"


def _visit_days(dataset: Dataset, last: int) -> Offsets:
    """Up to the day `last`, an entry for each backer who backs something new that day; ascending.

    A group's own choice has an entry too.
    """
    backer_rows, _, times, weights = dataset.backings(np.arange(len(dataset.projects), dtype=np.int32))
    kept = (_days(dataset)[0] * DAY <= times) & (times < (last + 1) * DAY) & (weights >= LEAST_WEIGHT)
    owners = np.where(backer_rows >= 0, backer_rows, dataset.backer_count + np.arange(len(times)))
    return np.asarray(np.unique((times[kept] // DAY).astype(np.int64) << 32 | owners[kept]) >> 32)


def _busiest(days: Offsets, most: int, enough: float = np.inf) -> list[int]:
    """At most `most` of the days, and no more than it takes to hold `enough` of the entries; ascending."""
    distinct, counts = np.unique(days, return_counts=True)
    order = np.lexsort((-distinct, -counts))[:most]
    return sorted(distinct[order[np.cumsum(counts[order]) - counts[order] < enough]].tolist())


def _replay_days(dataset: Dataset, options: Options, max_folds: int) -> list[int]:
    days = _days(dataset)
    if not len(days):
        raise InvalidError("a replay needs pledges whose created_at spans two days; try --protocol random")
    first = (options.first_day - EPOCH).days if options.first_day else days[0]
    chosen = _visit_days(dataset, (options.last_day - EPOCH).days if options.last_day else int(days[-1]))
    if not len(chosen := chosen[first <= chosen]):
        span = " to ".join(label_of("replay", int(day)) for day in (days[0], days[-1]))
        where = "between --from and --to" if options.has_date_range else "after the first day"
        raise InvalidError(f"no pledge to a new project falls {where}; a replay can cover {span}")
    if options.first_day:
        return _busiest(chosen, options.folds or len(chosen))
    latest = chosen[chosen >= chosen[int(len(chosen) * (1 - REPLAYED_SHARE))]]
    if options.folds:
        return _busiest(latest, options.folds)
    return _busiest(latest, min(MOST_DAYS, max_folds), ENOUGH_VISITS)


def _max_folds(dataset: Dataset) -> int:
    return max(PLEDGE_BUDGET // len(dataset.pledges), 2)


def validation_days(dataset: Dataset, first_test_day: int) -> list[int]:
    """The busiest days of the latest visits before the test."""
    days = _visit_days(dataset, first_test_day - 1)[-VALIDATION_VISITS:]
    return _busiest(days, min(VALIDATION_DAYS, _max_folds(dataset)))


def folds_of(dataset: Dataset, protocol: ProtocolName, options: Options) -> list[int]:
    max_folds = _max_folds(dataset)
    if protocol == "replay":
        return _replay_days(dataset, options, max_folds)
    if protocol == "leave-one-out" and not _repeat_choosers(dataset).any():
        raise InvalidError("leave-one-out needs a stored group that has chosen two projects or more")
    return list(range(options.folds or min(K_FOLDS, max_folds)))


def label_of(protocol: ProtocolName, fold: int) -> str:
    return (EPOCH + timedelta(fold)).isoformat() if protocol == "replay" else f"fold {fold + 1}"


def without_times(dataset: Dataset) -> Dataset:
    """Every launched project open, and no times: those of the kept pledges would leak the held-out ones."""
    projects, pledges = dataset.projects, dataset.pledges
    opens, closes = np.where(projects.opens < np.inf, -np.inf, np.inf), np.full(len(projects), np.inf)
    return replace(
        dataset,
        projects=replace(projects, opens=opens, closes=closes, deadline=closes),
        pledges=replace(pledges, time=np.full(len(pledges), np.nan)),
        interactions=None,
    )


def _k_fold_mask(dataset: Dataset, fold: int, seed: int) -> Mask:
    """Repeats of a pair go together, as do the pledges that make up one choice of a group."""
    pledges = dataset.pledges
    owners = np.where(pledges.group_row >= 0, dataset.backer_count + pledges.group_row, pledges.backer_row)
    pairs, pair_of = np.unique(owners.astype(np.int64) << 32 | pledges.project_row, return_inverse=True)
    shuffle, part = divmod(fold, K_FOLDS)
    parts = np.random.default_rng([seed, shuffle]).permutation(len(pairs)) % K_FOLDS
    return np.asarray(parts[pair_of] == part)


def _leave_one_out_mask(dataset: Dataset, fold: int, seed: int) -> Mask:
    chosen, pledges = dataset.chosen, dataset.pledges
    groups = np.flatnonzero(_repeat_choosers(dataset))
    picks = np.random.default_rng([seed, fold]).integers(chosen.indptr[groups], chosen.indptr[groups + 1])
    held_out = np.full(len(chosen) + 1, -1)  # the last entry is for pledges of no group
    held_out[groups] = chosen.project_rows[picks]
    return np.asarray(held_out[pledges.group_row] == pledges.project_row)


class Fold(NamedTuple):
    split: Split
    replay: Replay | None = None  # of the split's future, where the protocol has times


def fold_of(dataset: Dataset, protocol: ProtocolName, number: int, params: ModelParams) -> Fold:
    """For any protocol but a replay, `dataset` must come from `without_times`."""
    if protocol == "replay":
        start, until = number * DAY, (number + 1) * DAY
        known = dataset.where(~(dataset.pledges.time >= until))
        most = max(int(np.count_nonzero(known.pledges.time >= start)), 1)
        replay = Replay(known, until, most, params.status, exact=True)
        return Fold(replay.split(start, until), replay)
    held = (_k_fold_mask if protocol == "random" else _leave_one_out_mask)(dataset, number, params.seed)
    return Fold(split_off(dataset, open_rows(dataset, 0.0), 0.0, held, params.status))
