import csv

import duckdb
import pytest
from typer.testing import CliRunner

from app.cli import export as command
from app.domain.errors import InvalidError, NotFoundError
from app.exporter import jobs
from app.exporter import lists as exporter
from tests.harness import DAY, HOUR, event, ids


@pytest.fixture
def export(monkeypatch, tmp_path):
    """Runs the command on a service's deployment, and gives the rows by owner."""
    monkeypatch.chdir(tmp_path)

    def run(service, name, arguments=""):
        monkeypatch.setattr(command, "open_deployment", lambda: service.deployment)
        result = CliRunner().invoke(command.commands, [name, *arguments.split()], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        found, lists = duckdb.sql(f"FROM '{name}'"), {}
        for row in found.fetchall():
            lists.setdefault(row[0], []).append(dict(zip(found.columns, row, strict=True)))
        return lists

    return run


def placed(items):
    return [(item["project_id"], item["source"]) for item in items]


def test_a_digest_is_the_apis_list_with_any_option_and_repeats_nothing_sent(trained, export):
    everything = ids(trained.get("trending", limit=1000))
    rules = [
        {"type": "pin", "project_id": everything[-1]},
        {"type": "boost", "factor": 9, "where": ["funded<0.1"]},
    ]
    trained.put("shelves", "mail", limit=5, where=["hours_left>=24"], new_share=0.2, rules=rules)
    backers = [*(f"b{n}" for n in range(1, 20)), "stranger"]
    some = "".join(f" --id {name}" for name in backers)
    first = export(trained, "first.parquet", f"--shelf mail --max-per-category 2 --details --reasons {some}")
    asked = {"shelf": "mail", "max_per_category": 2, "details": True, "reasons": True}
    for listed in trained.post("backers", "recommendations", backer_ids=backers, **asked)["lists"]:
        rows = first[listed["backer_id"]]
        assert placed(rows) == placed(listed["items"])
        for row, item in zip(rows, listed["items"], strict=True):
            reason = (item["reasons"] or [{"kind": None, "project_id": None}])[0]
            assert (row["reason"], row["reason_project_id"]) == (reason["kind"], reason["project_id"])
            assert (row["title"], row["pledged"]) == (item["project"]["title"], item["status"]["pledged"])
    rows = [row for rows in first.values() for row in rows]
    assert {row["source"] for row in rows} >= {"boosted", "new"}
    backed = next(row for row in rows if row["reason"] == "backed")
    assert backed["reason_title"] == trained.get("projects", backed["reason_project_id"])["title"]

    second = export(trained, "second.csv", f"--limit 5 --skip-sent first.parquet {some} --id b20")
    third = export(
        trained, "third.jsonl", f"--shelf mail --skip-sent first.parquet --skip-sent second.csv {some}"
    )
    for name in backers:
        sent = [row["project_id"] for row in first[name]]
        assert placed(second[name]) == placed(trained.list_for(name, limit=5, exclude=sent)["items"])
        sent += [row["project_id"] for row in second[name]]
        assert placed(third[name]) == placed(trained.list_for(name, shelf="mail", exclude=sent)["items"])
    assert placed(second["b20"]) == placed(trained.list_for("b20", limit=5)["items"])
    groups = export(trained, "groups.csv", "--groups --id g7 --shelf mail --aggregation average")
    listed = trained.get("groups", "g7", "recommendations", shelf="mail", aggregation="average")
    assert placed(groups["g7"]) == placed(listed["items"])


def test_formulas_stay_text_and_are_still_recognised_as_sent(service, export, tmp_path):
    service.send([event("project", id="=1", title="=2"), event("project", id="z"), event("backer", id="@me")])
    export(service, "first.csv", "--limit 1 --details")
    (row,) = csv.DictReader((tmp_path / "first.csv").read_text().splitlines())
    assert (row["project_id"], row["title"], row["deadline"]) == ("'=1", "'=2", "")
    (tmp_path / "empty.jsonl").touch()
    again = export(service, "first.csv", "--skip-sent first.csv --skip-sent empty.jsonl")
    assert placed(again["'@me"]) == [("z", "trending")]
    for error, cause, arguments in (
        (NotFoundError, "no such file", "--skip-sent gone.csv"),
        (InvalidError, "columns group_id and", "--groups --skip-sent first.csv"),
        (InvalidError, "none is named", "--shelf gone"),
        (InvalidError, "need --groups", "--aggregation average"),
        (InvalidError, "takes no --groups", "--ending-soon --groups"),
    ):
        with pytest.raises(error, match=cause):
            export(service, "bad.csv", arguments)
    assert not list(tmp_path.glob("bad*"))


def test_followers_are_reminded_once_of_what_ends_soon(either_service, export):
    service, hours = either_service, {"a": 40, "b": 5, "c": 60, "d": 20, "ended": -1}
    service.send(
        event("project", id=name, deadline=service.time(left * HOUR)) for name, left in hours.items()
    )

    def did(kind, backer_id, project_ids, ago=DAY):
        about = {"kind": kind, "backer_id": backer_id, "created_at": service.time(-ago)}
        service.send(event("interaction", project_id=name, **about) for name in project_ids)

    did("follow", "keen", ["a", "b", "c", "ended", "unknown"])
    did("view", "keen", "d")
    for backer_id in ("paid", "left", "back", "private", "erased"):
        did("follow", backer_id, "d", ago=3 * DAY)
    for backer_id in ("left", "back"):
        did("unfollow", backer_id, "d", ago=2 * DAY)
    did("follow", "back", "d")
    service.pledge("paid", "d")
    service.put("backers", "private", "opt-out")
    service.delete("backers", "erased")

    def reminded(name, arguments=""):
        lists = export(service, name, f"--ending-soon {arguments}")
        assert {row["source"] for rows in lists.values() for row in rows} == {"followed"}
        return {owner: "".join(row["project_id"] for row in rows) for owner, rows in lists.items()}

    assert reminded("first.parquet", "--reasons") == {"keen": "ba", "back": "d"}
    service.put("shelves", "later", ending_within_hours=72)
    assert reminded("second.parquet", "--shelf later --skip-sent first.parquet") == {"keen": "c"}
    service.post("backers", "member", "merge", **{"from": "keen"})
    assert reminded("third.csv", "--shelf later --skip-sent first.parquet") == {"member": "c"}
    assert reminded("fourth.csv", "--shelf later --skip-sent first.parquet --id keen") == {"keen": "c"}


def test_a_stopped_digest_is_redone_if_its_shelf_has_changed(service, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "LISTS_AT_ONCE", 1)
    service.send(event(kind, id=name) for kind in ("project", "backer") for name in "ab")
    request = exporter.Request(tmp_path / "out.csv", options=jobs.ListOptions(shelf="mail"))

    def stop(stage, done):
        if stage == "making lists":
            raise KeyboardInterrupt

    for pinned, reused in (("a", 1), ("b", 0)):
        service.put("shelves", "mail", rules=[{"type": "pin", "project_id": "a"}])
        with pytest.raises(KeyboardInterrupt):
            exporter.export(service.deployment, request, stop)
        service.put("shelves", "mail", rules=[{"type": "pin", "project_id": pinned}])
        assert exporter.export(service.deployment, request).reused == reused
