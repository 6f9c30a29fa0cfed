"""Tests that span days, with no sleeps. Run them with `pytest examples/testing`."""

from datetime import timedelta

import pytest


def launch(crowdrec, project_id, days=30):
    deadline = crowdrec.now + timedelta(days=days)
    crowdrec.put(f"/v1/projects/{project_id}", json={"goal": "100", "deadline": deadline.isoformat()})


def pledge(crowdrec, backer_id, project_id):
    body = {"backer_id": backer_id, "project_id": project_id, "amount": "25"}
    crowdrec.put(f"/v1/pledges/{backer_id}-{project_id}", json=body)


def listed(crowdrec, path, **options):
    return [item["project_id"] for item in crowdrec.get(path, params=options).json()["items"]]


def test_a_campaign_cools_and_then_ends(crowdrec):
    launch(crowdrec, "synth", days=3)
    launch(crowdrec, "album")
    pledge(crowdrec, "ann", "synth")
    crowdrec.advance(days=1)
    status = crowdrec.get("/v1/projects/synth/status").json()
    assert (status["funded"], status["momentum"]["day"]) == (0.25, pytest.approx(0.5))
    assert listed(crowdrec, "/v1/trending") == ["synth", "album"]

    crowdrec.advance(days=2)
    assert listed(crowdrec, "/v1/trending") == ["album"]


def test_a_backer_is_shown_what_similar_backers_chose(crowdrec):
    for project_id in ("synth", "album", "dice"):
        launch(crowdrec, project_id)
    pledge(crowdrec, "ann", "synth")
    pledge(crowdrec, "ann", "album")
    for backer_id in ("bob", "cat", "dan"):
        pledge(crowdrec, backer_id, "dice")
    crowdrec.train()

    pledge(crowdrec, "eve", "synth")
    assert listed(crowdrec, "/v1/backers/eve/recommendations", model="personalrank") == ["album", "dice"]
