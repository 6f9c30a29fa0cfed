from dataclasses import replace

import numpy as np
import pytest

from app.data.candidates import candidates_of
from app.data.dataset import Dataset, Members, Pledges, Projects, Rewards
from app.data.history import History
from app.data.status import StatusParams
from app.models.priors import (
    CATEGORY,
    CREATOR,
    PLACE,
    PSEUDO_BACKINGS,
    BoundPriors,
    add_local,
    add_shares,
    fit_priors,
    gamma_of_backings,
)


def platform(seed, projects=25, backers=30, pledges=90, codes=4):
    rng = np.random.default_rng(seed)

    def draw(low, high, count):
        return rng.integers(low, high, count, dtype=np.int32)

    none = np.full(pledges, -1, np.int32)
    return Dataset(
        Projects(
            *(draw(-1, codes, projects) for _ in range(3)),
            np.full(projects, np.nan),
            np.zeros(projects),
            rng.choice([1.0, np.inf], projects),
        ),
        Rewards(none[:0], np.zeros(0)),
        Pledges(draw(0, backers, pledges), none, draw(0, projects, pledges), none, *np.zeros((3, pledges))),
        Members(np.zeros(1, np.int64), none[:0]),
        draw(-1, codes, backers),
        np.full(backers, -1, np.int32),
        np.zeros(backers, bool),
    )


def gamma_of(priors, dataset):
    return gamma_of_backings(priors, dataset, dataset.backed.indptr, dataset.backed.project_rows)


def literal_parts(priors, projects, history, location):
    parts = np.zeros((3, len(projects)))
    for v in range(len(projects)):
        for part, codes in zip(parts, (projects.category, projects.creator), strict=False):
            part[v] = sum(codes[u] == codes[v] >= 0 for u in history) / max(len(history), 1)
        if location == projects.location[v] >= 0:
            seen = 0 <= projects.category[v] < len(priors.local_share) - 1
            parts[2, v] = priors.local_share[projects.category[v] if seen else -1]
    return parts


def test_local_share_counts_backings_with_both_places_known():
    dataset = platform(0)
    projects, backed = dataset.projects, dataset.backed
    placed = [
        (projects.category[v], dataset.backer_location[b] == projects.location[v])
        for b, v in zip(backed.owner_rows(), backed.project_rows, strict=True)
        if dataset.backer_location[b] >= 0 and projects.location[v] >= 0
    ]
    overall = np.mean([local for _, local in placed])
    by_category = [[local for category, local in placed if category == code] for code in range(4)]
    expected = [
        (sum(some) + PSEUDO_BACKINGS * overall) / (len(some) + PSEUDO_BACKINGS) for some in by_category
    ]
    assert fit_priors(dataset).local_share == pytest.approx([*expected, overall])


@pytest.mark.parametrize("seed", range(4))
def test_parts_match_their_definitions_with_projects_and_codes_newer_than_the_fit(seed):
    priors, later = fit_priors(platform(seed)), platform(seed + 10, projects=40, codes=9)
    candidates = candidates_of(
        later, np.random.default_rng(seed).permutation(40)[:22].astype(np.int32), 5, StatusParams()
    )
    bound = BoundPriors(priors, candidates)
    for row, location in enumerate(later.backer_location.tolist()):
        history = History(row, *later.backed.row(row), location)
        expected = literal_parts(priors, later.projects, history.project_rows, location)[
            :, candidates.project_rows
        ]
        parts, tally, projects = np.zeros((3, 22), np.float32), np.zeros(23, np.int32), later.projects
        add_shares(parts[0], bound.code_index[CATEGORY], projects.category, history.project_rows, tally)
        add_shares(parts[1], bound.code_index[CREATOR], projects.creator, history.project_rows, tally)
        add_local(parts[2], bound.code_index[PLACE], bound.local, location)
        assert np.allclose(parts, expected)
        assert not tally.any()


@pytest.mark.parametrize("seed", range(4))
def test_a_backing_is_left_out_of_its_own_prior(seed):
    dataset = platform(seed)
    priors, backed = fit_priors(dataset), dataset.backed
    expected = []
    for b, v in zip(backed.owner_rows(), backed.project_rows, strict=True):
        others = [u for u in backed.row(b)[0] if u != v]
        gamma = literal_parts(priors, dataset.projects, others, dataset.backer_location[b]).sum(axis=0)
        expected.append(gamma[v] / gamma.sum() if gamma.any() else 1 / len(gamma))
    assert gamma_of(priors, dataset) == pytest.approx(expected, rel=1e-5)


def test_no_metadata_gives_a_uniform_gamma():
    dataset = platform(0, codes=0)
    assert gamma_of(fit_priors(dataset), dataset) == pytest.approx(1 / 25)


def test_no_pledges_and_no_candidates():
    dataset = replace(platform(0), pledges=platform(0, pledges=0).pledges)
    priors = fit_priors(dataset)
    assert len(gamma_of(priors, dataset)) == 0
    bound = BoundPriors(priors, candidates_of(dataset, np.zeros(0, np.int32), 5, StatusParams()))
    history, nothing, tally = np.arange(5, dtype=np.int32), np.zeros(0, np.float32), np.zeros(1, np.int32)
    add_shares(nothing, bound.code_index[CATEGORY], dataset.projects.category, history, tally)
    assert not tally.any()
