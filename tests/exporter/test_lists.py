import csv
import json
import os
from collections import defaultdict
from functools import partial

import duckdb
import numpy as np
import pytest

from app.domain.errors import InvalidError, NotFoundError, UnavailableError
from app.domain.options import GroupOptions, ListOptions
from app.exporter import jobs
from app.exporter import lists as exporter
from app.exporter.forks import Forks
from app.exporter.group_blocks import GroupBlock, lists_of_groups
from app.exporter.lists import Request, export
from app.serving.batch import BatchContext
from app.serving.scoring import ANYONE, eligible_for
from tests.harness import DAY, event, ids


def exported(service, path, progress=lambda *_: None, **request):
    """Items by owner, as the API would give them."""
    export(service.deployment, Request(path, **request), progress)
    lists = defaultdict(list)
    for owner, rank, project, score, source, *_ in duckdb.sql(f"FROM '{path}'").fetchall():
        lists[owner].append(
            {"project_id": project, "score": pytest.approx(score, rel=1e-6), "source": source}
        )
        assert rank == len(lists[owner])
    return lists


@pytest.mark.parametrize("model", ["default", "personalrank", "crowdrec", "trending"])
def test_every_backer_gets_the_list_that_the_api_gives(trained, tmp_path, model):
    leaders = ids(trained.get("trending"))
    trained.put("projects", leaders[0], state="suspended")
    trained.put("projects", leaders[1], creator_id="b5")
    trained.put("projects", "new", category="Games")
    for backer in ("b2", "newcomer"):
        trained.pledge(backer, leaders[2])
    trained.put("backers", "b3", "dismissals", ids(trained.list_for("b3", model=model))[0])
    trained.put("backers", "b8000", "opt-out")
    trained.delete("backers", "b7999")
    browsed = [("b4", "follow"), ("b700", "view"), ("newcomer", "checkout")]
    trained.send(
        event("interaction", backer_id=who, project_id=leaders[9], kind=kind) for who, kind in browsed
    )
    trained.slice()
    lists = exported(trained, tmp_path / "out.parquet", model=model)
    assert lists.keys() == {"newcomer", *(f"b{n}" for n in range(1, 7999))}
    sample = ["newcomer", *(f"b{n}" for n in range(1, 1000))]
    for listed in trained.post("backers", "recommendations", backer_ids=sample, model=model)["lists"]:
        assert listed["items"] == lists[listed["backer_id"]]


@pytest.mark.parametrize(("model", "alone"), [("default", 1), ("personalrank", 0)])
def test_a_backer_with_interactions_is_scored_once(trained, tmp_path, monkeypatch, model, alone):
    trained.send([event("interaction", backer_id="b4", project_id="p1", kind="view")])
    kind, calls = type(trained.updater.context().state.scorers[model]), []
    backer, many = kind.backer, kind.many
    monkeypatch.setattr(kind, "backer", lambda *given: calls.append("alone") or backer(*given))
    monkeypatch.setattr(kind, "many", lambda *given: calls.extend(["many"] * len(given[-1])) or many(*given))
    assert len(exported(trained, tmp_path / "out.parquet", model=model, ids=["b3", "b4", "b5"])) == 3
    assert calls == ["alone"] * alone + ["many"] * (3 - alone)


def test_chosen_groups_filters_and_a_send_time(trained, tmp_path):
    options, later = ListOptions(limit=300, min_hours_left=24), trained.now + 3 * DAY
    backers = exported(
        trained, tmp_path / "b.jsonl", ids=["b2", "stranger", "b2"], options=options, send_at=later
    )
    groups = exported(trained, tmp_path / "g.csv", groups=True, options=options, send_at=later)
    trained.now = later
    trained.updater.refresh()
    assert list(backers) == ["b2", "stranger"] and len(groups) == 200
    for kind, lists, name in (
        ("backers", backers, "b2"),
        ("backers", backers, "stranger"),
        ("groups", groups, "g7"),
    ):
        assert (
            trained.get(kind, name, "recommendations", limit=300, min_hours_left=24)["items"] == lists[name]
        )


@pytest.mark.parametrize("model", ["default", "personalrank", "crowdrec", "trending"])
def test_a_block_of_groups_has_the_lists_of_the_api(trained, model):
    trained.put("groups", "strangers", members=["nobody"])
    context, names = trained.updater.context(), ["strangers", *(f"g{n}" for n in range(1, 30))]
    options = GroupOptions(model=model, exclude_backed="any")
    plan, state = trained.updater.planner.plan(context, ANYONE, options), context.state
    first = ids(trained.get("groups", "g1", "recommendations", model=model, exclude_backed="any"))[0]
    sent = np.arange(len(names) + 1), np.full(len(names), context.view.catalogue.ids.row(first), np.int32)
    block = GroupBlock.of(context, names, plan, sent, eligible_for(context))
    made = lists_of_groups(BatchContext(state.scorers, state.selector), block)
    for name, indices, placed in zip(names, made.indices, made.placed, strict=True):
        listed = trained.get(
            "groups", name, "recommendations", model=model, exclude_backed="any", exclude=first
        )
        assert ids(listed) == [state.index.ids[index] for index in indices]
        assert model == "trending" or placed == sum(item["source"] == model for item in listed["items"])


def test_lists_made_one_by_one_are_the_same_in_other_processes(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "LISTS_AT_ONCE", 20)
    monkeypatch.setattr(exporter, "Forks", partial(Forks, 2))
    trained.put("shelves", "varied", max_per_category=1, where=["funded<2"])
    options = ListOptions(shelf="varied")
    for kind, chosen in ("groups", None), ("backers", [f"b{n}" for n in range(1, 201)]):
        lists = exported(trained, tmp_path / "out.parquet", groups=not chosen, ids=chosen, options=options)
        assert len(lists) == 200
        for name in list(lists)[::15]:
            assert trained.get(kind, name, "recommendations", shelf="varied")["items"] == lists[name]


def test_forks_inherit_what_is_shared_and_one_that_dies_is_an_error():
    def work(parent, shard):
        if shard is None:
            os._exit(1)
        return shard, os.getpid() == parent()

    pid = os.getpid()
    assert list(Forks(2).map(work, lambda: pid, range(4))) == [(0, True), (1, False), (2, False), (3, False)]
    with pytest.raises(UnavailableError, match="killed"):
        list(Forks(2).map(work, lambda: pid, [0, 1, None]))


def test_a_stopped_export_goes_on_from_its_snapshot_and_redoes_what_changed(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "ITEMS_AT_ONCE", 5_000)
    path, snapshot = tmp_path / "out.jsonl", trained.list_for("b1")["snapshot"]

    def stop_half_way(stage, done):
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(trained.deployment, Request(path), stop_half_way)
    assert not path.exists()
    just_backed = ids(trained.list_for("b1"))[0]
    trained.pledge("b1", just_backed)
    trained.train()
    done = export(trained.deployment, Request(path))
    assert (done.snapshot_id, done.lists, done.reused, done.rows) == (snapshot, 8_000, 3_500, 80_000)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert len({row["list_id"] for row in rows}) == len({row["backer_id"] for row in rows}) == 8_000
    assert ("b1", just_backed) not in {(row["backer_id"], row["project_id"]) for row in rows}
    assert list(tmp_path.glob("out*")) == [path]


def test_an_export_serves_each_backers_arm_and_counts_nobody_as_served(trained, tmp_path):
    trained.post("experiments", arms={"personalrank": 1, "trending": 1})
    lists = exported(trained, tmp_path / "out.parquet")
    assert sum(arm["backers"] for arm in trained.get("experiments")["items"][0]["arms"]) == 0
    assert all(trained.list_for(f"b{n}")["items"] == lists[f"b{n}"] for n in range(1, 20))


def test_a_formula_stays_text_in_a_csv_and_no_snapshot_is_needed(service, tmp_path):
    service.send([event("project", id="=1+1"), event("backer", id='@a,"b"')])
    for formula_safe, prefix in ((True, "'"), (False, "")):
        export(service.deployment, Request(tmp_path / "out.csv", formula_safe=formula_safe))
        (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
        assert (row["backer_id"], row["project_id"], row["source"]) == (
            f'{prefix}@a,"b"',
            f"{prefix}=1+1",
            "trending",
        )


def test_bad_requests_name_their_cause(service, tmp_path):
    for error, cause, request in (
        (InvalidError, "must end in", Request(tmp_path / "out.xlsx")),
        (InvalidError, "in the past", Request(tmp_path / "out.csv", send_at=service.now - DAY)),
        (NotFoundError, "no snapshot", Request(tmp_path / "out.csv", snapshot_id="gone")),
    ):
        with pytest.raises(error, match=cause):
            export(service.deployment, request)
    assert export(service.deployment, Request(tmp_path / "empty.parquet")).rows == 0
