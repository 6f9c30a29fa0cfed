from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from app.data.synthetic import HIT_SHARE, PlatformSize, generate_platform
from app.domain.errors import InvalidError

NOW = 1_800_000_000.0
SIZE = PlatformSize(backers=40_000, projects=1_500, open_projects=250, pledges=100_000, groups=400)


@pytest.fixture(scope="module")
def platform():
    return generate_platform(SIZE, 1, NOW)


@settings(max_examples=60)
@given(
    *(st.integers(*bounds) for bounds in ((1, 60), (0, 40), (1, 9), (0, 300), (0, 20))),
    st.sampled_from(["reward", "donation", "grants"]),
)
def test_any_size_is_met_exactly_and_keeps_the_rules(backers, closed, opened, spare, groups, shape):
    size = PlatformSize(backers, closed + opened, opened, backers + spare, groups, shape)
    data = generate_platform(size, 0, NOW)
    projects, pledges = data.projects, data.pledges
    assert (data.backer_count, len(pledges), len(data.members)) == (backers, backers + spare, groups)
    assert len(projects) == closed + opened
    assert np.sum((projects.opens <= NOW) & (projects.closes > NOW)) == opened
    assert np.diff(data.backed.indptr).min() >= 1
    assert np.all(projects.opens[pledges.project_row] <= pledges.time)
    assert np.all(pledges.time < np.minimum(projects.closes[pledges.project_row], NOW))
    claims = pledges.where(pledges.reward_row >= 0)
    assert np.array_equal(data.rewards.project_row[claims.reward_row], claims.project_row)
    assert np.all(np.bincount(claims.reward_row, minlength=len(data.rewards.limit)) <= data.rewards.limit)
    for backer, group in zip(pledges.backer_row, pledges.group_row, strict=True):
        assert backer >= 0 or group >= 0
        assert backer < 0 or group < 0 or backer in data.members.row(group)


def test_donations_never_end_and_grants_are_given_once_a_round():
    donation, grants = (
        generate_platform(PlatformSize(500, 90, 30, 2_000, 0, shape), 0, NOW)
        for shape in ("donation", "grants")
    )
    assert np.isinf(donation.projects.closes).sum() == 30 and not len(donation.rewards.limit)
    assert np.unique(grants.projects.opens, return_counts=True)[1].tolist() == [30] * 3
    pledges, rounds = grants.pledges, grants.projects.opens[grants.pledges.project_row]
    assert len({*zip(pledges.backer_row, pledges.time, strict=True)}) == len(
        {*zip(pledges.backer_row, rounds, strict=True)}
    )


def test_a_seed_reproduces_the_platform(platform):
    np.testing.assert_equal(astuple(generate_platform(SIZE, 1, NOW)), astuple(platform))
    other = generate_platform(SIZE, 2, NOW)
    assert not np.array_equal(other.pledges.project_row, platform.pledges.project_row)


def test_tails_are_heavy(platform):
    degrees = np.diff(platform.backed.indptr)
    assert np.mean(degrees == 1) == pytest.approx(0.7, abs=0.01)
    assert degrees.max() >= SIZE.projects // 10
    assert np.bincount(platform.backed.project_rows).max() >= HIT_SHARE * SIZE.backers


@pytest.mark.parametrize("field", ["category", "creator", "location"])
def test_a_backers_projects_are_more_alike_than_chance(platform, field):
    codes = getattr(platform.projects, field)[platform.backed.project_rows]
    same_backer = np.diff(platform.backed.owner_rows()) == 0
    shuffled = np.random.default_rng(0).permutation(codes)
    assert np.mean(np.diff(codes)[same_backer] == 0) > 1.1 * np.mean(np.diff(shuffled)[same_backer] == 0)


def test_co_backing_shows_more_than_the_category(platform):
    """Within one category, pairs that one half of the backers favours, the other half favours too."""
    edges = platform.backed
    graph = sparse.csr_array((np.ones(len(edges.project_rows)), edges.project_rows, edges.indptr))
    graph = graph[:, (platform.projects.category == 0) & (graph.sum(axis=0) > 60)]
    lifts = []
    for half in (graph[::2], graph[1::2]):
        lift = (half.T @ half).toarray() / np.outer(half.sum(axis=0), half.sum(axis=0))
        lifts.append(lift[np.triu_indices_from(lift, 1)])
    assert np.corrcoef(lifts)[0, 1] > 4 / np.sqrt(len(lifts[0]))  # four standard errors


def test_groups_choose_alone_and_through_members(platform):
    of_groups = platform.pledges.where(platform.pledges.group_row >= 0)
    assert 0.2 < np.mean(of_groups.backer_row < 0) < 0.8


def test_impossible_sizes_are_named():
    with pytest.raises(InvalidError, match="open projects"):
        PlatformSize(10, 5, 6, 20)
    with pytest.raises(InvalidError, match="at least one"):
        PlatformSize(10, 5, 2, 9)
