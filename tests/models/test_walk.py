import numpy as np
import pytest

from app.data.history import GroupQuery, Histories, History
from app.data.splits import history_of
from app.models.personalrank import push, walk
from app.models.personalrank.error import walk_error
from app.models.personalrank.scorer import PersonalRank
from app.models.personalrank.walk import WalkSystem, fit_walk, sum_rows
from app.numerics.parallel import Threads
from tests.models.crowdrec.platforms import candidates_for, dataset_of, rows
from tests.models.slow_groups import capped, mean_of, own_indices

PROJECTS, BACKERS = 150, 500
NOTHING = rows(), np.zeros(0)


@pytest.fixture(scope="module")
def dataset():
    """Heavy tails, repeat pledges, an island, and a project that nobody backs."""
    random = np.random.default_rng(1)
    pledges = [
        (backer, int((PROJECTS - 3) * random.random() ** 3))
        for backer in range(1, BACKERS)
        for _ in range(min(random.zipf(2.0), 60))
    ]
    return dataset_of([*pledges, (0, PROJECTS - 3), (0, PROJECTS - 2)], PROJECTS, BACKERS)


def direct(dataset, damping):
    """The paper's equation over all nodes at once; shape (backers, projects)."""
    links = np.zeros((BACKERS + PROJECTS,) * 2)
    links[dataset.pledges.backer_row, BACKERS + dataset.pledges.project_row] = 1
    links += links.T
    step = links / np.maximum(links.sum(axis=0), 1)
    return ((1 - damping) * np.linalg.inv(np.eye(len(links)) - damping * step))[BACKERS:, :BACKERS].T


def scorer_of(dataset, damping=0.8, columns=None, **options):
    candidates = candidates_for(dataset, columns)
    matrix = fit_walk(dataset.backed, len(dataset.projects), candidates.project_rows, damping, **options)
    return PersonalRank(matrix, candidates), matrix


def all_scores(scorer, dataset):
    return np.array([scorer.backer(history_of(dataset, row)) for row in range(BACKERS)])


@pytest.mark.parametrize("damping", [0.05, 0.5, 0.8, 0.95, 0.99])
def test_scores_match_a_direct_solve(dataset, damping):
    exact, scores = direct(dataset, damping), all_scores(scorer_of(dataset, damping)[0], dataset)
    assert (np.abs(scores - exact).max(axis=1) < 1e-4 * exact.max(axis=1)).all()
    assert not scores[1:, -3:].any() and not scores[0, :-3].any()


def test_the_papers_example_orders_g_e_f():
    e, f, g, h = range(4)
    dataset = dataset_of([(0, h), (1, h), (1, e), (2, h), (2, g), (3, f), (3, g)], 4, 4)
    scores = scorer_of(dataset, 0.85)[0].backer(history_of(dataset, 0))
    assert scores[[h, g, e, f]] == pytest.approx([0.311206, 0.069837, 0.058668, 0.019748], abs=2e-6)


def test_only_the_candidates_columns_are_solved_on_any_number_of_threads(dataset):
    columns = np.arange(PROJECTS, dtype=np.int32)[::-2].copy()
    (one, matrix), (_, other) = (scorer_of(dataset, 0.8, columns, runner=Threads(count)) for count in (1, 3))
    assert all_scores(one, dataset) == pytest.approx(direct(dataset, 0.8)[:, columns], abs=1e-5)
    assert np.array_equal(matrix.values, other.values)


def test_rows_summed_without_the_matrix_match_it(dataset):
    histories = [history_of(dataset, row) for row in range(100)]
    columns = np.arange(0, PROJECTS, 3, dtype=np.int32)
    matrix = scorer_of(dataset, 0.8, columns)[1]
    sums = sum_rows(WalkSystem.of(dataset.backed, PROJECTS, 0.8), Histories.of(histories), columns)
    assert sums == pytest.approx(
        np.array([matrix.values[one.project_rows].sum(axis=0) for one in histories]), abs=2e-5
    )


def test_a_pruned_matrix_keeps_each_rows_largest_entries(dataset):
    full, (scorer, pruned) = scorer_of(dataset)[1], scorer_of(dataset, max_bytes=PROJECTS * 40 * 8)
    everything = np.arange(PROJECTS, dtype=np.int32)
    kept = pruned.entries(everything, everything)
    assert pruned.values.shape == (PROJECTS, 40)
    assert np.sort(kept)[:, -40:] == pytest.approx(np.sort(full.values)[:, -40:], abs=1e-3)
    assert kept[kept > 0] == pytest.approx(full.values[kept > 0], abs=1e-3)
    assert np.array_equal(pruned.column(7), kept[:, 7])
    tops = (np.argsort(-scores[1:])[:, :10] for scores in (all_scores(scorer, dataset), direct(dataset, 0.8)))
    assert np.mean([np.isin(ours, best).mean() for ours, best in zip(*tops, strict=True)]) > 0.98


@pytest.mark.parametrize("damping", [0.5, 0.8, 0.99])
def test_pushed_entries_are_too_low_by_at_most_the_threshold(dataset, damping, monkeypatch):
    monkeypatch.setattr(push, "LEAST_BUFFER", 200)  # so that it fills
    system, columns = WalkSystem.of(dataset.backed, PROJECTS, damping), np.arange(PROJECTS, dtype=np.int32)
    fields = system.indptr, system.project_rows, system.degree, system.diagonal
    counts, found, values = push.push_columns(push.PushGraph.of(*fields, damping, 1e-3), columns)
    errors = scorer_of(dataset, damping)[1].values.copy()
    np.subtract.at(errors, (found, np.repeat(columns, counts)), values)
    assert errors.min() > -1e-5 and 1e-4 < errors.max() < 1e-3


def test_a_large_matrix_solves_the_most_backed_columns_and_states_its_error(dataset, monkeypatch):
    columns, (exact_scorer, exact) = np.arange(PROJECTS, dtype=np.int32), scorer_of(dataset)
    assert walk_error(exact, dataset, columns) is None
    monkeypatch.setattr(walk, "EXACT_ENTRIES", 1_000)
    monkeypatch.setattr(walk, "PUSHED", 50)
    monkeypatch.setattr("app.models.personalrank.error.BACKERS", BACKERS)
    (scorer, matrix), (_, other) = (
        scorer_of(dataset, max_bytes=PROJECTS * 30 * 8, most_solved=10, runner=Threads(count))
        for count in (1, 3)
    )
    assert np.array_equal(matrix.values, other.values) and np.array_equal(matrix.indices, other.indices)
    kept = matrix.entries(columns, columns)
    assert np.sort(kept)[:, -30:] == pytest.approx(np.sort(exact.values)[:, -30:], abs=walk.MOST_THRESHOLD)

    ours, best = all_scores(scorer, dataset), all_scores(exact_scorer, dataset)
    for scores in ours, best:
        scores[dataset.pledges.backer_row, dataset.pledges.project_row] = 0
    tops = [np.argsort(-scores[1:])[:, :20] for scores in (ours, best)]
    found = np.mean([np.isin(*pair).mean() for pair in zip(*tops, strict=True)])
    stated = walk_error(matrix, dataset, columns)
    assert 0.85 < found < 1 and stated["top_20_found"] == pytest.approx(found, abs=0.02)
    assert stated["largest_score_error"] == pytest.approx(np.abs(ours - best).max(), rel=0.1)


@pytest.mark.parametrize("max_bytes", [1 << 30, 20_000])
def test_many_equals_backer(dataset, max_bytes):
    scorer = scorer_of(dataset, max_bytes=max_bytes)[0]
    histories = [history_of(dataset, row) for row in range(40)]
    histories += [History(-1, *NOTHING, -1), History(-1, rows(PROJECTS), np.zeros(1), -1)]
    block, out = Histories.of(histories), np.full((len(histories), PROJECTS), np.nan, np.float32)
    known = scorer.many(block.indptr, block.project_rows, block.times, block.locations, out)
    assert known.tolist() == [True] * 40 + [False] * 2
    assert np.array_equal(out[:40], [scorer.backer(history) for history in histories[:40]])
    assert scorer.backer(histories[-1]) is None and scorer.backer(histories[-2]) is None
    with pytest.raises(ValueError, match="a row for each history"):
        scorer.many(block.indptr, block.project_rows, block.times, block.locations, out[1:])


@pytest.mark.parametrize("max_bytes", [1 << 30, PROJECTS * 8 * 100])
def test_groups_take_the_mean_or_the_least_with_no_walk_from_a_project_to_itself(dataset, max_bytes):
    (scorer, matrix), candidates = scorer_of(dataset, max_bytes=max_bytes), candidates_for(dataset)
    to_others = matrix.entries(candidates.project_rows, candidates.project_rows) * (1 - np.eye(PROJECTS))
    for first in range(0, 60, 6):
        members = [history_of(dataset, row) for row in range(first, first + 6)]
        each = 0.8 * np.array([to_others[member.project_rows].mean(axis=0) for member in members])
        lone = np.zeros(each.shape, bool)
        for at, member in enumerate(members):
            lone[at, own_indices(candidates, member)] = len(member.project_rows) == 1
            each[at] = capped(candidates, member, np.where(lone[at], np.inf, each[at]))
        assert scorer.group(GroupQuery(members, *NOTHING)) == pytest.approx(mean_of(each, lone), rel=1e-5)
        least = scorer.group(GroupQuery(members, *NOTHING, "least_misery"))
        assert least == pytest.approx(each.min(axis=0), rel=1e-5)
    assert np.array_equal(scorer.group(GroupQuery([], *members[0][1:3])), scorer.backer(members[0]))
    assert scorer.group(GroupQuery([], *NOTHING)) is None


def test_reasons_add_up_to_the_score(dataset):
    scorer, history = scorer_of(dataset)[0], History(-1, rows(0, 4, 9), np.zeros(3), -1)
    reached, island = scorer.backer_reasons(history, rows(2, PROJECTS - 2))
    assert {reason.project_row for reason in reached} == {0, 4, 9} and island == []
    assert sum(reason.weight for reason in reached) == pytest.approx(scorer.backer(history)[2], rel=1e-5)


@pytest.mark.parametrize("damping", [0.0, 1.0, np.nan])
def test_an_impossible_damping_is_named(dataset, damping):
    with pytest.raises(ValueError, match="damping"):
        scorer_of(dataset, damping)
