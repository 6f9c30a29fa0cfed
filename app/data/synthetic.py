"""A seeded synthetic platform of any size, with planted preferences and heavy tails.

Each backer has a favourite project, which need not be one they backed. Their pledges go to its niche, its
category, its creator, their own place, or anywhere. A niche shows only in co-backing and in the text.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from app.data.dataset import Dataset, Members, Pledges, Projects, Rewards
from app.domain.errors import InvalidError
from app.numerics.arrays import DAY, UNKNOWN, Doubles, Offsets, Rows, offsets_of, owners_of

CATEGORIES = 15
PLACES = 40
CAMPAIGN_SECONDS = 30 * DAY
ROUND_GAP, ROUND_AGE = 91 * DAY, 20 * DAY  # between the starts of grant rounds, and since the last one
OLDEST_DONATION = 730 * DAY
ONE_TIME_SHARE = 0.7
MAX_PLEDGES = 5_000  # of one backer
HIT_SHARE = 0.0235  # of all backers, who back the one runaway campaign
_MOTIVES = {"niche": 0.45, "category": 0.2, "creator": 0.05, "place": 0.1, "anything": 0.2}

Shape = Literal["reward", "donation", "grants"]
"""Campaigns run for a month and have reward tiers; or have no deadline; or start and end in rounds."""


@dataclass(frozen=True)
class PlatformSize:
    backers: int
    projects: int
    open_projects: int
    pledges: int
    groups: int = 0
    shape: Shape = "reward"

    def __post_init__(self) -> None:
        if not 1 <= self.open_projects <= self.projects:
            raise InvalidError("open projects must number from 1 to the number of projects")
        if not 1 <= self.backers <= self.pledges:
            raise InvalidError("backers must number from 1 to the number of pledges: each has at least one")
        if self.groups < 0:
            raise InvalidError("the number of groups cannot be negative")


SIZES = {
    "demo": PlatformSize(8_000, 600, 150, 24_000, 200),
    "paper": PlatformSize(1_000_000, 18_000, 3_000, 2_500_000, 10_000),
    "full": PlatformSize(8_600_000, 230_000, 5_000, 22_500_000, 86_000),
}


@dataclass(frozen=True)
class _Catalogue:
    projects: Projects
    niche: Rows
    appeal: Doubles


def generate_platform(size: PlatformSize, seed: int, now: float) -> Dataset:
    """The platform at `now`, its pledges in time order. Another `now` only shifts the times."""
    random, now = np.random.default_rng(seed), float(np.floor(now))
    catalogue = _catalogue(random, size, now)
    projects = catalogue.projects
    one_bucket = np.zeros(size.projects, np.int32)
    favourite = _sample(random, one_bucket, catalogue.appeal, np.zeros(size.backers, int))
    home = projects.location[random.integers(size.projects, size=size.backers)]

    own_choices = min(2 * size.groups, (size.pledges - size.backers) // 4)
    counts = _pledge_counts(random, size.backers, size.pledges - own_choices, size.projects)
    indptr = np.concatenate(([0], np.cumsum(counts)))
    backer_row = np.repeat(np.arange(size.backers, dtype=np.int32), counts)
    project_row = _choices(random, catalogue, favourite[backer_row], home[backer_row])
    _spread_repeats(random, catalogue, backer_row, project_row)

    members, group_niche = _groups(random, size.groups, catalogue.niche[favourite], counts)
    group_row = _credit_to_groups(random, catalogue, members, group_niche, indptr, project_row)
    _plant_extremes(random, projects, now, indptr, project_row, group_row)
    choosers = random.integers(max(size.groups, 1), size=own_choices, dtype=np.int32)
    chosen = _sample(random, catalogue.niche, catalogue.appeal, group_niche[choosers])
    backer_row = np.concatenate((backer_row, np.full(own_choices, UNKNOWN, np.int32)))
    group_row, project_row = np.concatenate((group_row, choosers)), np.concatenate((project_row, chosen))

    time = _times(random, projects, project_row, now, backer_row if size.shape == "grants" else None)
    order = np.argsort(time)
    for column in (backer_row, group_row, project_row, time):
        column[:] = column[order]
    amount = np.ceil(random.lognormal(3.4, 1.0, size.pledges)).astype(np.float32)
    rewards, reward_row = _rewards(random, size.projects, project_row, 3 if size.shape == "reward" else 0)
    raised = np.bincount(project_row, amount, size.projects).astype(np.float64)
    projects.goal[:] = np.nan if size.shape == "grants" else _goals(random, projects, raised, now)

    backer_creator = np.full(size.backers, UNKNOWN, np.int32)
    creators = np.unique(projects.creator)[::2][: size.backers // 10]
    backer_creator[random.choice(size.backers, len(creators), replace=False)] = creators
    return Dataset(
        projects,
        rewards,
        Pledges(backer_row, group_row, project_row, reward_row, time, amount, np.ones_like(amount)),
        members,
        backer_location=np.where(random.random(size.backers) < 0.6, home, UNKNOWN).astype(np.int32),
        backer_creator=backer_creator,
        backer_social=random.random(size.backers) < np.where(counts > 1, 0.4, 0.2),
    )


def project_niches(size: PlatformSize, seed: int) -> Rows:
    """Of the projects that `generate_platform` makes."""
    return _catalogue(np.random.default_rng(seed), size, 0.0).niche


def _skewed(random: Generator, values: int, count: int) -> Rows:
    """Codes below `values`, the low ones more common."""
    return (values * random.random(count) ** 1.7).astype(np.int32)


def _sample(random: Generator, bucket_of: Rows, weights: Doubles, wanted: Rows) -> Rows:
    """Sample one row, by weight, from each of the `wanted` buckets. None of them may be empty."""
    order = np.argsort(bucket_of, kind="stable").astype(np.int32)
    indptr = offsets_of(bucket_of, 0)
    edges = np.concatenate(([0.0], np.cumsum(weights[order])))
    low, span = edges[indptr[:-1]], np.diff(edges[indptr])
    found = np.searchsorted(edges, low[wanted] + span[wanted] * random.random(len(wanted)), side="right") - 1
    return order[np.minimum(found, indptr[1:][wanted] - 1)]


def _elapsed(projects: Projects, now: float) -> Doubles:
    """The fraction of each campaign that has run."""
    return np.minimum((now - projects.opens) / CAMPAIGN_SECONDS, 1.0)


def _catalogue(random: Generator, size: PlatformSize, now: float) -> _Catalogue:
    count, creators = size.projects, max(size.projects * 2 // 3, 1)
    niches = max(int(count**0.5 * 2), 1)
    creator = random.integers(creators, size=count, dtype=np.int32)
    loyal = random.random(count) < 0.8
    niche = np.where(loyal, _skewed(random, niches, creators)[creator], _skewed(random, niches, count))

    ages, order = _ages(random, size), random.permutation(count)
    opens = now - np.floor(ages[order])
    place = _skewed(random, PLACES, creators)[creator]
    is_endless = (order >= count - size.open_projects) & (size.shape == "donation")
    deadline = np.where(is_endless, np.inf, opens + CAMPAIGN_SECONDS)
    projects = Projects(niche % CATEGORIES, creator, place, np.empty(count), opens, deadline, deadline)
    return _Catalogue(projects, niche, random.lognormal(0.0, 1.4, count) * _elapsed(projects, now))


def _ages(random: Generator, size: PlatformSize) -> Doubles:
    """Of the closed campaigns, and then of the open ones."""
    closed = size.projects - size.open_projects
    if size.shape == "grants":
        rounds = np.append(np.arange(closed) // size.open_projects % 40 + 1, np.zeros(size.open_projects))
        return np.asarray(ROUND_AGE + ROUND_GAP * rounds)
    # Campaigns launch at a steady rate, and a margin keeps the open ones open for an hour yet.
    past = min(closed / size.open_projects * CAMPAIGN_SECONDS, 3650 * DAY)
    oldest = OLDEST_DONATION if size.shape == "donation" else CAMPAIGN_SECONDS - 3600
    return np.append(
        CAMPAIGN_SECONDS + 1 + random.random(closed) * past, random.uniform(3600, oldest, size.open_projects)
    )


def _pledge_counts(random: Generator, backers: int, pledges: int, projects: int) -> Offsets:
    counts = np.ones(backers, np.int64)
    spare = pledges - backers
    if not spare:
        return counts
    repeaters = random.choice(backers, min(max(round(backers * (1 - ONE_TIME_SHARE)), 1), spare), False)
    counts[repeaters] += 1
    spare -= len(repeaters)
    cap = min(MAX_PLEDGES, projects // 10)
    heaviest = np.clip(cap - 2, 0, spare // 10)
    counts[repeaters[0]] += heaviest
    others = repeaters[1:] if len(repeaters) > 1 else repeaters
    activity = np.minimum(random.pareto(1.6, len(others)), max(cap, 1) / 8)
    counts[others] += random.multinomial(spare - heaviest, activity / activity.sum())
    return counts


def _choices(random: Generator, catalogue: _Catalogue, favourite: Rows, home: Rows) -> Rows:
    projects = catalogue.projects
    everything = np.zeros(len(projects), np.int32)
    buckets = catalogue.niche, projects.category, projects.creator, projects.location, everything
    motive = random.choice(len(_MOTIVES), len(favourite), p=list(_MOTIVES.values())).astype(np.int8)
    project_row = np.empty(len(favourite), np.int32)
    for code, (name, bucket_of) in enumerate(zip(_MOTIVES, buckets, strict=True)):
        moved = np.flatnonzero(motive == code)
        wanted = home[moved] if name == "place" else bucket_of[favourite[moved]]
        project_row[moved] = _sample(random, bucket_of, catalogue.appeal, wanted)
    return project_row


def _spread_repeats(random: Generator, catalogue: _Catalogue, backer_row: Rows, project_row: Rows) -> None:
    """Move repeat pledges elsewhere in the category. A few land on a repeat again, as real ones do."""
    pairs = backer_row.astype(np.int64) << 32 | project_row
    pairs.sort()
    project_row[:] = pairs & 0xFFFFFFFF
    repeats = np.flatnonzero(pairs[1:] == pairs[:-1]) + 1
    category, weights = catalogue.projects.category, np.sqrt(catalogue.appeal)
    project_row[repeats] = _sample(random, category, weights, category[project_row[repeats]])


def _groups(random: Generator, groups: int, backer_niche: Rows, counts: Offsets) -> tuple[Members, Rows]:
    """Groups of about six active backers, most of whom share the group's niche."""
    group_niche = backer_niche[random.integers(len(backer_niche), size=groups)]
    group_row = np.repeat(np.arange(groups), 2 + random.geometric(0.25, groups))
    outsider = backer_niche[random.integers(len(backer_niche), size=len(group_row))]
    wanted = np.where(random.random(len(group_row)) < 0.8, group_niche[group_row], outsider)
    pairs = np.unique(group_row << 32 | _sample(random, backer_niche, np.minimum(counts, 6.0), wanted))
    return Members(offsets_of(pairs >> 32, groups), (pairs & 0xFFFFFFFF).astype(np.int32)), group_niche


def _credit_to_groups(
    random: Generator,
    catalogue: _Catalogue,
    members: Members,
    group_niche: Rows,
    indptr: Offsets,
    project_row: Rows,
) -> Rows:
    """Move one pledge of most members to one of their group's three picks. Returns each pledge's group."""
    picks = _sample(random, catalogue.niche, catalogue.appeal, np.repeat(group_niche, 3))
    joins = random.random(len(members.backer_rows)) < 0.7
    group = owners_of(members.indptr)[joins]
    backer = members.backer_rows[joins]
    pledge, first = np.unique(random.integers(indptr[backer], indptr[backer + 1]), return_index=True)
    project_row[pledge] = picks[3 * group[first] + random.integers(3, size=len(pledge))]
    group_row = np.full(len(project_row), UNKNOWN, np.int32)
    group_row[pledge] = group[first]
    return group_row


def _plant_extremes(
    random: Generator, projects: Projects, now: float, indptr: Offsets, project_row: Rows, group_row: Rows
) -> None:
    """One open campaign is a runaway hit, and the most active backer never backs a project twice."""
    backers = len(indptr) - 1
    hit = np.argmin(np.abs(_elapsed(projects, now) - 0.7) + (projects.closes <= now))
    fans = random.choice(backers, round(backers * HIT_SHARE), replace=False)
    pledge = random.integers(indptr[fans], indptr[fans + 1])
    project_row[pledge], group_row[pledge] = hit, UNKNOWN

    heaviest = np.argmax(np.diff(indptr))
    theirs = project_row[indptr[heaviest] : indptr[heaviest + 1]]
    repeats = np.setdiff1d(np.arange(len(theirs)), np.unique(theirs, return_index=True)[1])
    fresh = random.permutation(np.setdiff1d(np.arange(len(projects)), theirs))[: len(repeats)]
    theirs[repeats[: len(fresh)]] = fresh


def _times(
    random: Generator, projects: Projects, project_row: Rows, now: float, cart: Rows | None
) -> Doubles:
    """Whole seconds inside each campaign's run so far, with a rush at the launch.

    The pledges of one `cart` to campaigns that run together are made at once.
    """
    run = np.minimum(now, projects.closes) - projects.opens
    times: Doubles = projects.opens[project_row]
    draws = random.random(len(project_row))
    if cart is not None:
        draws = np.where(cart >= 0, draws[cart], draws)
    return times + np.floor(draws**1.5 * run[project_row])


def _rewards(random: Generator, projects: int, project_row: Rows, most: int) -> tuple[Rewards, Rows]:
    """Up to `most` limited tiers for each project; about a third are sold out, and none is oversold."""
    tiers = random.integers(most + 1, size=projects, dtype=np.int32)
    first = (np.cumsum(tiers) - tiers).astype(np.int32)
    tier = random.integers(8, size=len(project_row), dtype=np.int32)
    reward_row = np.where(tier < tiers[project_row], first[project_row] + tier, UNKNOWN).astype(np.int32)
    claimed = np.bincount(reward_row[reward_row >= 0], minlength=tiers.sum())
    left = np.ceil((claimed + 5) * random.random(len(claimed))) * (random.random(len(claimed)) > 0.35)
    owner = np.repeat(np.arange(projects, dtype=np.int32), tiers)
    return Rewards(owner, np.maximum(claimed + left, 1.0)), reward_row


def _goals(random: Generator, projects: Projects, raised: Doubles, now: float) -> Doubles:
    """Round goals, of which about two in five are met by the deadline."""
    expected = raised / _elapsed(projects, now)
    goals: Doubles = np.ceil((expected * random.lognormal(0.2, 1.0, len(projects)) + 1) / 100) * 100
    return goals
