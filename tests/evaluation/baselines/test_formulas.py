"""Each method against a slow version that follows its definition."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from app.data.dataset import Rewards
from app.data.splits import group_query_of, history_of
from app.evaluation.baselines import aggregation, ease, item_cf, simrank
from app.evaluation.baselines.methods import METHODS
from app.evaluation.baselines.served import with_printed_sigma
from app.evaluation.baselines.user_cf import UserKNN
from app.numerics.arrays import DAY, UNKNOWN
from tests.evaluation.platforms import START, context_of, noise, platform, rows


@pytest.fixture(scope="module")
def context():
    data = noise(1, backers=40, projects=18, pledges=110, groups=6)
    data.projects.closes[[2, 9]] = START
    return context_of(data)


def dense(edges, projects):
    matrix = np.zeros((len(edges), projects))
    matrix[edges.owner_rows(), edges.project_rows] = 1
    return matrix


def graph(context):
    return dense(context.past.backed, len(context.past.projects))


def cosine(one, other):
    return one @ other / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-30)


def nearest(weights, count):
    return np.where(weights >= sorted(weights)[-count] - 1e-9, weights, 0) if count else weights


def walk(matrix, start, damping=0.8):
    """The paper's iteration over all nodes; the values of the projects."""
    owners, projects = matrix.shape
    links = np.block([[np.zeros((owners, owners)), matrix], [matrix.T, np.zeros((projects, projects))]])
    values = restart = np.eye(len(links))[start]
    for _ in range(200):
        values = (1 - damping) * restart + damping * links @ (values / np.maximum(links.sum(axis=0), 1))
    return values[owners:]


def check_backers(scorer, context, expected):
    """On the projects that each backer could be shown."""
    candidates = context.candidates.project_rows
    for row, history in enumerate(graph(context)):
        if history.any():
            new, scores = history[candidates] == 0, scorer.backer(history_of(context.past, row))
            np.testing.assert_allclose(scores[new], expected(row, history)[candidates][new], 1e-3, 1e-6)


def check_similarity(name, context, similarity, **setting):
    scorer, matrix = METHODS[name].fit(context, **setting), graph(context)
    check_backers(scorer, context, lambda row, history: history @ similarity / history.sum())
    for index, project in enumerate(context.candidates.project_rows):
        expected = matrix @ similarity[:, project] * (1 - matrix[:, project])
        np.testing.assert_allclose(scorer.audience(index), expected, 1e-3, 1e-6)


def pruned(similarity, context, neighbours):
    kept = (
        similarity
        * (1 - np.eye(len(similarity)))
        * np.isin(range(len(similarity)), context.candidates.project_rows)
    )
    return np.array([nearest(row, neighbours) for row in kept])


@pytest.mark.parametrize("neighbours", [0, 3])
def test_cosine_cf(context, neighbours, monkeypatch):
    monkeypatch.setattr(item_cf, "BLOCK_CELLS", 70)
    columns = graph(context).T
    similarity = np.array([[cosine(one, other) for other in columns] for one in columns])
    check_similarity("cosine-cf", context, pruned(similarity, context, neighbours), neighbours=neighbours)


def test_graph_cf_keeps_the_projects_that_the_walk_visits_most(context):
    matrix = graph(context)
    similarity = np.array([0.8 * walk(matrix, len(matrix) + project) for project in range(matrix.shape[1])])
    check_similarity("graph-cf", context, pruned(similarity, context, 3), neighbours=3)


@pytest.mark.parametrize("name", ["graph-cf", "personalrank"])
def test_graph_cf_with_no_pruning_is_personalrank(context, name):
    check_backers(METHODS[name].fit(context), context, lambda row, history: walk(graph(context), row))


def test_the_audience_is_in_the_order_of_the_walk_from_the_project(context):
    matrix, project = graph(context), context.candidates.project_rows[3]
    visits = walk(matrix.T, project) * (1 - matrix[:, project])
    scores = METHODS["personalrank"].fit(context).audience(3)
    np.testing.assert_allclose(scores / scores.sum(), visits / visits.sum(), 1e-3, 1e-6)


def test_the_papers_example_is_out_of_reach_for_cosine_cf():
    e, f, g, h = range(4)
    edges = [(0, h), (1, h), (1, e), (2, h), (2, g), (3, f), (3, g)]
    data = platform([(backer, UNKNOWN, project, START) for backer, project in edges], 4, 4)
    by_walk, by_cosine = (
        METHODS[name].fit(context_of(data)).backer(history_of(data, 0)) for name in ("graph-cf", "cosine-cf")
    )
    assert by_walk[g] > by_walk[e] > by_walk[f] > 0
    assert by_cosine[f] == 0


def test_simrank(context):
    matrix = graph(context)

    def step(links, inner):
        sets = [np.flatnonzero(row) for row in links]
        means = [[inner[np.ix_(a, b)].mean() if len(a) and len(b) else 0 for b in sets] for a in sets]
        return np.where(np.eye(len(sets)), 1, simrank.DECAY * np.array(means))

    similarity = np.eye(matrix.shape[1])
    for _ in range(simrank.ITERATIONS):
        similarity = step(matrix.T, step(matrix, similarity))
    check_similarity("simrank", context, pruned(similarity, context, 0), neighbours=0)


@pytest.mark.parametrize("most", [18, 7])
def test_ease_is_a_ridge_regression_of_each_project_on_the_others(context, most, monkeypatch):
    monkeypatch.setattr(ease, "MAX_PROJECTS", most)
    matrix, weights = graph(context), np.zeros((18, 18))
    backers = matrix.sum(axis=0) * np.where(context.candidates.index_of >= 0, 1, ease.CLOSED_WEIGHT)
    kept = sorted(range(18), key=lambda project: -backers[project])[:most]
    for project in kept:
        others = [one for one in kept if one != project]
        inputs = matrix[:, others]
        system = inputs.T @ inputs + 3 * np.eye(most - 1)
        weights[others, project] = np.linalg.solve(system, inputs.T @ matrix[:, project])
    scorer = ease.Ease(context_of(context.past), 3)
    for row, history in enumerate(matrix):
        scores = scorer.backer(history_of(context.past, row))
        if history[kept].any():
            np.testing.assert_allclose(
                scores, (history @ weights)[context.candidates.project_rows], 1e-3, 1e-6
            )
        else:
            assert scores is None


def test_recent_walk(context):
    matrix, backed = graph(context), context.past.backed

    def expected(row, history):
        scores = np.zeros(len(history))
        for project in np.flatnonzero(history):
            for backer in np.flatnonzero(matrix[:, project]):
                for other, time in zip(*backed.row(backer), strict=True):
                    chance = 1 / matrix[:, project].sum() / matrix[backer].sum()
                    scores[other] += chance * 0.5 ** ((context.candidates.now - time) / DAY)
        return scores

    check_backers(METHODS["recent-walk"].fit(context, half_life_hours=24), context, expected)


def test_content(context):
    projects = context.past.projects
    columns = projects.category, projects.creator, projects.location, np.log2(projects.goal).astype(int)
    features = np.hstack([codes[:, None] == np.arange(10) for codes in columns]).astype(float)
    check_similarity("content", context, np.array([[cosine(a, b) for b in features] for a in features]))


@pytest.mark.parametrize("k", [4, 40])
def test_user_cf(context, k):
    matrix = graph(context)

    def expected(row, history):
        weights = nearest(np.array([cosine(history, one) * (one > history).any() for one in matrix]), k)
        return weights @ matrix / weights.sum()

    check_backers(UserKNN(context, k), context, expected)


def test_group_cf_aggregates_its_members(context):
    query = group_query_of(context.past, 0)
    scores = np.array([UserKNN(context).backer(member) for member in query.members])
    assert len(scores) == 3
    disagreement = np.mean([abs(one - other) for one, other in combinations(scores, 2)], axis=0)
    expected = {
        "cf-average": scores.mean(axis=0),
        "cf-least-misery": scores.min(axis=0),
        "cf-disagreement": 0.8 * scores.mean(axis=0) - 0.2 * disagreement,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(METHODS[name].fit(context).group(query), values, atol=1e-6)


def test_one_member_does_not_disagree():
    np.testing.assert_allclose(
        aggregation.relevance_disagreement(np.array([[0.5, 1]], np.float32)), [0.4, 0.8]
    )


def test_place_walk(context):
    data, places = context.past, np.arange(8)
    homes, sites = data.backer_location[:, None] == places, places[:, None] == data.projects.location
    matrix = np.block([[graph(context), homes], [sites, np.eye(8)]])
    check_backers(METHODS["place-walk"].fit(context), context, lambda row, history: walk(matrix, row))


def test_choice_walk(context):
    expected = walk(dense(context.past.chosen, len(context.past.projects)), 2)[
        context.candidates.project_rows
    ]
    scores = METHODS["choice-walk"].fit(context).group(group_query_of(context.past, 2))
    np.testing.assert_allclose(scores, expected, 1e-3, 1e-6)


def test_popularity_orders_only_what_the_choice_walk_cannot_reach():
    choices = [(0, 0), (1, 0), (1, 1), (2, 2), (2, 3), (3, 3), (4, 3)]
    data = platform([(UNKNOWN, group, project, START) for group, project in choices], 1, 5, [()] * 5)
    scores = METHODS["choice-walk-filled"].fit(context_of(data)).group(group_query_of(data, 0))
    assert scores[1] > scores[3] > scores[2] > scores[4] == 0


def test_als_scores_a_history_as_the_package_does():
    pytest.importorskip("implicit")
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    context = context_of(noise(2, backers=400, projects=20, pledges=3_000, groups=0))
    matrix = csr_matrix(graph(context), dtype=np.float32)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, 50.0, 5.0, iterations=10, num_threads=1, random_state=0)
        model.fit(matrix, show_progress=False)
    projects, expected = model.recommend(7, matrix[7], N=5, recalculate_user=True)
    scores = METHODS["als"].fit(context).backer(history_of(context.past, 7))
    np.testing.assert_allclose(scores[projects], expected, 1e-3)


def test_printed_sigma_is_the_sold_out_share_times_the_funded_share():
    data = platform([(backer, UNKNOWN, project, START) for backer in range(3) for project in range(3)], 3, 3)
    data.projects.goal[:] = 2, 2, np.nan
    data.pledges.reward_row[[0, 2]] = 0, 3
    data = replace(data, rewards=Rewards(rows([0, 0, 1, 2]), np.ones(4)))
    np.testing.assert_allclose(with_printed_sigma(context_of(data)).sigma, [0.5 * 1.5, 0, 0], atol=1e-8)
