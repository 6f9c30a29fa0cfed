"""A block's lists against those made one by one from every candidate's score."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.history import Histories, History
from app.data.selection import Exclusions, Selector
from app.models.ranker import single_pledges
from app.numerics.arrays import DAY, UNKNOWN
from app.serving.batch import BatchContext, Block, lists_of
from tests.models.crowdrec.platforms import NOW, rows


@pytest.mark.parametrize(
    ("limit", "per_item", "changed", "least", "most"),
    [
        (5, 3, {}, 300, 600),
        (5, 1, {}, 1, 299),
        (3, 3, {"home": 9.0, "unseen": 3.0}, 1, 600),
        (3, 3, {"home": -1.0, "unseen": -1.0}, 1, 600),
        (100, 3, {}, 0, 0),
    ],
)
def test_lists_are_those_of_full_scoring(
    dataset, candidates, models, monkeypatch, limit, per_item, changed, least, most
):
    monkeypatch.setattr(single_pledges, "LEADERS_PER_ITEM", per_item)
    monkeypatch.setattr(single_pledges, "SPARE_LEADERS", 8 * (per_item > 1))
    weights = {**models.ranker.weights, "backers": {**models.ranker.weights["backers"], **changed}}
    scorers = replace(models, ranker=replace(models.ranker, weights=weights)).bind(candidates)
    scorer, selector, random = scorers["default"], Selector(candidates), np.random.default_rng(limit)
    histories, exclusions = [], []
    for number in range(600):
        backed = rows(random.integers(len(dataset.projects)))
        away = random.choice([np.nan, 0.001, 0.03, 0.5, 3.0, 40.0, 400.0]) * DAY
        histories.append(
            History(UNKNOWN, backed, np.array([NOW - away]), dataset.backer_location.item(number))
        )
        dismissed = random.choice(candidates.project_rows, 40 * (number % 20 == 0))
        creator = dataset.projects.creator[random.choice(candidates.project_rows)]
        exclusions.append((np.append(backed, dismissed), creator if number % 20 == 1 else UNKNOWN))
    fallback = scorers.fallback("default").scores
    for share in 1.0, 0.7:
        mask = selector.eligible(NOW, rows()) & (random.random(len(candidates)) < share)
        block = Block("default", Histories.of(histories), Exclusions.of(exclusions), mask, limit, {})
        lists = lists_of(BatchContext(scorers, selector), block)
        for at, (history, theirs) in enumerate(zip(histories, exclusions, strict=True)):
            eligible = selector.for_caller(mask, *theirs)
            indices, scores, placed = selector.best(
                scorer.backer(history), -np.inf, fallback, eligible, limit
            )
            assert lists.indices[at].tolist() == [*indices, *[UNKNOWN] * (limit - len(indices))]
            assert (lists.scores[at, : len(scores)].tolist(), lists.placed[at]) == (scores.tolist(), placed)
        everyone = block.histories, np.arange(600, dtype=np.int32)
        assert least <= len(scorer.single_pledge_lists(selector, mask, limit, *everyone)[0]) <= most
