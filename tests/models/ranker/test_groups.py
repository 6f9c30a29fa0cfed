"""The default's group scores against slow, obvious versions, and their training examples."""

from dataclasses import replace

import numpy as np
import pytest

from app.data.history import GroupQuery, History
from app.data.splits import group_query_of, history_of
from app.evaluation.splits import without_times
from app.models.crowdrec.model import quick_fit
from app.models.personalrank.walk import fit_walk
from app.models.ranker import ease
from app.models.ranker.campaign_features import CAMPAIGN_FEATURES
from app.models.ranker.cooccurrence import joint_edges, member_edges
from app.models.ranker.ease import fit_ease
from app.models.ranker.feature import GROUP_AUDIENCES, in_order
from app.models.ranker.fitted import Features, fit_features, history_features
from app.models.ranker.group_examples import add_cases
from app.models.ranker.group_scorer import GroupMatrices, audience_of
from app.models.ranker.group_splits import at_random, by_time
from app.models.ranker.groups import MEMBER_FEATURES, MOST_LEFT_OUT
from app.models.ranker.model import Ranker, fit_ranker, learn_groups
from app.models.ranker.weights import FEATURES
from app.models.registry import ModelParams, fit_models
from tests.models.crowdrec.platforms import NOW, candidates_for, dataset_of, rows
from tests.models.slow_groups import capped, log_score, own_indices, without

NOTHING = rows(), np.zeros(0)
AGGREGATIONS = ["product", "average", "least_misery"]
EVERY_FEATURE = {
    audience: {feature.name: 0.2 + 0.03 * at for at, feature in enumerate(FEATURES[audience])}
    for audience in GROUP_AUDIENCES
}


def test_ease_is_a_ridge_regression_of_each_project_on_the_others(monkeypatch):
    backed = np.random.default_rng(0).random((60, 12)) < np.linspace(0.1, 0.5, 12)
    edges, columns = dataset_of(np.argwhere(backed), 13, 60).backed, rows(1, 4, 11, 12)
    backed = backed[backed.sum(axis=1) > 1]
    x = backed / backed.sum(axis=1, keepdims=True) ** (ease.SPREAD / 2)
    mass, expected = (x**2).sum(axis=0), np.zeros((13, 4))
    for at, column in enumerate(columns[:-1]):
        others = np.flatnonzero(np.arange(12) != column)
        ridge = np.diag(ease.RIDGE * np.sqrt(mass[others] * mass.mean()))
        fitted = np.linalg.solve(x[:, others].T @ x[:, others] + ridge, x[:, others].T @ x[:, column])
        expected[others, at] = fitted.clip(0) / (mass[column] / mass.mean()) ** ease.DISCOUNT
    assert expected.any() and fit_ease(edges, 13, columns).values == pytest.approx(expected, abs=1e-6)
    monkeypatch.setattr(ease, "MOST_PROJECTS", 11)
    assert not fit_ease(edges, 13, columns).values.size


def test_the_joint_graph_has_groups_choices_their_linking_members_and_their_members_pledges():
    pledges = [(-1, 0, 0), (-1, 1, 1), (-1, 2, 1), (-1, 3, 2), (0, 4), (0, 5), (101, 4)]
    dataset = dataset_of(pledges, 6, 102, [(0, 1), (1, 2), tuple(range(101))])
    links, edges = member_edges(dataset), joint_edges(dataset)
    assert links.project_rows.tolist() == [0, 1, 2] and len(set(links.owner_rows())) == 1
    owned = [edges.row(owner)[0].tolist() for owner in range(len(edges))]
    assert [theirs for theirs in owned if theirs] == [[0], [1, 2], [3], [0, 1, 2], [4, 5]]


def slow_history(models, features, history):
    """What a history adds as a member's, or None."""
    values, known = history_features(features.over_backers(models.walk), history)
    sums = models.ranker.groups.ease.values[history.project_rows].sum(axis=0)
    sums[own_indices(features.candidates, history)] = 0
    of_ease = ease.GAIN * np.log1p(sums / np.sqrt(np.mean(sums**2))) if sums.any() else sums
    weights = in_order(MEMBER_FEATURES, EVERY_FEATURE["unseen_groups"])
    return weights @ np.vstack((values, of_ease)) if known or sums.any() else None


def slow_member(models, features, history):
    """Each own project is scored by the rest of the history. Also gives where that says nothing."""
    candidates = features.candidates
    logs, lone = slow_history(models, features, history), np.zeros(len(candidates), bool)
    for index in own_indices(candidates, history):
        rest = without(history, candidates.project_rows[index])
        scores = slow_history(models, features, rest) if len(rest.times) else None
        lone[index], logs[index] = (True, 0) if scores is None else (False, scores[index])
    return capped(candidates, history, logs), lone


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_group_scores_match_the_formula(dataset, candidates, models, aggregation):
    features, topics = Features(models.ranker.fitted, candidates), models.topics.bind_lifts(candidates)
    scorer = replace(models.ranker, weights=EVERY_FEATURE).bind(models.walk, candidates, topics)
    weights, histories = EVERY_FEATURE["unseen_groups"], (history_of(dataset, row) for row in range(70))
    members = [one for one in histories if len(own_indices(candidates, one)) <= MOST_LEFT_OUT]
    logs, lone = map(np.array, zip(*(slow_member(models, features, one) for one in members), strict=True))
    shared = in_order(list(CAMPAIGN_FEATURES), weights) @ features.of_campaigns
    for some in (slice(None), *(slice(first, first + 5) for first in range(0, 60, 5))):
        query = GroupQuery(members[some], *NOTHING, aggregation)
        of_group = weights["chosen"] * features.chosen + weights["topics"] * topics.log_lift(query)
        expected = shared + of_group + log_score(logs[some], lone[some], aggregation)
        assert scorer.group(query) == pytest.approx(expected, abs=1e-3)
    assert scorer.group(GroupQuery([History(-1, *NOTHING, -1)], *NOTHING)) is None


@pytest.fixture(scope="module", params=["by time", "at random"])
def held_out(request, dataset):
    """A platform, the last split of its groups' choices, and the cases."""
    whole, splits = (dataset, by_time) if request.param == "by time" else (without_times(dataset), at_random)
    *_, (split, cases) = splits(whole, candidates_for(whole), 2, 100, np.random.default_rng(0))
    assert {audience_of(case.query) for case in cases} == set(GROUP_AUDIENCES)
    return whole, split, cases


def test_a_case_knows_nothing_of_what_it_should_find(held_out):
    whole, split, cases = held_out
    past, forgotten = split.past, 0
    for row, query, candidates, eligible, relevant in cases:
        wanted, pledges = candidates.project_rows[relevant], past.pledges
        assert eligible[relevant].all() and np.isin(wanted, whole.chosen.row(row)[0]).all()
        voters = (pledges.group_row == row) | np.isin(pledges.backer_row, whole.members.row(row))
        assert not np.isin(pledges.project_row[voters], wanted).any()
        for member in query.members:
            assert not np.isin(wanted, member.project_rows).any()
            assert not (member.times > candidates.now).any()
        if audience_of(query) == "unseen_groups":
            assert row not in pledges.group_row and not len(past.members.row(row))
            forgotten += len(whole.chosen.row(row)[0]) > len(wanted)
    assert forgotten


def test_a_members_own_record_of_a_held_out_choice_goes_with_it():
    choices = [(-1, 0, 0), (-1, 1, 1), (-1, 2, 2)]
    alone = [(backer, project) for backer in range(6) for project in (backer // 2, 3)]
    dataset = without_times(dataset_of(choices + alone, 5, 6, [(0, 1), (2, 3), (4, 5)]))
    ((split, (case,)),) = at_random(dataset, candidates_for(dataset), 1, 10, np.random.default_rng(0))
    assert case.relevant.tolist() == [case.row] and case.row not in split.past.pledges.project_row
    assert [member.project_rows.tolist() for member in case.query.members] == [[3], [3]]


class Recorded(list):
    def add(self, owner, features, *_):
        self.append(features)


def test_examples_score_as_serving_does(held_out, models):
    (_, split, cases), recorded, params = held_out, Recorded(), models.topics.params
    add_cases(dict.fromkeys(GROUP_AUDIENCES, recorded), split, cases, 0.8, params, np.random.default_rng(0))
    past, columns, count = split.past, split.candidates.project_rows, len(split.past.projects)
    walk, topics = fit_walk(past.backed, count, columns, 0.8), quick_fit(past, split.candidates, params)
    matrices = GroupMatrices.of(past, columns, lambda edges: fit_walk(edges, count, columns, 0.8))
    ranker = Ranker(fit_features(past, split.candidates), EVERY_FEATURE, 0.0, matrices)
    for (_, query, candidates, eligible, _), features in zip(cases, recorded, strict=True):
        served = ranker.bind(walk, candidates, topics.bind_lifts(candidates)).group(query)
        scores = in_order(FEATURES[audience_of(query)], EVERY_FEATURE[audience_of(query)]) @ features
        assert np.abs(scores - served)[eligible].mean() < 0.03  # the examples' walks are roughly solved


def test_both_kinds_of_group_learn_from_real_choices(models):
    for audience in GROUP_AUDIENCES:
        figures = models.validation[audience]
        assert figures["ndcg"][figures["chosen"]] > 1.5 * figures["ndcg"]["trending"]
        assert models.ranker.weights[audience]["topics"] > 0


@pytest.mark.parametrize("choosers", [0, 5])
def test_with_too_few_choices_an_unseen_group_has_the_backers_weights(dataset, models, choosers):
    dataset = dataset.where(dataset.pledges.group_row < choosers)
    candidates, history = candidates_for(dataset), history_of(dataset, 5)
    ranker = fit_ranker(dataset, candidates, 0.8, 0)[0]
    ranker, validation = learn_groups(ranker, dataset, candidates, 0.8, models.topics.params, 0)
    scorer = ranker.bind(models.walk, candidates, models.topics.bind_lifts(candidates))
    others = ~np.isin(candidates.project_rows, history.project_rows)
    assert validation == {"groups": {}, "unseen_groups": {}}
    assert scorer.group(GroupQuery([history], *NOTHING))[others] == pytest.approx(
        scorer.backer(history)[others], abs=1e-4
    )


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_a_members_new_pledge_does_not_raise_its_project(dataset, candidates, scorer, aggregation):
    queries = [group_query_of(dataset, row)._replace(aggregation=aggregation) for row in range(40)]
    for query in (*queries, *(GroupQuery(query.members, *NOTHING, aggregation) for query in queries)):
        before, (first, *others) = scorer.group(query), query.members
        taken = np.concatenate([query.project_rows, *(member.project_rows for member in query.members)])
        best = np.where(np.isin(candidates.project_rows, taken), -np.inf, before).argmax()
        at = np.searchsorted(first.project_rows, candidates.project_rows[best])
        project_rows = np.insert(first.project_rows, at, candidates.project_rows[best])
        first = first._replace(project_rows=project_rows, times=np.insert(first.times, at, NOW))
        assert scorer.group(query._replace(members=[first, *others]))[best] <= before[best] + 1e-3


def test_a_members_pledge_in_the_fit_does_not_raise_its_project_through_the_groups_choices(
    dataset, candidates, models, scorer
):
    cases = []
    for row in range(0, 300, 6):
        query = group_query_of(dataset, row)
        linked = [one for one in query.members if np.isin(one.project_rows, query.project_rows).any()]
        taken = np.concatenate([query.project_rows, *(member.project_rows for member in query.members)])
        if linked:
            scores = np.where(np.isin(candidates.project_rows, taken), -np.inf, scorer.group(query))
            cases.append((row, linked[0].backer_row, np.argsort(-scores)[15]))
    new = dataset_of([(backer, candidates.project_rows[index]) for _, backer, index in cases], 1, 1).pledges
    both = {name: np.append(column, getattr(new, name)) for name, column in vars(dataset.pledges).items()}
    later = replace(dataset, pledges=replace(new, **both))
    refitted = fit_models(later, candidates, ModelParams(topics=models.topics.params)).bind(candidates)

    def ranks(scorer, dataset):
        lists = ((scorer.group(group_query_of(dataset, row)), index) for row, _, index in cases)
        return np.array([(scores > scores[index]).sum() for scores, index in lists])

    before, after = ranks(scorer, dataset), ranks(refitted["default"], later)
    # A refit moves a few projects by seven places or so, even when the pledges are strangers'.
    assert len(cases) > 20 and after.mean() >= before.mean() and (after < 10).mean() < 0.1


def test_a_groups_reasons_say_how_many_it_fits_and_name_nothing_that_a_member_backed(
    dataset, candidates, scorer
):
    indices, kinds, fits = np.arange(len(candidates), dtype=np.int32), set(), 0
    queries = [group_query_of(dataset, row) for row in range(12)]
    for query in (*queries, *(GroupQuery(query.members, *NOTHING, "average") for query in queries)):
        for reason in (reason for found in scorer.group_reasons(query, indices) for reason in found):
            kinds.add(reason.kind)
            assert reason.project_row == -1 and (reason.kind != "category" or len(query.project_rows))
            if reason.members_fit is not None:
                assert len(query.members) > 4 and 3 <= reason.members_fit <= len(query.members)
                fits += 1
    assert fits and kinds == {"momentum", "new", "category", "group_taste"}
