"""A group's list must not give away what a member backed."""

import shutil
from itertools import product

import duckdb
import numpy as np
import pytest

from app.exporter.lists import Request, export
from app.models.own_projects import MOST_MEMBERS
from app.settings import Settings
from tests.harness import Service, event, ids

MODELS = ["default", "personalrank", "crowdrec", "trending"]
AGGREGATIONS = ["product", "average", "least_misery"]
COMPANIES = {"a newcomer": 0, "a regular": 1, "five regulars": 5}
CASES = 16


def rank_of(service, members, project_id, **options):
    """The project's rank and score, whether the model placed it, and whether the model placed any."""
    listed = service.post("groups", "recommendations", members=members, limit=200, **options)
    at = ids(listed).index(project_id)
    item = listed["items"][at]
    return at + 1, item["score"], *(one["source"] == options["model"] for one in (item, listed["items"][0]))


def survey(service, cases):
    """By company, model and aggregation: `rank_of` for each case's project; shape (4, cases)."""
    return {
        (company, model, aggregation): np.transpose(
            [
                rank_of(
                    service, [backer, "newcomer", *others[:size]], own, model=model, aggregation=aggregation
                )
                for backer, own, others in cases
            ]
        )
        for (company, size), model, aggregation in product(COMPANIES.items(), MODELS, AGGREGATIONS)
        if aggregation == "product" or (size and model != "trending")
    }


def pledge_all(service, pairs, **more):
    service.send(
        event(
            "pledge", id=f"case{number}", backer_id=backer, project_id=own, created_at=service.time(), **more
        )
        for number, (backer, own) in enumerate(pairs)
    )


@pytest.fixture(scope="module")
def pledged(synthetic_folder, tmp_path_factory):
    """The demo's platform, and surveys before some pledges, after them, and after a refit with them.

    Half are first pledges. The others are by regulars, to a project of their own top twenty. No other member
    backed it. Each pledge is a stranger's at first, so status is the same throughout.
    """
    folder = shutil.copytree(synthetic_folder, tmp_path_factory.mktemp("groups") / "data")
    with Service(Settings(data_dir=folder)) as service:
        snapshot, random = service.updater.view.snapshot, np.random.default_rng(0)
        keen = np.flatnonzero(np.isin(np.diff(snapshot.backed.indptr), (2, 3, 4, 5)))
        regulars = np.array(snapshot.names.backers.ids())[random.choice(keen, (CASES, 6), False)].tolist()
        trending, cases = ids(service.get("trending", limit=200)), []
        for number, (backer, *others) in enumerate(regulars):
            choices = ids(service.list_for(backer, limit=20)) if number % 2 else trending[3:]
            free = ids(
                service.post("groups", "recommendations", members=others, exclude_backed="any", limit=200)
            )
            choices = [choice for choice in choices if choice in free]
            cases.append((backer if number % 2 else f"first{number}", str(random.choice(choices)), others))
        pledge_all(service, [(f"stranger of {backer}", own) for backer, own, _ in cases])
        service.train()
        surveys = {"before": survey(service, cases)}
        pledge_all(service, [(backer, own) for backer, own, _ in cases], updated_at=service.time(1))
        surveys["after"] = survey(service, cases)
        service.train()
        surveys["fitted"] = survey(service, cases)
        yield service, cases, surveys


def test_a_pledge_after_the_fit_raises_neither_its_projects_score_nor_its_rank(pledged):
    surveys = pledged[2]
    for key, (rank_before, score_before, placed_before, _) in surveys["before"].items():
        rank, score, _, personal = surveys["after"][key]
        assert (score <= score_before + 1e-4 * abs(score_before))[placed_before > 0].all(), key
        if COMPANIES[key[0]] < MOST_MEMBERS:
            assert (rank >= rank_before)[personal > 0].all(), key
        else:  # the pledge moves its project's rivals too, a little, and either way
            assert np.mean((rank - rank_before)[personal > 0]) > -2, key


def test_a_pledge_in_the_snapshot_puts_its_project_on_top_no_more_often(pledged):
    """A refit draws its topics and examples anew, so one project may slip past a line by chance."""
    surveys = pledged[2]
    for model, top in product(MODELS, (1, 10)):
        gains = [
            (surveys["fitted"][key][0] <= top).sum() - (rank_before <= top).sum()
            for key, (rank_before, *_) in surveys["before"].items()
            if key[1] == model
        ]
        assert max(gains) <= 1 and np.mean(gains) < 0.5, (model, top, gains)


@pytest.mark.parametrize("when", ["after", "fitted"])
def test_a_members_project_is_not_revealed_by_sinking_either(pledged, when):
    surveys = pledged[2]
    for key, (rank_before, _, placed_before, personal_before) in surveys["before"].items():
        rank, score, placed, personal = surveys[when][key]
        reached = (personal > 0) & (placed_before == personal_before)
        assert placed[reached].all() and score[reached].all(), key
        assert (rank > 140).sum() <= (rank_before > 140).sum() + 1, key  # of 150


@pytest.mark.parametrize("model", MODELS)
def test_stored_groups_reranks_and_exports_agree_with_an_ad_hoc_list(pledged, model, tmp_path):
    service, cases, _ = pledged
    members = [cases[0][0], cases[1][0], "newcomer"]
    service.put("groups", "band", members=members)
    expected = ids(service.post("groups", "recommendations", members=members, model=model, limit=200))
    assert ids(service.get("groups", "band", "recommendations", model=model, limit=200)) == expected
    for who in ({"members": members}, {"group_id": "band"}):
        assert ids(service.post("rerank", project_ids=sorted(expected), model=model, **who)) == expected
    export(service.deployment, Request(tmp_path / "out.csv", groups=True, ids=["band"], model=model))
    assert [row[2] for row in duckdb.sql(f"FROM '{tmp_path / 'out.csv'}'").fetchall()] == expected[:10]


@pytest.mark.parametrize("model", ["default", "personalrank", "crowdrec"])
def test_reasons_tell_no_more_of_the_members_than_the_scores_do(pledged, model):
    service, cases, _ = pledged
    for backer, _, _ in cases[1:4]:
        body = {"members": [backer, "newcomer"], "model": model, "reasons": True, "limit": 200}
        items = service.post("groups", "recommendations", **body)["items"]
        kinds = {reason["kind"] for item in items for reason in item["reasons"]}
        assert "group_taste" in kinds and kinds <= {"momentum", "new", "group_taste"}


def test_a_team_reads_how_many_fit_and_typical_projects_only_if_it_is_large(pledged):
    service, _, _ = pledged
    snapshot = service.updater.view.snapshot
    fans = snapshot.backed.owner_rows()[snapshot.backed.project_rows == snapshot.models.topics.typical[0, 0]]
    members, told = [snapshot.names.backers.id(row) for row in fans[:5]], {}
    for size in (4, 5):
        body = {"members": members[:size], "model": "crowdrec", "reasons": True, "limit": 200}
        items = service.post("groups", "recommendations", **body)["items"]
        told[size] = [reason for item in items for reason in item["reasons"] if "members_fit" in reason]
    assert told[5] and not told[4]
    for reason in told[5]:
        assert reason["kind"] == "group_taste" and 3 <= reason["members_fit"] <= 5
        assert [service.get("projects", one)["id"] for one in reason["typical_project_ids"]]
