from collections import Counter

import numpy as np

from app.data.dataset import RowMaps
from app.models.crowdrec.params import TopicParams
from app.models.crowdrec.tokens import MOST_VOTERS, carry_state, tokens_of
from tests.models.crowdrec.platforms import dataset_of, rows


def listed(tokens, *columns):
    return list(zip(tokens.backer_rows(), tokens.project_rows, *columns, strict=True))


def test_each_kind_of_pledge_gives_its_tokens():
    pledges = [
        *[(0, 0), (0, 0)],  # repeated, and credited to no group: once, in the smallest stored one
        *[(0, 1, 0), (0, 1, 1)],  # credited to two groups
        *[(1, 2), (-1, 2, 1)],  # a group's own choice, which one member also backed
        *[(3, 3), (3, 4), (4, 3), (4, 4)],  # co-backers
        (5, 3),  # a single pledge outside any group
        *[(6, 5), (6, 6)],  # like nobody else
        (-1, 0, 2),  # the choice of a group with no members
    ]
    tokens = tokens_of(dataset_of(pledges, 20, 7, groups=[(0, 1, 2), (0, 1), ()]), TopicParams())
    assert listed(tokens, tokens.groups, tokens.inherited) == [
        *[(0, 0, 1, False), (0, 1, 0, False), (0, 1, 1, False), (0, 2, 1, True), (1, 2, 1, True)],
        *[(3, 3, 3, False), (3, 4, 3, False), (4, 3, 3, False), (4, 4, 3, False)],
        *[(6, 5, 4, False), (6, 6, 4, False)],
    ]
    assert np.flatnonzero(tokens.repeats()).tolist() == [2]


def test_the_members_of_a_large_group_take_turns():
    choices = [(-1, project, 0) for project in range(6)]
    tokens = tokens_of(
        dataset_of(choices, 6, 3 * MOST_VOTERS, groups=[range(3 * MOST_VOTERS)]), TopicParams()
    )
    assert Counter(tokens.project_rows) == dict.fromkeys(range(6), MOST_VOTERS)
    assert Counter(tokens.backer_rows()) == dict.fromkeys(range(3 * MOST_VOTERS), 2)


def test_a_backers_tokens_are_in_stored_groups_or_in_one_other(generated):
    """Threads rely on it: two shards never hold the same backer."""
    tokens = tokens_of(generated, TopicParams())
    shards = np.maximum(tokens.groups, tokens.stored_groups - 1)
    assert len(set(zip(tokens.backer_rows(), shards, strict=True))) == len(set(tokens.backer_rows()))
    assert listed(tokens) == sorted(listed(tokens))


def test_state_follows_backers_and_projects_to_their_new_rows():
    params = TopicParams()
    earlier = tokens_of(dataset_of([(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 1), (2, 2)], 3, 3), params)
    earlier.topics[:], earlier.personal[:] = range(7), np.arange(7) / 8
    maps = RowMaps(backers=rows(2, -1, 0), projects=rows(3, -1, 0), groups=rows())
    later = dataset_of([(0, 0), (0, 2), (1, 0), (1, 3), (2, 0), (2, 1), (2, 3)], 4, 3)
    tokens = tokens_of(later, params)
    carry_state(tokens, earlier, maps)
    assert tokens.topics.tolist() == [6, -1, -1, -1, 2, -1, 0]
    assert tokens.personal.tolist() == [0.75, 0, 0, 0, 0.25, 0, 0]
