"""Groups' choices that are held out, each with the group and the candidates as they stood before it.

Some groups lose their record altogether, and stand for those that a fit never saw.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from app.data.candidates import Candidates
from app.data.dataset import Dataset, Members
from app.data.history import GroupQuery, History
from app.data.replay import MovingStatus, Replay
from app.data.selection import Exclusions
from app.data.splits import Split, history_of, split_off
from app.numerics.arrays import UNKNOWN, Mask, Rows, offsets_of, owners_of, spans

UNSEEN_SHARE, STORED_SHARE = 0.2, 0.4  # of the groups, in one split with no times
# The latest choices are replayed: few enough that a split's fit stays fresh, but more where they are scarce.
LEAST_SHARE, MOST_SHARE, ENOUGH_CHOICES = 0.25, 0.5, 300
MOST_VISITS = 5_000  # that a split's cases can look back on
MOST_MEMBERS = 24  # who stand for a larger group


class GroupCase(NamedTuple):
    row: int
    query: GroupQuery
    candidates: Candidates
    eligible: Mask  # no member backed these; the rules of `own_projects.py` score the others, not weights
    relevant: Rows


def _with_members_pledges(dataset: Dataset, held: Mask) -> Mask:
    """Adds the members' own pledges to the held choices, which may record the same act.

    One stays if another of the member's groups chose that project too.
    """
    pledges, members, count = dataset.pledges, dataset.members, np.int64(len(dataset.projects))

    def members_pairs(some: Mask) -> Rows:
        choices = np.unique(pledges.group_row[some] * count + pledges.project_row[some])
        groups = (choices // count).astype(np.int32)
        backers = members.backer_rows[spans(members.indptr, groups)]
        return np.asarray(backers * count + np.repeat(choices % count, np.diff(members.indptr)[groups]))

    pairs = np.setdiff1d(members_pairs(held), members_pairs(~held & (pledges.group_row >= 0)))
    return held | (pledges.group_row < 0) & np.isin(pledges.backer_row * count + pledges.project_row, pairs)


def _without_members(dataset: Dataset, unseen: Mask) -> Dataset:
    members = dataset.members
    owners = owners_of(members.indptr)
    kept = ~unseen[owners]
    return replace(
        dataset, members=Members(offsets_of(owners[kept], len(members)), members.backer_rows[kept])
    )


def _history_before(split: Split, backer_row: int, time: float) -> History:
    history, (rows, times) = history_of(split.past, backer_row), split.future.backed.row(backer_row)
    if not (earlier := times < time).any():
        return history
    rows, first = np.unique(np.append(rows[earlier], history.project_rows), return_index=True)
    return history._replace(project_rows=rows, times=np.append(times[earlier], history.times)[first])


def _case(split: Split, row: int, candidates: Candidates, until: float) -> Iterator[GroupCase]:
    """The members' histories include their pledges of the split's future up to `until`."""
    past, backer_rows = split.past, split.future.members.row(row)
    histories = [_history_before(split, backer_row, until) for backer_row in backer_rows.tolist()]
    members = [(one.project_rows, int(past.backer_creator[one.backer_row])) for one in histories]
    known = [history for history in histories if len(history.project_rows)]
    query = GroupQuery(known[:: max(-(-len(known) // MOST_MEMBERS), 1)], *past.chosen.row(row))
    if not known and not len(query.project_rows):
        return
    eligible = split.selector.eligible_for_group(
        candidates.now, query.project_rows, Exclusions.of(members), "any"
    )
    indices = candidates.index_of[split.future.chosen.row(row)[0]]
    if len(relevant := indices[(indices >= 0) & eligible[indices]]):
        yield GroupCase(row, query, candidates, eligible, relevant)


def at_random(
    dataset: Dataset, candidates: Candidates, windows: int, most: int, random: Generator
) -> Iterator[tuple[Split, list[GroupCase]]]:
    """Each split holds out all the choices of some groups, and one choice of some others; `most` of each."""
    chosen, pledges, lengths = dataset.chosen, dataset.pledges, np.diff(dataset.chosen.indptr)
    for _ in range(windows):
        choosers = random.permutation(np.flatnonzero(lengths))
        strangers, others = np.split(choosers, [min(round(UNSEEN_SHARE * len(choosers)), most)])
        stored = others[lengths[others] > 1][: min(round(STORED_SHARE * len(choosers)), most)]
        # The last entries are for the pledges of no group.
        unseen, hidden = np.zeros(len(chosen) + 1, np.bool_), np.full(len(chosen) + 1, UNKNOWN)
        unseen[strangers] = True
        hidden[stored] = chosen.project_rows[chosen.indptr[stored] + random.integers(lengths[stored])]
        held = unseen[pledges.group_row] | (hidden[pledges.group_row] == pledges.project_row)
        held = _with_members_pledges(dataset, held)
        split = split_off(dataset, candidates.project_rows, candidates.now, held, candidates.params)
        split, rows = replace(split, past=_without_members(split.past, unseen)), [*strangers, *stored]
        yield split, [case for row in rows for case in _case(split, int(row), split.candidates, -np.inf)]


def by_time(
    dataset: Dataset, candidates: Candidates, windows: int, most: int, random: Generator
) -> Iterator[tuple[Split, list[GroupCase]]]:
    """Windows of equally many choices. A case is a group at its first pledge of the window."""
    times = np.sort(dataset.chosen.times[dataset.chosen.times <= candidates.now])
    replayed = np.clip(ENOUGH_CHOICES, LEAST_SHARE * len(times), MOST_SHARE * len(times))
    times = times[-min(round(replayed), 4 * most * windows) :]
    starts = np.unique(times[np.arange(windows) * len(times) // windows]) if len(times) else times
    for start, until in pairwise([*starts, np.nextafter(candidates.now, np.inf)]):
        pledges, firsts = dataset.pledges, np.full(len(dataset.members) + 1, np.inf)
        within = (pledges.group_row >= 0) & (start <= pledges.time) & (pledges.time < until)
        np.minimum.at(firsts, pledges.group_row[within], pledges.time[within])
        rows = random.permutation(np.flatnonzero(firsts < np.inf))[: 2 * most]
        # Those with no earlier choice are unseen as they are. More are made so, up to a third of all.
        is_earlier, unseen = ~(pledges.time >= start), np.zeros(len(firsts), np.bool_)
        is_new = ~np.isin(rows, pledges.group_row[is_earlier])
        unseen[rows[np.argsort(~is_new, kind="stable")[: max(len(rows) // 3, is_new.sum())]]] = True
        held = _with_members_pledges(dataset, unseen[pledges.group_row] & is_earlier) & is_earlier
        replay = Replay(dataset.where(~held), until, MOST_VISITS, candidates.params)
        split = replay.split(start, until)
        split = replace(split, past=_without_members(split.past, unseen))
        status, cases = MovingStatus(replay.dataset, split), list[GroupCase]()
        for row in rows[np.argsort(firsts[rows], kind="stable")].tolist():
            live = replace(status.before(firsts[row]), visits=replay.visits.before(firsts[row]))
            cases += _case(split, row, live, firsts[row])
        yield split, cases
