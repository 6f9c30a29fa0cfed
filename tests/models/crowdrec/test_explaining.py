"""What a team reads in a reason, and what an operator reads of a topic."""

import numpy as np
import pytest

from app.models.crowdrec.labels import Label, labels_of
from tests.models.crowdrec.platforms import (
    BLOCK_PROJECTS,
    BLOCKS,
    candidates_for,
    fit,
    newcomer,
    planted,
    query,
)


@pytest.fixture(scope="module")
def details():
    dataset = planted()
    scorer, indices = (
        fit(dataset, topics=BLOCKS).bind(candidates_for(dataset)),
        np.arange(len(dataset.projects), dtype=np.int32),
    )

    def details(blocks):
        """By project, for members who each backed three projects of their block."""
        members = [newcomer(*block * BLOCK_PROJECTS + at + np.arange(3)) for at, block in enumerate(blocks)]
        lists = scorer.group_reasons(query(members), indices)
        return {at: one[3:] for at, reasons in enumerate(lists) for one in reasons if one[3:] != (None, ())}

    return details


def test_a_reason_counts_the_members_that_fit_and_names_typical_projects(details):
    found = details([0, 0, 0, 0, 1])
    assert set(found) == set(range(BLOCK_PROJECTS))
    for project, (fitting, typical) in found.items():
        assert fitting == 4
        assert len(typical) == 3 and project not in typical and max(typical) < BLOCK_PROJECTS


def test_details_are_the_same_whichever_projects_the_members_backed(details):
    assert details([0, 0, 0, 0, 1]) == details([1, 0, 0, 0, 0])


@pytest.mark.parametrize("blocks", [[0], [0, 0, 0, 0], [0, 0, 1, 1, 2]], ids=["one", "small", "too few fit"])
def test_no_details_point_at_a_few_members(details, blocks):
    assert details(blocks) == {}


def test_labels_are_the_main_categories_and_the_words_that_set_a_topic_apart():
    topics = [
        [
            ("Games", "The Dice Tower"),
            ("Games", "Dice of the North"),
            ("Art", "The dice, 2024"),
            *[("Games", None)] * 3,
        ],
        [("Music", "The Café sessions"), ("Film", "CAFÉ for the night")] * 3,
        [(None, "The one"), *[(None, None)] * 5],
        [],
    ]
    assert labels_of(topics) == [
        Label(["Games"], ["dice"]),
        Label(["Music", "Film"], ["café", "sessions", "for", "night"]),
        Label([], []),
        Label([], []),
    ]
