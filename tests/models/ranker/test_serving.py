"""Cold start and reasons."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.history import History
from app.data.splits import group_query_of, history_of
from app.models.ranker.history_features import HISTORY_FEATURES
from app.models.registry import unfitted
from tests.models.crowdrec.platforms import NOW, rows

NEW_CODE = 100_000


def launch(candidates, category=-1, creator=-1, location=-1, backers=0.0):
    """With one more campaign, launched a minute ago. It takes the last row and index."""
    count = len(candidates.projects)
    added = {
        "category": category,
        "creator": creator,
        "location": location,
        "opens": NOW - 60,
        "closes": np.inf,
    }
    project_rows, counts = (
        np.append(candidates.project_rows, np.int32(count)),
        np.append(candidates.backers, backers),
    )
    return replace(
        candidates,
        projects=candidates.projects.updated(count + 1, [count], added),
        project_rows=project_rows,
        id_order=project_rows,
        sigma=np.append(candidates.sigma, 0.55),
        backers=counts,
        weighted_backers=counts,
        momentum=np.column_stack((candidates.momentum, np.full(3, backers))),
    )


def newcomer(*project_rows, location=-1):
    return History(-1, rows(*project_rows), np.full(len(project_rows), NOW), location)


def last_rank(scores):
    return int((scores > scores[-1]).sum()) + 1


@pytest.mark.parametrize(("field", "kind"), [("category",) * 2, ("creator",) * 2, ("location", "place")])
def test_a_new_campaign_reaches_the_fans_of_those_like_it(candidates, models, field, kind):
    code = getattr(candidates.projects, field)[0]
    fan = newcomer(*np.flatnonzero(getattr(candidates.projects, field) == code)[:3])
    akin, other = (models.bind(launch(candidates, **{field: one}))["default"] for one in (code, NEW_CODE))
    assert last_rank(akin.backer(fan)) < last_rank(other.backer(fan))
    assert {kind, "new"} <= {reason.kind for reason in akin.backer_reasons(fan, rows(len(candidates)))[0]}
    assert kind not in {reason.kind for reason in other.backer_reasons(fan, rows(len(candidates)))[0]}


def test_a_new_campaign_reaches_its_neighbours_before_they_pledge(candidates, models):
    scorer = models.bind(launch(candidates, location=NEW_CODE))["default"]
    assert scorer.backer(newcomer(location=NEW_CODE + 1)) is None
    (reasons,) = scorer.backer_reasons(newcomer(location=NEW_CODE), rows(len(candidates)))
    assert scorer.backer(newcomer(location=NEW_CODE)) is not None and "place" in {one.kind for one in reasons}


def test_a_new_campaign_gains_from_each_backer(dataset, candidates, models):
    history = history_of(dataset, 0)
    lists = [
        models.bind(launch(candidates, backers=count))["default"].backer(history)
        for count in (0.0, 1.0, 2.0, 50.0)
    ]
    assert (np.diff([scores[-1] for scores in lists]) > 0).all()
    assert last_rank(lists[-1]) <= 10 < last_rank(lists[0])


def test_a_first_pledge_to_a_new_campaign_shapes_the_list(candidates, models):
    categories, history = (
        candidates.projects.category[candidates.project_rows],
        newcomer(len(candidates.projects)),
    )
    first, second = np.unique(categories)[:2]
    ours, theirs = (
        models.bind(launch(candidates, one))["default"].backer(history)[:-1] for one in (first, second)
    )
    assert (ours - theirs)[categories == first].min() > 0 > (ours - theirs)[categories == second].max()
    assert models.bind(launch(candidates))["default"].backer(history) is None


def test_having_metadata_is_worth_nothing_by_itself(candidates, models):
    def scores(**codes):
        return models.bind(launch(candidates, **codes))["default"].backer(newcomer(0, 1))[-1]

    assert scores(category=NEW_CODE) < scores() < scores(category=candidates.projects.category[0])
    plain = replace(
        candidates,
        projects=replace(candidates.projects, category=np.full(len(candidates.projects), -1, np.int32)),
    )
    with_one, without = (
        models.bind(launch(plain, code))["default"].backer(newcomer(0, 1)) for code in (7, -1)
    )
    assert np.array_equal(with_one, without)


def test_before_training_only_the_default_is_personal(dataset, candidates):
    scorers, history, query = unfitted(candidates), history_of(dataset, 0), group_query_of(dataset, 0)
    for name in ("personalrank", "crowdrec"):
        assert scorers[name].backer(history) is None and scorers[name].group(query) is None
    assert np.isfinite([scorers["default"].backer(history), scorers["default"].group(query)]).all()
    assert scorers["default"].backer(newcomer()) is None
    assert scorers["trending"].backer(history) == pytest.approx(candidates.psi)


@pytest.mark.parametrize("kind", ["backed", "category", "creator"])
def test_a_reason_weighs_what_the_score_loses_without_it(candidates, models, scorer, kind):
    dropped = {feature.name: 0.0 for feature in HISTORY_FEATURES if feature.reason == kind}
    ranker = replace(models.ranker, weights={"next_pledges": models.ranker.weights["next_pledges"] | dropped})
    without, indices, checked = (
        ranker.bind(models.walk, candidates),
        np.arange(len(candidates), dtype=np.int32),
        0,
    )
    for history in map(newcomer, range(30)):
        losses = scorer.backer(history) - without.backer(history)
        for loss, reasons in zip(losses, scorer.backer_reasons(history, indices), strict=True):
            assert reasons == sorted(reasons, key=lambda reason: -reason.weight)
            for reason in (reason for reason in reasons if reason.kind == kind):
                assert reason.project_row == (history.project_rows[0] if kind == "backed" else -1)
                assert reason.weight == pytest.approx(loss, abs=1e-4)
                checked += 1
    assert checked > 5
