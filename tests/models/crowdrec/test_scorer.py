from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from app.models import own_projects
from app.models.crowdrec.folding import soft_counts
from app.models.scorer import LEAST_REASON
from app.numerics.arrays import DAY
from tests.models.crowdrec.platforms import NOW, candidates_for, fit, histories, newcomer, query, rows
from tests.models.slow_groups import capped, log_score, own_indices
from tests.models.slow_groups import without as without_pledge
from tests.models.test_priors import literal_parts


class Literal:
    """Eqs. 5.9-5.11 with dense tables, one member and one project at a time."""

    def __init__(self, model, candidates):
        self.model, self.candidates, self.params, fit = model, candidates, model.params, model.estimates
        self.owners, self.fitted_projects = model.tokens.backer_rows(), len(fit.popularity)
        self.m = np.zeros((len(candidates.projects), len(fit.room)))
        self.m[: self.fitted_projects] = fit.project_topics
        self.sizes = fit.topic_tokens + len(set(self.owners)) * self.params.eta
        self.lifts = np.transpose([self.lift(row, self.m[row]) for row in candidates.project_rows])
        self.psi = 0.25 * candidates.psi + 0.75 * candidates.with_half_life(DAY).psi

    def lift(self, row, followers):
        if row >= self.fitted_projects:
            return np.ones(len(self.sizes))
        popularity, even = self.model.estimates.popularity[row], 0.1 / self.fitted_projects
        return (0.9 * (followers + popularity) / (self.m.sum(axis=0) + 1) + even) / (0.9 * popularity + even)

    def spread(self, row):
        return self.m[row] / max(self.m[row].sum(), 1e-99)

    def counts(self, history):
        tokens = self.model.tokens
        inherited = tokens.project_rows[(self.owners == history.backer_row) & tokens.inherited]
        return sum(map(self.spread, [*history.project_rows, *inherited])) + self.params.eta

    def shares(self, members, choices, kept=0.0):
        counts = [*map(self.counts, members), *(self.counts(newcomer(row)) for row in choices)]
        weights = [len(one.project_rows) ** self.params.member_exponent for one in members]
        weights += [self.params.choice_weight] * len(choices)
        prior = kept + np.full(len(self.sizes), self.params.folding_alpha)
        counts = np.float32(counts).reshape(-1, len(prior))
        return soft_counts(counts, np.float32(weights), np.float32(1 / self.sizes), np.float32(prior))[0]

    def topical_without_pledges(self, members, choices, index):
        """The topic term at one project, without the members' pledges to it or without those members."""
        row, tokens = self.candidates.project_rows[index], self.model.tokens
        theirs = [at for at, one in enumerate(members) if row in one.project_rows]
        followers = self.m[row].copy()
        for at in theirs:
            posterior = self.counts(members[at]) * self.m[row]
            count = ((self.owners == members[at].backer_row) & (tokens.project_rows == row)).sum()
            followers -= count * posterior / max(posterior.sum(), 1e-99)
        others, kept = [one for at, one in enumerate(members) if at not in theirs], 0.0
        if len(members) + len(choices) > 16:
            others, choices, kept = (
                [],
                [],
                np.delete(self.shares(members, choices), theirs, axis=0).sum(axis=0),
            )
        rest = [without_pledge(members[at], row) for at in theirs if len(members[at].project_rows) > 1]
        thetas = [kept + self.shares(some, choices, kept).sum(axis=0) for some in (others, rest + others)]
        lifts = self.lift(row, np.maximum(followers, 0))
        return min(theta @ lifts / theta.sum() if theta.any() else 1 for theta in thetas)

    def ratio(self, history, topical, without=None, private=False):
        """P(v | b) / psi[v]."""
        params, candidates = self.params, self.candidates
        parts = literal_parts(self.model.priors, candidates.projects, history.project_rows, history.location)
        parts = parts[:, candidates.project_rows] * params.user_priors
        mass = parts.sum(axis=0) @ self.psi
        kept = parts[[kind != without for kind in ("category", "creator", "place")]].sum(axis=0)
        for index in own_indices(candidates, history) if private else []:
            row = candidates.project_rows[index]
            rest = without_pledge(history, row).project_rows
            of_rest = literal_parts(self.model.priors, candidates.projects, rest, history.location)[:, row]
            kept[index] = params.user_priors * of_rest.sum() * len(rest) / (len(rest) + 1)
        personal = self.model.tokens.personal[self.owners == history.backer_row]
        alone = (personal.sum() + params.rho_personal) / (
            len(personal) + params.rho_group + params.rho_personal
        )
        own, follow = alone / (1 + params.personal_status), (1 - alone) / (1 + params.scoring_status)
        liking = (follow * topical + (own * kept / mass if mass > 1e-7 else 0)) * (without != "group_taste")
        rest = own * (params.personal_status + (mass <= 1e-7)) + follow * params.scoring_status
        return (capped(candidates, history, liking) if private else liking) + rest

    def topical(self, group, private=True):
        theta = self.shares(group.members, group.project_rows).sum(axis=0)
        topical = theta @ self.lifts / theta.sum()
        for index in {at for one in group.members for at in own_indices(self.candidates, one) if private}:
            left_out = self.topical_without_pledges(group.members, group.project_rows, index)
            topical[index] = min(topical[index], left_out)
        return topical

    def status(self):
        return (1 + self.params.status_weight) * np.log(self.psi)

    def scores(self, group, without=None, private=True):
        rows, topical = self.candidates.project_rows, self.topical(group, private)
        logs = np.log([self.ratio(one, topical, without, private) for one in group.members])
        lone = [np.isin(rows, one.project_rows) & (len(one.project_rows) == 1) for one in group.members]
        return self.status() + log_score(logs, lone, group.aggregation)


@pytest.fixture(autouse=True)
def ranks_not_held(monkeypatch):
    """These are the equations alone. `test_own_projects.py` has the last step."""
    monkeypatch.setattr(own_projects, "MOST_MEMBERS", 0)


@pytest.fixture(scope="module")
def candidates(generated):
    return candidates_for(generated).with_half_life(7 * DAY)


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
    assert len(model.topic_shares()) == 128
    for seed in range(12):
        group = query(some_members(generated, 1 + seed % 4, seed))
        assert scorer.group(group) == pytest.approx(literal.scores(group), abs=1e-4)


def test_the_feature_is_the_topic_term_alone_whatever_psi(generated, fitted, candidates):
    group = query(some_members(generated, 10), sorted(fitted.typical[2, :2]))
    lifts = fitted.bind_lifts(replace(candidates, given_psi=candidates.psi[::-1]))
    expected = np.log((Literal(fitted, candidates).topical(group) + 0.03) / 1.03)
    assert lifts.log_lift(group) == pytest.approx(expected, abs=1e-4)
    assert lifts.log_lift(query([])) is None


@pytest.mark.parametrize("size", [1, 3, 8])
def test_a_members_pledge_does_not_raise_the_feature_at_its_project(generated, fitted, candidates, size):
    lifts, (first, *others) = fitted.bind_lifts(candidates), some_members(generated, size)
    before = lifts.log_lift(query([first, *others]))
    for index, row in enumerate(candidates.project_rows):
        if not any(row in one.project_rows for one in (first, *others)):
            keener = newcomer(row, *first.project_rows)._replace(backer_row=first.backer_row)
            for members in ([keener, *others], [first, *others, newcomer(row)]):
                assert lifts.log_lift(query(members))[index] <= before[index] + 1e-5


def test_histories_and_projects_newer_than_the_fit(generated, fitted, candidates):
    old, count = generated.projects, len(generated.projects)
    launched = {"category": [old.category[0], 99], "creator": [old.creator[0], 9_999], "location": [-1, 999]}
    projects = old.updated(count + 2, [count, count + 1], launched | {"opens": 0.0, "closes": np.inf})
    reopened = next(row for row in fitted.typical.ravel() if row not in candidates.project_rows)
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
    assert fan[len(candidates)] > stranger[len(candidates)] + 0.5
    assert len(scorer.backer_reasons(changed, np.arange(len(later), dtype=np.int32))) == len(later)


def test_a_groups_own_choices_count(generated, fitted, candidates):
    scorer, members = fitted.bind(candidates), some_members(generated, 3)
    choices = sorted(fitted.typical[5, :4])
    group = query(members, choices)
    assert scorer.group(group) == pytest.approx(Literal(fitted, candidates).scores(group), abs=1e-4)
    assert scorer.lifts.fold(group).theta[5] > scorer.lifts.fold(query(members)).theta[5] + 0.2
    assert np.array_equal(scorer.group(query([], choices)), scorer.backer(newcomer(*choices)))


def test_member_order_changes_nothing(generated, fitted, candidates):
    scorer, members = fitted.bind(candidates), [*some_members(generated, 9), newcomer(4), newcomer(2, 8)]
    assert scorer.group(query(members[::-1])) == pytest.approx(scorer.group(query(members)), abs=1e-5)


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
    expected = literal.status() + np.log(literal.ratio(one, scorer.lifts.fold(group).theta @ literal.lifts))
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


def check_reasons(lists, literal, group, kinds, private):
    """Each weight is the fall in the literal score when that term is taken out, and none is missing."""
    scores, candidates = literal.scores(group, None, private), literal.candidates
    rises = {kind: scores - literal.scores(group, kind, private) for kind in kinds}
    rises["momentum"] = 1.7 * np.log(literal.psi * candidates.is_open.sum())
    for index, reasons in enumerate(lists):
        weights = [reason.weight for reason in reasons]
        assert weights == sorted(weights, reverse=True)
        given = {reason.kind: reason.weight for reason in reasons}
        for kind, rise in rises.items():
            assert given.get(kind, 0) == pytest.approx(max(rise[index], 0), abs=1.1 * LEAST_REASON)


@pytest.mark.parametrize("aggregation", ["product", "average", "least_misery"])
@pytest.mark.parametrize("size", [1, 6])
def test_group_reasons_are_true_and_name_nothing_that_a_member_backed(
    generated, fitted, candidates, size, aggregation
):
    group = query(some_members(generated, size), aggregation=aggregation)
    lists = fitted.bind(candidates).group_reasons(group, np.arange(len(candidates), dtype=np.int32))
    check_reasons(lists, Literal(fitted, candidates), group, ["group_taste"], private=True)
    told = {(reason.kind, reason.project_row) for reasons in lists for reason in reasons}
    assert told <= {("momentum", -1), ("group_taste", -1)}


def test_a_backers_reasons_are_true_and_name_the_pledge_that_adds_most(generated, fitted, candidates):
    scorer, literal, kinds = fitted.bind(candidates), Literal(fitted, candidates), set()
    for row in candidates.project_rows[:4]:
        history = newcomer(row, 100, 200, location=int(generated.projects.location[row]))
        lists = scorer.backer_reasons(history, np.arange(len(candidates), dtype=np.int32))
        check_reasons(lists, literal, query([history]), ("category", "creator", "place"), private=False)
        kinds |= {reason.kind for reasons in lists for reason in reasons}
        phi1, scores, falls = literal.counts(history) / literal.sizes, scorer.backer(history), {}
        for v in history.project_rows:
            less = (phi1 - literal.spread(v) / literal.sizes) / phi1.sum() @ literal.lifts
            falls[v] = scores - literal.status() - np.log(literal.ratio(history, less))
        for index, reasons in enumerate(lists):
            for reason in (reason for reason in reasons if reason.kind == "backed"):
                assert reason.weight == pytest.approx(
                    falls[reason.project_row][index], abs=1.1 * LEAST_REASON
                )
                assert reason.weight == pytest.approx(
                    max(fall[index] for fall in falls.values()), abs=1.1 * LEAST_REASON
                )
    assert kinds == {"backed", "category", "creator", "place", "momentum"}
