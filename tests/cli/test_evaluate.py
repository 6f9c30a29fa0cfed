import json
import re
import signal
import sys
from html.parser import HTMLParser

import pytest

from app.cli.main import main
from app.data.synthetic import PlatformSize
from app.exporter.generate import generate
from app.importer.run import import_paths
from app.numerics.arrays import DAY
from app.services.deployment import Deployment
from app.settings import Settings
from tests.evaluation.platforms import START
from tests.funding import campaigns, events_of

MARKUP = "<img src=x onerror=alert(1)>[bold]"
QUICK = ("--folds", "2", "--max-cases", "10")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate") / MARKUP
    generate(folder, PlatformSize(1_500, 100, 40, 6_000, 60), 0, START)
    return folder


@pytest.fixture
def evaluate(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder, and gives what it printed or the line that it failed with."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["crowdrec", "evaluate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, on_sigterm)


def test_the_table_the_json_and_the_page_agree(evaluate, folder, tmp_path):
    printed = evaluate(folder, "--json", "out.json", "--html", "out.html", "--folds", 5, "--max-cases", 40)
    result, page = json.loads((tmp_path / "out.json").read_text()), Page(tmp_path / "out.html")
    assert result["protocol"] == "replay"
    assert {"first-visits", "backers", "next-pledges", "audience", "co-backers"} <= set(result["tasks"])
    for task in result["tasks"].values():
        for name, method in task["methods"].items():
            cell = "{value:.3f}".format(**method["metrics"]["ndcg@10"])
            assert re.search(rf"^{name} +{cell}", printed, re.MULTILINE)
            assert any(text.startswith(cell) for text in page.texts)
        assert sum(part["cases"] for part in task["slices"]["history"].values()) == task["cases"]
    assert result["tasks"]["backers"]["methods"]["personalrank"]["lift"]["random"]["low"] > 1

    first = result["tasks"]["first-visits"]
    ours, theirs = (
        100 * first["methods"][name]["metrics"]["success@10"]["value"]
        for name in ("default", first["against"])
    )
    sentence = f"then chose in {ours:.0f} visits of 100, against {theirs:.0f} for {first['against']}."
    assert printed.startswith(f"First visits ({first['visits'] / result['visits']:.0%} of visits).")
    assert sentence in printed.splitlines()[0]
    assert any(sentence in text for text in page.texts)
    assert "half-life" in printed

    assert page.tags.count("svg") >= 3 * len(result["tasks"])
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    assert any(text.startswith(f"{MARKUP}: 100 projects") for text in page.texts)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.html", "out.json"]


def test_the_conclusion_is_about_the_baseline_asked_for(evaluate, folder):
    def conclusion(methods, against):
        chosen = "--methods", methods, "--against", against, "--neighbours", 0
        return evaluate(folder, "--tasks", "backers", "--protocol", "random", "--folds", 1, *chosen).split(
            "\n"
        )[0]

    assert "Against random, personalrank clearly did better." in conclusion("personalrank", "random")
    assert "Against ease, random clearly did worse." in conclusion("random", "ease")
    assert "between personalrank and graph-cf could be chance." in conclusion("personalrank", "graph-cf")


def test_stored_data_gives_what_its_files_give(evaluate, folder):
    deployment = Deployment.open(Settings())
    import_paths(deployment, [folder])
    deployment.database.close()
    stored, from_files = (json.loads(evaluate(*where, *QUICK, "--json", "-")) for where in ((), (folder,)))
    assert stored["tasks"] == from_files["tasks"]


def test_a_folder_stays_out_of_the_configured_database(evaluate, folder, monkeypatch, tmp_path):
    monkeypatch.setenv("CROWDREC_DATABASE_URL", f"sqlite:///{tmp_path / 'live.db'}")
    monkeypatch.setenv("CROWDREC_DAMPING", "0.5")
    assert json.loads(evaluate(folder, *QUICK, "--methods", "popularity", "--json", "-"))["damping"] == 0.5
    assert not list(tmp_path.iterdir())


def test_one_case_and_a_rejected_row_still_make_a_report(evaluate, tmp_path):
    rows = ["a,p,2024-03-01", "b,q,2024-03-01", "a,q,2024-03-02", "b,p,never"]
    (tmp_path / "pledges.csv").write_text("\n".join(["backer_id,project_id,created_at", *rows]))
    printed = evaluate("pledges.csv", "--protocol", "replay", "--html", "out.html")
    assert "1 case from 1 backer" in printed
    assert "Rows of pledges.csv left out: 1." in printed
    assert "svg" in Page(tmp_path / "out.html").tags


@pytest.fixture
def four_visits(tmp_path):
    """Newcomers back the less popular project at 12:00 on 13 March."""
    rows = ["a,p,2024-03-01", "b,p,2024-03-01", "b,q,2024-03-01"]
    rows += [f"{backer},q,2024-03-13T12:00:00Z" for backer in "wxyz"]
    (tmp_path / "pledges.csv").write_text("\n".join(["backer_id,project_id,created_at", *rows]))
    return (
        "pledges.csv",
        "--protocol",
        "replay",
        "--methods",
        "popularity",
        "--limit",
        1,
        "--logged",
        "shown.csv",
    )


def test_a_visit_is_scored_with_the_latest_logged_list_before_it(evaluate, four_visits, tmp_path):
    rows = [
        "Shown in March",
        "User ID;Shown at;Campaign;Position",
        "w;13.03.2024 12:10;p;1",
        "w;13.03.2024 12:50;p;2",
        "w;13.03.2024 12:50;q;1",  # a hit
        "x;13.03.2024 12:55;p;1",
        "x;13.03.2024 12:55;q;2",  # second
        "x;13.03.2024 13:00;q;1",  # shown with the receipt
        "y;13.03.2024 11:59;q;1",  # too early
        "z;13.03.2024 12:59;q;first",
        "stranger;13.03.2024 12:59;unknown;1",
    ]
    (tmp_path / "shown.csv").write_text("\r\n".join(rows), "utf-8-sig")
    printed = evaluate(*four_visits, "--timezone", "Europe/Paris", "--json", "out.json", "--html", "out.html")
    result = json.loads((tmp_path / "out.json").read_text())
    paired = result["logged"]["first-visits"]
    assert (paired["cases"], paired["against"], result["tasks"]["first-visits"]["cases"]) == (2, "logged", 4)
    assert {name: one["metrics"]["mrr"]["value"] for name, one in paired["methods"].items()} == {
        "logged": 0.75,
        "popularity": 0.5,
    }
    for text in (printed, " ".join(Page(tmp_path / "out.html").texts)):
        assert "First visits with a logged list (2 of 4 cases)" in text
        assert "in 0 visits of 100, against 50 for logged" in text
        assert "favour the logged lists" in text
        assert "Rows of shown.csv left out: 1. Line 10: Position" in text


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("backer_id,time,project_id\nw,2024-03-13,q", "has no rank column"),
        ("backer_id,time,project_id,rank", "no usable row"),
        ("backer_id,time,project_id,rank\nw,03/04/2024,q,1", "give --dates"),
        ("backer_id,time,project_id,rank\nw,2024-03-12,q,1", "No visit had a logged list"),
    ],
)
def test_logs_that_cannot_be_used_say_why(evaluate, four_visits, tmp_path, text, outcome):
    (tmp_path / "shown.csv").write_text(text)
    assert outcome in evaluate(*four_visits)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "no pledges to evaluate on"),
        (("nowhere",), "no such file or folder"),
        (("--methods", "default,best"), "no method 'best'"),
        (("--html", "missing/out.html"), "the folder missing does not exist"),
        (("--logged", "nowhere.csv"), "no such file"),
        (("--timezone", "Asia/Tokyo"), "for the file of --logged"),
        (("--json", "."), "is a folder"),
        (("--json", "out", "--html", "out"), "the same file"),
    ],
)
def test_a_mistake_gets_one_line(evaluate, arguments, cause):
    assert re.fullmatch(f"crowdrec: .*{cause}.*", evaluate(*arguments))


def test_the_forecast_is_reported_even_where_no_list_can_be(evaluate, tmp_path):
    events = list(events_of(campaigns(80, 200, end=START), START + 99 * DAY))
    for kind in ("project", "pledge"):
        records = (one["data"] for one in events if one["type"] == kind)
        anonymous = (record | {"backer_id": None} if kind == "pledge" else record for record in records)
        (tmp_path / f"{kind}s.jsonl").write_text("\n".join(map(json.dumps, anonymous)))
    printed = evaluate(".", "--folds", 2, "--json", "out.json", "--html", "out.html")
    result, page = json.loads((tmp_path / "out.json").read_text())["forecast"], Page(tmp_path / "out.html")
    assert (result["campaigns"], list(result["stages"])) == (40, ["10%", "25%", "50%", "75%"])
    assert sum(one["cases"] for one in result["calibration"]) == result["overall"]["cases"] == 160
    brier = "{value:.3f}".format(**result["overall"]["brier"]["forecast"])
    assert re.search(rf"^all +{brier}", printed, re.MULTILINE)
    assert any(text.startswith(brier) for text in page.texts)
    assert page.tags.count("svg") == 2
    assert "Left out the lists: " in printed
    assert "it takes 10 ended campaigns" in evaluate(".", "--tasks", "forecast", "--from", "2030-01-01")
