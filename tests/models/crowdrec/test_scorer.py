from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from app.data.dataset import Projects
from app.models import own_projects
from app.models.crowdrec.folding import fold_in, soft_counts
from app.models.crowdrec.scorer import LEAST_WEIGHT
from tests.models.crowdrec.platforms import NOW, candidates_for, fit, histories, newcomer, query, rows
from tests.models.slow_groups import capped, log_score, own_indices
from tests.models.slow_groups import without as without_pledge
from tests.models.test_priors import literal_parts


class Literal:
    """Eqs. 5.9 and 5.11 with dense tables, counted from the tokens alone."""

    def __init__(self, model, candidates):
        self.model, self.candidates, self.params = model, candidates, model.params
        tokens, self.count = model.tokens, len(model.topic_shares())
        self.owners = tokens.backer_rows()
        self.m = np.zeros((self.count, len(candidates.projects)))
        np.add.at(self.m, (tokens.topics, tokens.project_rows), 1 - tokens.personal)
        self.sizes = (
            np.bincount(tokens.topics, minlength=self.count) + len(set(self.owners)) * self.params.eta
        )
        extra, totals = len(model.candidate_rows), self.m.sum(axis=1, keepdims=True)
        scale = (self.m.sum() + extra) / (self.m[:, model.candidate_rows].sum() + extra)
        ratios = np.where(
            totals > 0, scale * self.m[:, candidates.project_rows] / np.maximum(totals, 1e-99), candidates.psi
        )
        self.ratios, self.per_follower = ratios, scale * (totals[:, 0] > 0) / np.maximum(totals[:, 0], 1e-99)

    def own_tokens(self, history):
        tokens = self.model.tokens
        stands = np.isin(tokens.project_rows, history.project_rows) | tokens.inherited
        mine = (self.owners == history.backer_row) & stands
        return tokens.project_rows[mine], tokens.topics[mine], tokens.personal[mine].astype(float)

    def phi1(self, history):
        projects, topics, _ = self.own_tokens(history)
        spread = [
            self.m[:, v] / self.m[:, v].sum()
            for v in set(history.project_rows) - set(projects)
            if self.m[:, v].any()
        ]
        return (np.bincount(topics, minlength=self.count) + sum(spread) + self.params.eta) / self.sizes

    def fitted(self, samples):
        return np.array([self.phi1(one) for one in samples], np.float32).reshape(-1, self.count)

    def topical_without_pledges(self, samples, members, index):
        """The topic term at one project, without the members' pledges to it or without those members."""
        row, alpha = self.candidates.project_rows[index], 1 / self.count
        theirs = [at for at in range(members) if row in samples[at].project_rows]
        ratios = self.ratios[:, index].copy()
        for at in theirs:
            projects, topics, personal = self.own_tokens(samples[at])
            followed = np.bincount(topics, (1 - personal) * (projects == row), self.count)
            ratios -= followed * self.per_follower
        others, prior = [at for at in range(len(samples)) if at not in theirs], np.full(self.count, alpha)
        if len(samples) > 16:
            others, prior = [], prior + fold_in(self.fitted(samples), alpha)[1][others].sum(axis=0)
        others = [samples[at] for at in others]
        rest = [without_pledge(samples[at], row) for at in theirs if len(samples[at].project_rows) > 1]
        counts = [
            prior + soft_counts(self.fitted(kept), prior.astype(np.float32)).sum(axis=0)
            for kept in (others, rest + others)
        ]
        return min(one @ ratios / one.sum() for one in counts)

    def chance(self, history, topical, without=None, in_group=False):
        params, candidates, (projects, _, personal) = self.params, self.candidates, self.own_tokens(history)
        parts = literal_parts(self.model.priors, candidates.projects, history.project_rows, history.location)
        parts = parts[:, candidates.project_rows] * params.user_priors
        total = parts[:, candidates.is_open].sum()
        kept = parts[[kind != without for kind in ("category", "creator", "place")]].sum(axis=0)
        picks = np.bincount(projects, personal, len(candidates.projects))[candidates.project_rows]
        for index in own_indices(candidates, history) if in_group else []:
            row = candidates.project_rows[index]
            rest = without_pledge(history, row).project_rows
            of_rest = literal_parts(self.model.priors, candidates.projects, rest, history.location)[
                :, row
            ].sum()
            kept[index], picks[index] = params.user_priors * of_rest * len(rest) / (len(rest) + 1), 0
        alone = (personal.sum() + params.rho_personal) / (
            len(personal) + params.rho_group + params.rho_personal
        )
        own, follow = alone / (1 + params.personal_status), (1 - alone) / (1 + params.group_status)
        per_pick = own / (personal.sum() + params.gamma_mass)
        liking = follow * topical + per_pick * (picks + (params.gamma_mass * kept / total if total else 0))
        liking *= without != "group_taste"
        even = 0 if total else per_pick * params.gamma_mass / candidates.is_open.sum()
        by_psi = (own * params.personal_status + follow * params.group_status) * candidates.psi
        return (capped(candidates, history, liking) if in_group else liking) + even + by_psi

    def scores(self, group, without=None, in_group=True):
        candidates, members = self.candidates, group.members
        samples = [*members, *map(newcomer, group.project_rows)]
        topical = fold_in(self.fitted(samples), 1 / self.count)[0] @ self.ratios
        for index in {at for one in members for at in own_indices(candidates, one) if in_group}:
            left_out = self.topical_without_pledges(samples, len(members), index)
            topical[index] = min(topical[index], left_out)
        logs = np.log([self.chance(one, topical, without, in_group) for one in members])
        lone = [
            np.isin(candidates.project_rows, one.project_rows) & (len(one.project_rows) == 1)
            for one in members
        ]
        return self.params.status_weight * np.log(candidates.psi) + log_score(logs, lone, group.aggregation)


@pytest.fixture(autouse=True)
def ranks_not_held(monkeypatch):
    """These are the equations alone. `test_own_projects.py` has the last step."""
    monkeypatch.setattr(own_projects, "MOST_MEMBERS", 0)


@pytest.fixture(scope="module")
def candidates(generated):
    return candidates_for(generated)


def some_members(dataset, count, seed=0):
    """Stored groups' members, who have inherited and repeated tokens, among others."""
    rng = np.random.default_rng(seed)
    drawn = [*rng.choice(dataset.members.backer_rows, count // 2), *rng.choice(dataset.backer_count, count)]
    return histories(dataset, list(dict.fromkeys(drawn))[:count])


@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
@pytest.mark.parametrize("size", [1, 2, 7, 40])
def test_scores_match_a_literal_equation(generated, fitted, candidates, size, aggregation):
    group = query(some_members(generated, size, seed=size), aggregation=aggregation)
    assert fitted.bind(candidates).group(group) == pytest.approx(
        Literal(fitted, candidates).scores(group), abs=1e-4
    )


@pytest.mark.parametrize("settings", [{}, {"user_priors": False}])
def test_scores_match_with_the_default_topics(generated, candidates, settings):
    model = fit(generated, **settings)
    scorer, literal = model.bind(candidates), Literal(model, candidates)
    assert len(model.topic_shares()) == 200
    for seed in range(12):
        group = query(some_members(generated, 1 + seed % 4, seed))
        assert scorer.group(group) == pytest.approx(literal.scores(group), abs=1e-4)


def test_a_topic_with_no_followers_stands_for_psi(generated, fitted, candidates):
    model = fitted.forget(np.unique(fitted.tokens.backer_rows()[fitted.tokens.topics == 0]))
    group = query([newcomer(3)])
    assert model.topic_shares()[0] == 0
    assert model.bind(candidates).group(group) == pytest.approx(
        Literal(model, candidates).scores(group), abs=1e-4
    )


def test_histories_and_projects_newer_than_the_fit(generated, fitted, candidates):
    old, count = generated.projects, len(generated.projects)
    launched = (
        [old.category[0], 99],
        [old.creator[0], 9_999],
        [-1, 999],
        [1.0, 1.0],
        [0.0, 0.0],
        [np.inf] * 2,
    )
    projects = Projects(
        *(
            np.append(had, new).astype(had.dtype)
            for had, new in zip(vars(old).values(), launched, strict=True)
        )
    )
    reopened = next(row for row in fitted.top_projects(9).ravel() if row not in candidates.project_rows)
    projects.closes[[reopened, candidates.project_rows[0]]] = np.inf, NOW - 1
    later = candidates_for(
        replace(generated, projects=projects), rows(*candidates.project_rows, count, reopened, count + 1)
    )
    keen = next(one for one in some_members(generated, 40) if len(one.project_rows) > 4)
    changed = keen._replace(project_rows=rows(*sorted({0, *keen.project_rows[2:], count + 1})))
    scorer, literal = fitted.bind(later), Literal(fitted, later)
    for members in ([changed], [newcomer(0, 7, count, location=999)], [changed, newcomer(count + 1)]):
        assert scorer.group(query(members)) == pytest.approx(literal.scores(query(members)), abs=1e-4)
    fan, stranger = scorer.backer(newcomer(0)), scorer.backer(newcomer(count + 1))
    assert fan[len(candidates)] > stranger[len(candidates)] + 1
    assert len(scorer.backer_reasons(changed, np.arange(len(later), dtype=np.int32))) == len(later)


def test_a_groups_own_choices_count(generated, fitted, candidates):
    scorer, members = fitted.bind(candidates), some_members(generated, 3)
    choices = sorted(fitted.top_projects(4)[5])
    group = query(members, choices)
    assert scorer.group(group) == pytest.approx(Literal(fitted, candidates).scores(group), abs=1e-4)
    assert scorer.fold(group).theta[5] > scorer.fold(query(members)).theta[5] + 0.2
    assert np.array_equal(scorer.group(query([], choices)), scorer.backer(newcomer(*choices)))


def test_member_order_and_repeats_change_nothing(generated, fitted, candidates):
    scorer, members = fitted.bind(candidates), [*some_members(generated, 9), newcomer(4), newcomer(2, 8)]
    expected = scorer.group(query(members))
    assert np.array_equal(scorer.group(query(members[::-1])), expected)
    assert np.array_equal(scorer.group(query([*members[4:], *members[:7]])), expected)


@pytest.mark.parametrize("size", [1, 8, 300, 5_000])
def test_aggregations_are_finite_and_ordered_at_any_size(generated, fitted, candidates, size):
    scorer, members = fitted.bind(candidates), histories(generated, range(size))
    least, product, average = (
        scorer.group(query(members, aggregation=name)) for name in ("least_misery", "product", "average")
    )
    assert np.isfinite([least, product, average]).all()
    assert (least <= product + 1e-4).all()
    assert (product <= average + 1e-4).all()
    assert len(set(product)) == len(candidates)


def test_thousands_of_like_members_score_as_the_literal_equation(fitted, candidates):
    literal, one = Literal(fitted, candidates), newcomer(5, 9)
    scorer, group = fitted.bind(candidates), query([one] * 5_000)
    expected = 0.7 * np.log(candidates.psi) + np.log(
        literal.chance(one, scorer.fold(group).theta @ literal.ratios)
    )
    free = ~np.isin(candidates.project_rows, one.project_rows)
    assert scorer.group(group)[free] == pytest.approx(expected[free], abs=5e-3)


def test_nothing_known_gives_no_scores_and_no_reasons(fitted, candidates):
    scorer = fitted.bind(candidates)
    assert scorer.backer(newcomer()) is None
    assert scorer.group(query([])) is None
    assert (
        scorer.backer_reasons(newcomer(), rows(0, 1))
        == scorer.group_reasons(query([]), rows(0, 1))
        == [[], []]
    )


def test_fewer_candidates_than_the_fits_are_refused(generated, fitted, candidates):
    with pytest.raises(ValueError, match="5 candidates"):
        fitted.bind(candidates_for(generated, candidates.project_rows[:5]))


def test_threads_can_share_a_scorer(generated, fitted, candidates):
    scorer, groups = (
        fitted.bind(candidates),
        [query(some_members(generated, 200, seed)) for seed in range(12)],
    )
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(scorer.group, groups)), [scorer.group(one) for one in groups])


def check_reasons(lists, literal, group, kinds, in_group):
    """Each weight is the fall in the literal score when that term is taken out, and none is missing."""
    scores, candidates = literal.scores(group, None, in_group), literal.candidates
    rises = {kind: scores - literal.scores(group, kind, in_group) for kind in kinds}
    rises["momentum"] = literal.params.status_weight * np.log(candidates.psi * candidates.is_open.sum())
    for index, reasons in enumerate(lists):
        weights = [reason.weight for reason in reasons]
        assert weights == sorted(weights, reverse=True)
        given = {reason.kind: reason.weight for reason in reasons}
        for kind, rise in rises.items():
            assert given.get(kind, 0) == pytest.approx(max(rise[index], 0), abs=1.1 * LEAST_WEIGHT)


@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
@pytest.mark.parametrize("size", [1, 6])
def test_group_reasons_are_true_and_name_nothing_that_a_member_backed(
    generated, fitted, candidates, size, aggregation
):
    group = query(some_members(generated, size), aggregation=aggregation)
    lists = fitted.bind(candidates).group_reasons(group, np.arange(len(candidates), dtype=np.int32))
    check_reasons(lists, Literal(fitted, candidates), group, ["group_taste"], in_group=True)
    told = {(reason.kind, reason.project_row) for reasons in lists for reason in reasons}
    assert told <= {("momentum", -1), ("group_taste", -1)}


def test_a_backers_reasons_are_true_and_name_the_pledge_that_adds_most(generated, fitted, candidates):
    scorer, literal, kinds = fitted.bind(candidates), Literal(fitted, candidates), set()
    for row in candidates.project_rows[:4]:
        history = newcomer(row, 100, 200, location=int(generated.projects.location[row]))
        lists = scorer.backer_reasons(history, np.arange(len(candidates), dtype=np.int32))
        check_reasons(lists, literal, query([history]), ("category", "creator", "place"), in_group=False)
        kinds |= {reason.kind for reasons in lists for reason in reasons}
        phi1, scores = literal.phi1(history), scorer.backer(history)
        theta, falls = (phi1 / phi1.sum() + 1 / literal.count) / 2, {}
        for v in history.project_rows:
            held = literal.m[:, v] / literal.m[:, v].sum() / literal.sizes / phi1.sum() / 2
            less = literal.chance(history, (theta - held) @ literal.ratios)
            falls[v] = scores - 0.7 * np.log(candidates.psi) - np.log(less)
        for index, reasons in enumerate(lists):
            for reason in (reason for reason in reasons if reason.kind == "backed"):
                assert reason.weight == pytest.approx(
                    falls[reason.project_row][index], abs=1.1 * LEAST_WEIGHT
                )
                assert reason.weight == pytest.approx(
                    max(fall[index] for fall in falls.values()), abs=1.1 * LEAST_WEIGHT
                )
    assert kinds == {"backed", "category", "creator", "place", "momentum"}
