"""What every method must do, whatever is inside it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app.data.history import GroupQuery, History
from app.data.interactions import CHECKOUT, IMPRESSION, VIEW, Browsing, events_of
from app.data.splits import group_query_of, history_of
from app.data.text.encoder import Texts
from app.data.text.tokenizer import ProjectText
from app.evaluation.baselines.methods import METHODS
from app.numerics.arrays import DAY, UNKNOWN
from tests.evaluation.platforms import START, context_of, platform, rows

BACKERS, PROJECTS, CLOSED, UNBACKED = 400, 24, 5, 23
NON_PERSONALISED = {"trending", "tuned-trending", "popularity", "random", "latest-viewed"}  # with no views
NO_CHOICES = rows([]), np.empty(0)


def two_clusters():
    """Even backers and groups back even projects, and odd ones odd. One is closed and one has no backer."""
    random = np.random.default_rng(0)

    def pledges(owner, count):
        picks = random.choice(np.arange(owner % 2, UNBACKED, 2), count, replace=False)
        return [(project, START + random.random() * 5 * DAY) for project in picks]

    own = [(backer, UNKNOWN, *pledge) for backer in range(BACKERS - 1) for pledge in pledges(backer, 5)]
    shared = [(UNKNOWN, group, *pledge) for group in range(40) for pledge in pledges(group, 3)]
    data = platform(own + shared, BACKERS, PROJECTS, [(one, one + 40, one + 80) for one in range(40)])
    data.projects.category[:] = data.projects.location[:] = np.arange(PROJECTS) % 2
    data.projects.closes[CLOSED] = START + 4 * DAY
    data.projects.goal[:] = 100 + np.arange(PROJECTS)
    titles = (f"{('even', 'odd')[row % 2]} project {row + 10}" for row in range(PROJECTS))
    return replace(data, texts=Texts.of(list(map(ProjectText, titles))))


@cache
def shared_context(copy=0):
    return context_of(two_clusters())


@pytest.fixture(params=METHODS)
def name(request):
    if request.param == "als":
        pytest.importorskip("implicit")
    return request.param


def fitted(name, copy=0):
    return shared_context(copy).cached(METHODS[name].fit)


def all_scores(name, copy=0, row=0):
    scorer, data = fitted(name, copy), shared_context().past
    found = [scorer.backer(history_of(data, row)), scorer.group(group_query_of(data, row))]
    return [*found, scorer.audience(row)] if "audience" in METHODS[name].tasks else found


def test_scores_cover_the_items_in_single_precision(name):
    for scores, size in zip(all_scores(name), (PROJECTS - 1, PROJECTS - 1, BACKERS), strict=False):
        assert (scores.shape, scores.dtype) == ((size,), np.float32)
        assert np.isfinite(scores).all()
        assert (scores > fitted(name).floor).any()


def test_a_second_fit_gives_the_same_scores(name):
    for first, second in zip(all_scores(name), all_scores(name, copy=1), strict=True):
        np.testing.assert_array_equal(first, second)


def test_a_caller_may_overwrite_its_scores(name):
    before = [scores.copy() for scores in all_scores(name)]
    for scores in all_scores(name):
        scores[:] = -1
    for first, second in zip(before, all_scores(name), strict=True):
        np.testing.assert_array_equal(first, second)


def test_no_history_gives_no_scores_or_finite_ones(name):
    scorer = fitted(name)
    only_unbacked = History(UNKNOWN, rows([UNBACKED]), np.full(1, np.nan), UNKNOWN)
    for scores in (
        scorer.backer(history_of(shared_context().past, BACKERS - 1)),
        scorer.backer(only_unbacked),
        scorer.group(GroupQuery([], *NO_CHOICES)),
    ):
        assert scores is None or np.isfinite(scores).all()


def test_a_group_with_no_known_member_is_scored_by_its_choices(name):
    assert fitted(name).group(group_query_of(shared_context().past, 0)._replace(members=[])) is not None


@pytest.mark.parametrize("cluster", [0, 1])
def test_personalised_methods_find_the_backers_cluster(name, cluster):
    if name in NON_PERSONALISED:
        return
    context = shared_context()
    data, candidates = context.past, context.candidates.project_rows
    for_backer, for_group, *audience = all_scores(name, row=cluster)
    for scores, seen in ((for_backer, data.backed.row(cluster)[0]), (for_group, data.chosen.row(cluster)[0])):
        new = ~np.isin(candidates, [*seen, UNBACKED])
        ours = candidates % 2 == cluster
        assert np.median(scores[new & ours]) > np.median(scores[new & ~ours])
    for scores in audience:
        assert scores[cluster::2].mean() > scores[1 - cluster :: 2].mean()


def test_a_platform_with_one_pledge_can_be_fitted(name):
    data = platform([(0, UNKNOWN, 0, START)], backers=2, projects=2)
    scores = METHODS[name].fit(context_of(data)).backer(history_of(data, 0))
    assert scores is None or (scores.shape == (2,) and np.isfinite(scores).all())


def test_each_ablation_changes_crowdrec():
    query = group_query_of(shared_context().past, 0)
    for name in (name for name in METHODS if name.startswith("crowdrec-")):
        assert not np.allclose(fitted(name).group(query), fitted("crowdrec").group(query), atol=1e-4), name


def test_without_status_momentum_changes_nothing():
    context, query = shared_context(), group_query_of(shared_context().past, 0)
    turned = context.at(replace(context.candidates, momentum=context.candidates.momentum[:, ::-1].copy()))
    scores = METHODS["crowdrec-no-status"].fit(turned).group(query)
    np.testing.assert_array_equal(scores, fitted("crowdrec-no-status").group(query))


def test_latest_viewed_puts_a_recent_checkout_first_and_ignores_impressions():
    context = shared_context()
    times = (START + np.array([0, 2, 3, 4]) * 3_600) * 1e6
    browsing = Browsing(events_of(times, [1, 2, 3, 4], [CHECKOUT, VIEW, VIEW, IMPRESSION]), START + DAY)
    history = History(UNKNOWN, *NO_CHOICES, UNKNOWN, browsing)
    for hours, expected in (24, [1, 3, 2]), (0, [3, 2, 1]):
        scores = METHODS["latest-viewed"].fit(context, hours).backer(history)
        assert context.candidates.project_rows[np.argsort(-scores)[: (scores > 1).sum()]].tolist() == expected
