from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from app.data.dataset import Edges
from app.data.synthetic import SIZES, generate_platform
from app.models.quality_gate import concordance, fault_in_pledges
from app.numerics.arrays import DAY
from app.services import training
from tests.harness import event

NOW, BACKERS, PROJECTS = 1_800_000_000.0, SIZES["demo"].backers, SIZES["demo"].projects


@pytest.fixture(scope="module")
def real():
    pledges = generate_platform(SIZES["demo"], 0, NOW).pledges
    return pledges.where(pledges.backer_row >= 0)


def edges_of(backers, projects):
    return Edges.of(backers, projects, np.zeros(len(backers)), 5 * BACKERS)


def fault_of_adding(real, backers, projects):
    after = edges_of(np.append(real.backer_row, backers), np.append(real.project_row, projects))
    return fault_in_pledges(edges_of(real.backer_row, real.project_row), after, PROJECTS)


def test_concordance_counts_the_pairs_that_fit_better_unswapped():
    random = np.random.default_rng(0)
    scores, targets = random.random((30, 20), np.float32), random.integers(20, size=30)
    expected = [
        np.mean([np.sign(scores[i, a] * scores[j, b] - scores[i, b] * scores[j, a]) for j, b in others])
        for i, a in enumerate(targets)
        for others in [[(j, b) for j, b in enumerate(targets) if b != a]]
    ]
    assert concordance(scores, targets) == pytest.approx(expected)
    assert not concordance(np.outer(scores[:, 0], scores[0]), targets).any()  # popularity alone


@pytest.mark.parametrize(
    ("count", "who", "how"), list(product([8_000, 60_000], ["any", "active", "new"], ["uniform", "popular"]))
)
def test_random_pledges_are_refused(real, count, who, how):
    random = np.random.default_rng(0)
    backers = {"any": BACKERS, "active": real.backer_row, "new": BACKERS + np.arange(count // 5)}[who]
    projects = PROJECTS if how == "uniform" else real.project_row
    fault = fault_of_adding(real, random.choice(backers, count), random.choice(projects, count))
    assert "as if at random" in fault


def test_random_pledges_from_one_time_backers_are_refused(real):
    projects = np.random.default_rng(0).integers(PROJECTS, size=20_000)
    assert "spread evenly" in fault_of_adding(real, BACKERS + np.arange(20_000), projects)


def test_shuffled_ids_are_refused(real):
    random, projects = np.random.default_rng(0), real.project_row
    shuffled, renamed = random.permutation(real.backer_row), random.permutation(BACKERS)[real.backer_row]
    assert "as if at random" in fault_of_adding(real, shuffled, projects)
    assert fault_in_pledges(edges_of(real.backer_row, projects), edges_of(shuffled, projects), PROJECTS)
    assert "mixed up" in fault_of_adding(real, renamed, projects)


@pytest.mark.parametrize("share", [0.0, 0.02, 0.1, 0.5])
def test_a_backfill_passes_whatever_the_first_sample_was(real, share):
    draws, after = np.random.default_rng(0).random(len(real)), edges_of(real.backer_row, real.project_row)
    ranks = real.time.argsort().argsort() / len(real)
    for order in (draws, draws[real.backer_row], draws[real.project_row], ranks, 1 - ranks):
        sample = real.where(order < share)
        assert fault_in_pledges(edges_of(sample.backer_row, sample.project_row), after, PROJECTS) is None


def test_every_week_passes(real):
    weeks = [real.where(real.time < NOW - 7 * DAY * back) for back in range(12, -1, -1)]
    graphs = [edges_of(week.backer_row, week.project_row) for week in weeks]
    assert [fault_in_pledges(graphs[at], graphs[at + 1], PROJECTS) for at in range(12)] == [None] * 12


def test_a_campaign_that_goes_viral_passes(real):
    backers = np.arange(BACKERS // 2, 4 * BACKERS)
    assert fault_of_adding(real, backers, np.full(len(backers), 7)) is None


def niche_pledges(first, stop, each=3):
    random = np.random.default_rng(first)
    return [
        event("pledge", backer_id=f"b{n}", project_id=f"p{n % 8 * 6 + k}")
        for n in range(first, stop)
        for k in random.choice(6, each, replace=False)
    ]


def junk(**more):
    pairs = np.random.default_rng(0).integers((200, 48), size=(600, 2))
    return [
        event("pledge", id=f"junk{n}", backer_id=f"b{backer}", project_id=f"p{project}", **more)
        for n, (backer, project) in enumerate(pairs)
    ]


@pytest.fixture
def refused(service):
    service.send(event("project", id=f"p{n}") for n in range(48))
    service.send(niche_pledges(0, 200))
    good = service.train().snapshot_id
    service.send(junk())
    job = service.train()
    assert (job.state, service.list_for("b1")["snapshot"]) == ("refused", good)
    assert all(words in job.detail for words in ("as if at random", "canceled", "activate"))
    return job


def test_a_refusal_outlasts_time_and_real_pledges_and_ends_with_the_junk(service, refused):
    for stop in (100, 300):
        service.now += 30 * DAY
        service.send(niche_pledges(0, stop, each=6))
        assert (job := service.train()).state == "refused"
    assert "still stored" in job.detail
    service.send(junk(state="canceled"))
    assert service.train().state == "succeeded"


def test_activating_a_refused_snapshot_accepts_its_pledges(service, refused):
    service.post("snapshots", refused.snapshot_id, "activate")
    assert service.train().state == "succeeded"


def test_values_that_are_not_finite_are_refused_once(service, monkeypatch):
    def broken(*arguments, fit=training.fit_models, **options):
        models = fit(*arguments, **options)
        return replace(models, walk=replace(models.walk, values=models.walk.values * np.nan))

    service.send([event("project", id="p0"), *niche_pledges(0, 10)])
    service.train()
    service.send(niche_pledges(10, 20))
    with monkeypatch.context() as patch:
        patch.setattr(training, "fit_models", broken)
        assert "not finite" in service.train().detail
    assert service.train().state == "succeeded"
