"""The tokens (group, backer, project) that a dataset gives, and the state that they keep between fits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Dataset, Edges, RowMaps
from app.models.crowdrec.groups import co_backer_groups
from app.models.crowdrec.params import TopicParams
from app.models.priors import first_at_least
from app.numerics.arrays import UNKNOWN, Floats, Mask, Offsets, Rows, kernel, offsets_of, owners_of, spans

Topics = NDArray[np.int16]
_State = tuple[Offsets, Rows, Topics, Floats]

MOST_VOTERS = 10  # so many members at most get a token for a group's own choice, lest it swamp a fit


@dataclass(frozen=True)
class Tokens:
    """By backer, then by project. This is all that a fitted model knows about any backer."""

    indptr: Offsets  # (backers + 1,)
    project_rows: Rows
    groups: Rows  # a stored group's row, or `stored_groups` and up for a co-backer group
    inherited: Mask  # the group's own choice, whether or not the backer pledged too
    topics: Topics  # UNKNOWN until one is drawn
    personal: Floats  # the mean of d over the fit's samples
    stored_groups: int

    def __len__(self) -> int:
        return len(self.project_rows)

    def backer_rows(self) -> Rows:
        lengths = np.diff(self.indptr)
        owners = np.flatnonzero(lengths > 0)  # most backers have no token, and `repeat` pays for each
        return np.repeat(owners.astype(np.int32), lengths[owners])

    def repeats(self) -> Mask:
        """Whether each token has the backer and the project of the one before it."""
        same = np.zeros(len(self) + 1, np.bool_)
        np.equal(self.project_rows[1:], self.project_rows[:-1], out=same[1:-1])
        same[self.indptr] = False
        return same[:-1]

    def without(self, backer_rows: Rows) -> "Tokens":
        owners = self.backer_rows()
        keep = ~np.isin(owners, backer_rows)
        return Tokens(
            offsets_of(owners[keep], len(self.indptr) - 1),
            self.project_rows[keep],
            self.groups[keep],
            self.inherited[keep],
            self.topics[keep],
            self.personal[keep],
            self.stored_groups,
        )


def _group_tokens(dataset: Dataset) -> tuple[Rows, Rows, Rows, Mask]:
    """Distinct (backer, project, group), in that order: credited pledges, and groups' own choices (True)."""
    pledges, members = dataset.pledges, dataset.members
    of_groups = np.flatnonzero(pledges.group_row >= 0)
    has_backer = pledges.backer_row[of_groups] >= 0
    credited, own = of_groups[has_backer], of_groups[~has_backer]
    choices = Edges.of(pledges.group_row[own], pledges.project_row[own], pledges.time[own], len(members))
    choosers = choices.owner_rows()
    sizes = np.diff(members.indptr)[choosers]
    choice, voter = np.nonzero(np.arange(MOST_VOTERS) < sizes[:, None])
    # The members of a large group take turns.
    turn = (choice - choices.indptr[choosers[choice]]) * MOST_VOTERS + voter
    voters = members.backer_rows[members.indptr[choosers[choice]] + turn % sizes[choice]]
    triples = np.concatenate(
        (
            [pledges.backer_row[credited], pledges.project_row[credited], pledges.group_row[credited]],
            [voters, choices.project_rows[choice], choosers[choice]],
        ),
        axis=1,
    )
    # Two plain sorts are much quicker than a lexsort: the pairs are ranked, then each rank takes its group.
    pairs, ranks = np.unique(triples[0].astype(np.int64) << 32 | triples[1], return_inverse=True)
    is_credited = np.arange(len(ranks)) < len(credited)
    keys = np.sort((ranks << 32 | triples[2]) << 1 | is_credited)
    keys = keys[np.diff(keys >> 1, prepend=-1) != 0]
    pairs = pairs[keys >> 33]
    backer_rows, project_rows, group_rows = np.array([pairs >> 32, pairs, keys >> 1]).astype(np.int32)
    return backer_rows, project_rows, group_rows, keys & 1 == 0


def _stored_homes(dataset: Dataset, backer_rows: Rows, group_rows: Rows) -> Rows:
    """Each backer's smallest stored group, where the pledges credited to no group go; else UNKNOWN."""
    members = dataset.members
    sizes = np.diff(members.indptr)
    backer_rows = np.concatenate((members.backer_rows, backer_rows))
    group_rows = np.concatenate((np.repeat(np.arange(len(members)), sizes), group_rows))
    best = np.full(dataset.backer_count, np.iinfo(np.int64).max, np.int64)  # its low half is UNKNOWN
    np.minimum.at(best, backer_rows, sizes[group_rows] << 32 | group_rows)
    return best.astype(np.int32)


def _add_co_backer_homes(homes: Rows, dataset: Dataset, params: TopicParams) -> None:
    """Place every other repeat backer in a co-backer group, or else in a group of one."""
    repeats, first = (homes < 0) & (np.diff(dataset.backed.indptr) >= 2), len(dataset.members)
    size = params.group_size
    grown = co_backer_groups(dataset, least=min(2, size), most=size, seed=params.seed, among=homes < 0)
    homes[grown.backer_rows] = first + owners_of(grown.indptr)
    alone = np.flatnonzero(repeats & (homes < 0))
    homes[alone] = first + len(grown) + np.arange(len(alone))


@kernel()
def _places(indptr: Offsets, project_rows: Rows, backers: Rows, projects: Rows) -> tuple[Rows, Mask]:
    """Where each (backer, project) belongs among the edges, and whether it is there already."""
    places, found = np.empty(len(backers), np.int32), np.empty(len(backers), np.bool_)
    for at in range(len(backers)):
        start, stop = indptr[backers[at]], indptr[backers[at] + 1]
        place = places[at] = first_at_least(project_rows, projects[at], start, stop)
        found[at] = place < stop and project_rows[place] == projects[at]
    return places, found


def tokens_of(dataset: Dataset, params: TopicParams) -> Tokens:
    """Each backing of a backer in some group is a token once, or once for each group credited with it."""
    backed = dataset.backed
    backers, projects, groups, inherited = _group_tokens(dataset)
    homes = _stored_homes(dataset, backers, groups)
    _add_co_backer_homes(homes, dataset, params)

    lengths = np.diff(backed.indptr) * (homes >= 0)
    indptr = np.append(0, np.cumsum(lengths))
    homed = np.flatnonzero(lengths > 0).astype(np.int32)
    project_rows = backed.project_rows[spans(backed.indptr, homed)]
    group_rows = np.repeat(homes[homed], lengths[homed])
    places, pledged = _places(indptr, project_rows, backers, projects)
    # The first group token of a backing takes its place; the others are inserted beside it.
    replaces = pledged & (np.diff(backers, prepend=-1) | np.diff(projects, prepend=-1) != 0)
    is_choice = np.zeros(len(project_rows), np.bool_)
    group_rows[places[replaces]], is_choice[places[replaces]] = groups[replaces], inherited[replaces]
    extra = ~replaces
    places = (places + pledged)[extra]
    count = len(project_rows) + len(places)
    return Tokens(
        indptr + offsets_of(backers[extra], len(homes)),
        np.insert(project_rows, places, projects[extra]),
        np.insert(group_rows, places, groups[extra]),
        np.insert(is_choice, places, inherited[extra]),
        np.full(count, UNKNOWN, np.int16),
        np.zeros(count, np.float32),
        len(dataset.members),
    )


def seed_topics(tokens: Tokens, count: int) -> None:
    """Start all of a backer's tokens in the topic of their most backed project. Projects take topics in turn.

    On large data, random topics are all so alike that a chain needs many sweeps to tell them apart.
    """
    ranks = np.argsort(np.argsort(-np.bincount(tokens.project_rows), kind="stable")).astype(np.int32)
    starts = tokens.indptr[:-1][np.diff(tokens.indptr) > 0]
    topics = (np.minimum.reduceat(ranks[tokens.project_rows], starts) % count).astype(np.int16)
    tokens.topics[:] = np.repeat(topics, np.diff(starts, append=len(tokens)))


@kernel()
def _carry(now: _State, earlier: _State, old_backers: Offsets, backer_map: Rows, project_map: Rows) -> None:
    indptr, project_rows, topics, personal = now
    old_indptr, old_projects, old_topics, old_personal = earlier
    for old_backer in old_backers:
        backer = backer_map[old_backer]
        at, stop = indptr[backer], indptr[backer + 1]
        for old in range(old_indptr[old_backer], old_indptr[old_backer + 1]):
            project = project_map[old_projects[old]]
            if at == stop or project_rows[at] != project:
                at = first_at_least(project_rows, project, indptr[backer], stop)
            if at < stop and project_rows[at] == project:
                topics[at], personal[at] = old_topics[old], old_personal[old]
                at += 1


def carry_state(tokens: Tokens, earlier: Tokens, maps: RowMaps) -> None:
    """Give every token that the earlier fit also had its topic and its switch from there."""
    now, before = ((each.indptr, each.project_rows, each.topics, each.personal) for each in (tokens, earlier))
    survivors = np.flatnonzero((np.diff(earlier.indptr) > 0) & (maps.backers >= 0))
    _carry(now, before, survivors, maps.backers, maps.projects)
