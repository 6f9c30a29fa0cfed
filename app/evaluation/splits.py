"""The three hold-out protocols. A fold is a number: a day since 1970, or the index of a random split."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from app.data.dataset import Dataset
from app.data.splits import Split, open_rows, split_at, split_off
from app.domain.errors import InvalidError
from app.evaluation.options import Options, ProtocolName
from app.models.registry import ModelParams
from app.numerics.arrays import DAY, Mask, Offsets

EPOCH = date(1970, 1, 1)
K_FOLDS = 5  # a random split holds out one of these
DEFAULT_DAYS = 14
REPLAYED_SHARE = 0.2  # with no days named, the latest pledges that a replay looks at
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


def _replay_days(dataset: Dataset, options: Options, max_folds: int) -> list[int]:
    days = _days(dataset)
    if not len(days):
        raise InvalidError("a replay needs pledges whose created_at spans two days; try --protocol random")
    first = (options.first_day - EPOCH).days if options.first_day else days[0]
    last = (options.last_day - EPOCH).days if options.last_day else days[-1]
    chosen = days[(first <= days) & (days <= last)]
    if not len(chosen):
        span = " to ".join(label_of("replay", int(day)) for day in (days[0], days[-1]))
        raise InvalidError(f"no pledge falls between --from and --to; a replay can cover {span}")
    if options.first_day:
        chosen = np.unique(chosen)
        count = options.folds or len(chosen)
    else:
        chosen = np.unique(chosen[int(len(chosen) * (1 - REPLAYED_SHARE)) :])
        count = options.folds or min(DEFAULT_DAYS, max_folds)
    # The midpoints of equal intervals: the very last day is often incomplete.
    return list(np.unique(chosen[((np.arange(count) + 0.5) * len(chosen) / count).astype(int)]).tolist())


def folds_of(dataset: Dataset, protocol: ProtocolName, options: Options) -> list[int]:
    max_folds = max(PLEDGE_BUDGET // len(dataset.pledges), 2)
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


def split_of(dataset: Dataset, protocol: ProtocolName, fold: int, params: ModelParams) -> Split:
    """For any protocol but a replay, `dataset` must come from `without_times`."""
    if protocol == "replay":
        now = fold * DAY
        return split_at(dataset, open_rows(dataset, now), now, now + DAY, params.status)
    held = (_k_fold_mask if protocol == "random" else _leave_one_out_mask)(dataset, fold, params.seed)
    return split_off(dataset, open_rows(dataset, 0.0), 0.0, held, params.status)
