"""Cold start and reasons."""

from dataclasses import replace

import numpy as np
import pytest

from app.models.board import make_board
from app.models.dataset import Projects
from app.models.ranker.weights import CATEGORY, CREATOR, OF_TASTE, STEPS, WALK
from app.models.replay import party_of, taste_of
from app.models.scoring import Party, Taste
from app.models.status import StatusParams
from app.models.suite import unfitted
from tests.models.crowdrec.platforms import NOW, rows

NEW_CODE = 100_000


def launch(board, category=-1, creator=-1, location=-1, backers=0.0):
    """The board with one more campaign, launched a minute ago. It takes the last row and position."""
    added = category, creator, location, np.nan, NOW - 60, np.inf
    columns = zip(vars(board.projects).values(), added, strict=True)
    projects = Projects(*(np.append(old, old.dtype.type(new)) for old, new in columns))
    placed = np.append(board.project_rows, np.int32(len(board.projects)))
    status = np.append(board.sigma, 0.55), *[np.append(board.backers, backers)] * 2
    momentum = np.column_stack((board.momentum, np.full(3, backers)))
    return make_board(NOW, projects, placed, placed, *status, momentum, StatusParams())


def newcomer(*project_rows, location=-1):
    return Taste(-1, rows(*project_rows), np.full(len(project_rows), NOW), location)


def last_rank(scores):
    return int((scores > scores[-1]).sum()) + 1


@pytest.mark.parametrize(("field", "kind"), [("category",) * 2, ("creator",) * 2, ("location", "place")])
def test_a_new_campaign_reaches_the_fans_of_its_kin(board, models, field, kind):
    code = getattr(board.projects, field)[0]
    fan = newcomer(*np.flatnonzero(getattr(board.projects, field) == code)[:3])
    akin, other = (models.bind(launch(board, **{field: one}))["default"] for one in (code, NEW_CODE))
    assert last_rank(akin.backer(fan)) < last_rank(other.backer(fan))
    assert {kind, "new"} <= {reason.kind for reason in akin.backer_reasons(fan, rows(len(board)))[0]}
    assert kind not in {reason.kind for reason in other.backer_reasons(fan, rows(len(board)))[0]}


def test_a_new_campaign_reaches_its_neighbours_before_they_pledge(board, models):
    scorer = models.bind(launch(board, location=NEW_CODE))["default"]
    assert scorer.backer(newcomer(location=NEW_CODE + 1)) is None
    (reasons,) = scorer.backer_reasons(newcomer(location=NEW_CODE), rows(len(board)))
    assert scorer.backer(newcomer(location=NEW_CODE)) is not None and "place" in {one.kind for one in reasons}


def test_a_new_campaign_gains_from_each_backer(dataset, board, models):
    taste = taste_of(dataset, 0)
    lists = [
        models.bind(launch(board, backers=count))["default"].backer(taste) for count in (0.0, 1.0, 2.0, 50.0)
    ]
    assert (np.diff([scores[-1] for scores in lists]) > 0).all()
    assert last_rank(lists[-1]) <= 10 < last_rank(lists[0])


def test_a_first_pledge_to_a_new_campaign_shapes_the_list(board, models):
    categories, taste = board.projects.category[board.project_rows], newcomer(len(board.projects))
    first, second = np.unique(categories)[:2]
    ours, theirs = (models.bind(launch(board, one))["default"].backer(taste)[:-1] for one in (first, second))
    assert (ours - theirs)[categories == first].min() > 0 > (ours - theirs)[categories == second].max()
    assert models.bind(launch(board))["default"].backer(taste) is None


def test_having_metadata_is_worth_nothing_by_itself(board, models):
    def scores(**codes):
        return models.bind(launch(board, **codes))["default"].backer(newcomer(0, 1))[-1]

    assert scores(category=NEW_CODE) < scores() < scores(category=board.projects.category[0])
    plain = replace(
        board, projects=replace(board.projects, category=np.full(len(board.projects), -1, np.int32))
    )
    with_one, without = (
        models.bind(launch(plain, code))["default"].backer(newcomer(0, 1)) for code in (7, -1)
    )
    assert np.array_equal(with_one, without)


def test_before_training_only_the_default_is_personal(dataset, board):
    scorers, taste, party = unfitted(board), taste_of(dataset, 0), party_of(dataset, 0)
    for name in ("personalrank", "crowdrec"):
        assert scorers[name].backer(taste) is None and scorers[name].group(party) is None
    assert np.isfinite([scorers["default"].backer(taste), scorers["default"].group(party)]).all()
    assert scorers["default"].backer(newcomer()) is None
    assert scorers["trending"].backer(taste) == pytest.approx(board.psi)


@pytest.mark.parametrize(
    ("kind", "signals"), [("backed", [WALK, STEPS]), ("category", [CATEGORY]), ("creator", [CREATOR])]
)
def test_a_reason_weighs_what_the_score_loses_without_it(board, models, scorer, kind, signals):
    weights, positions, checked = (
        models.ranker.backer_weights.copy(),
        np.arange(len(board), dtype=np.int32),
        0,
    )
    weights[OF_TASTE][signals] = 0
    without = replace(models, ranker=replace(models.ranker, backer_weights=weights)).bind(board)["default"]
    for taste in map(newcomer, range(30)):
        losses = scorer.backer(taste) - without.backer(taste)
        for loss, reasons in zip(losses, scorer.backer_reasons(taste, positions), strict=True):
            assert reasons == sorted(reasons, key=lambda reason: -reason.weight)
            for reason in (reason for reason in reasons if reason.kind == kind):
                assert reason.project_row == (taste.project_rows[0] if kind == "backed" else -1)
                assert reason.weight == pytest.approx(loss, abs=1e-4)
                checked += 1
    assert checked > 5


def test_a_groups_reasons_name_nothing_that_a_member_backed(dataset, board, scorer):
    positions = np.arange(len(board), dtype=np.int32)
    parties = [party_of(dataset, row) for row in range(5)]
    parties += [Party(party.members, rows(), np.zeros(0), "average") for party in parties]
    reasons = [
        reason for party in parties for found in scorer.group_reasons(party, positions) for reason in found
    ]
    assert {reason.kind for reason in reasons} == {"momentum", "new", "category", "group_taste"}
    assert {reason.project_row for reason in reasons} == {-1}
