from collections import Counter

import pytest

from tests.harness import DAY, event, ids, path


@pytest.fixture
def niches(service):
    """Ten pairs of projects, each with its own fans. Every fan, and 300 others, backs one hit."""
    service.send(event("project", id=f"{side}{n}", category=f"c{n}") for n in range(10) for side in "xy")
    service.put("projects", "hit")
    backings = [(f"fan{n}.{k}", name) for n in range(10) for k in range(8) for name in (f"x{n}", "hit")]
    backings += [(f"fan{n}.{k}", f"y{n}") for n in range(10) for k in range(4)]
    backings += [(f"other{k}", "hit") for k in range(300)]
    service.send(event("pledge", backer_id=backer, project_id=name) for backer, name in backings)
    service.train()
    return service


def test_a_blockbuster_is_not_everyones_nearest_neighbour(niches):
    assert [ids(niches.get("projects", f"x{n}", "similar"))[0] for n in range(10)] == [
        f"y{n}" for n in range(10)
    ]


def test_no_project_leads_many_similar_lists_on_a_heavy_tailed_platform(trained):
    leaders = Counter(ids(trained.get("projects", f"p{n}", "similar", limit=1))[0] for n in range(1, 201))
    assert max(leaders.values()) <= 20


def test_ended_and_brand_new_projects_have_neighbours(niches):
    niches.put("projects", "x1", state="successful")
    assert ids(niches.get("projects", "x1", "similar"))[0] == "y1"
    niches.put("projects", "new", category="c2")
    listed = niches.get("projects", "new", "similar", limit=3, reasons=True)
    assert set(ids(listed)[:2]) == {"x2", "y2"}
    assert [item["source"] for item in listed["items"]] == ["similar", "similar", "trending"]
    assert listed["items"][0]["reasons"][0]["kind"] == "category"
    niches.call("GET", path("projects", "unknown", "similar"), 404)


def test_the_audience_is_those_nearest_who_may_be_asked(niches):
    def audience(project, limit):
        return {
            item["backer_id"] for item in niches.get("projects", project, "audience", limit=limit)["items"]
        }

    assert audience("y3", 4) == {f"fan3.{k}" for k in range(4, 8)}
    niches.pledge("fan3.4", "y3")
    niches.put("backers", "fan3.5", "opt-out")
    niches.delete("backers", "fan3.6")
    niches.pledge("newcomer", "x3")
    assert audience("y3", 2) == {"fan3.7", "newcomer"}
    assert not any(name.startswith("~") for name in audience("y3", 1000))
    niches.put("projects", "new", category="c2")
    assert audience("new", 20) == {f"fan2.{k}" for k in range(8)}
    assert niches.get("projects", "new", "audience", "summary")["categories"] == {"c2": 8}


def test_an_explanation_gives_the_real_rank_or_the_obstacle(niches):
    def explain(project):
        return niches.get("backers", "fan1.7", "explanations", project)

    for rank, item in enumerate(niches.list_for("fan1.7", limit=3, reasons=True)["items"], start=1):
        found = explain(item["project_id"])
        assert (found["rank"], found["score"], found["reasons"]) == (rank, item["score"], item["reasons"])
    for obstacle, record in {
        "not_live": {"state": "draft"},
        "not_launched": {"launched_at": niches.time(DAY)},
        "past_deadline": {"deadline": niches.time(-DAY)},
        "own_project": {"creator_id": "fan1.7"},
    }.items():
        niches.put("projects", "y1", **record)
        assert (explain("y1")["obstacles"], explain("y1")["rank"]) == ([obstacle], None)
