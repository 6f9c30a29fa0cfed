"""No reason names what its campaign lacks."""

import random

from app.importer.run import import_paths
from app.models.scorer import Reason
from app.serving.evidence import with_evidence
from tests.harness import DAY, event


def kinds_by_project(listed):
    return {item["project_id"]: [one["kind"] for one in item["reasons"]] for item in listed["items"]}


def test_the_reason_from_a_status_is_named_after_what_the_campaign_has(service):
    projects = {
        "momentum": {},
        "popular": {},
        "funding": {"goal": 100, "pledged": 40},
        "ending": {"deadline": service.time(DAY)},
    }
    service.send(
        event("project", id=name, **fields) for name, fields in (projects | {"bare": {"goal": 5}}).items()
    )
    service.pledge("a", "momentum")
    service.pledge("b", "popular", created_at=service.time(-90 * DAY))
    service.slice()
    expected = {name: [name] for name in projects} | {"bare": []}
    assert kinds_by_project(service.get("trending", reasons=True)) == expected


def test_a_reason_from_metadata_or_views_needs_them(service):
    service.put("projects", "bare")
    service.put("projects", "full", category="c", creator_id="k", location="l")
    service.send([event("interaction", backer_id="a", project_id="full", kind="view")])
    service.slice()
    state = service.updater.context().state
    reasons = [Reason(kind, 1.0, -1) for kind in ("category", "creator", "place", "attention")]
    assert with_evidence(state, state.index.ids.index("bare"), reasons) == []
    assert with_evidence(state, state.index.ids.index("full"), reasons) == reasons


def test_with_no_times_amounts_or_metadata_every_model_gives_only_what_is_left(service, tmp_path):
    draw = random.Random(0)
    (folder := tmp_path / "files").mkdir()
    (folder / "projects.csv").write_text("id\n" + "".join(f"p{n}\n" for n in range(30)))
    pairs = {(int(30 * draw.random() ** 2), draw.randrange(60)) for _ in range(300)}
    (folder / "pledges.csv").write_text(
        "project_id,backer_id\n" + "".join(f"p{p},b{b}\n" for p, b in sorted(pairs))
    )
    import_paths(service.deployment, [folder])
    service.train()
    kinds = set()
    for model in ("default", "personalrank", "crowdrec", "trending"):
        lists = [service.list_for(backer, model=model, reasons=True, limit=30) for backer in ("b1", "new")]
        lists.append(
            service.post("groups", "recommendations", members=["b1", "b2"], model=model, reasons=True)
        )
        kinds.update(
            kind for listed in lists for found in kinds_by_project(listed).values() for kind in found
        )
    assert kinds == {"backed", "popular", "group_taste"}
