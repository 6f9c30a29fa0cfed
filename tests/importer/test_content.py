"""Descriptions, tags, attributes and interactions, as files give them."""

import json

import pytest

from app.exporter.dump import dump
from tests.importing import causes, counts


def loaded(importer, field):
    return [text and json.loads(text) for text in importer.rows("projects", field)]


@pytest.mark.parametrize(
    "cell",
    [
        "sci fi, art",
        "sci fi|art|",
        "sci fi; art",
        '["sci fi", "art"]',
        "['sci fi', 'art']",
        '{"sci fi",art}',
        '[{"name": "sci fi"}, {"name": "art"}]',
    ],
)
def test_tags_in_a_cell(importer, cell):
    quoted = cell.replace('"', '""')
    importer.load("projects.csv", f'id,Keywords,Story\na,"{quoted}",Long ago\nb,,\nc,solo,\n')
    assert loaded(importer, "tags") == [["sci fi", "art"], None, ["solo"]]
    assert importer.rows("projects", "description") == ["Long ago", None, None]


ATTRIBUTES = {"adult": False, "zip": "007", "weight": 1.5, "ships": ["FR", "DE"]}


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("projects.jsonl", json.dumps({"id": 1, "attributes": ATTRIBUTES}), {}),
        ("projects.tsv", f"id\tattributes\n1\t{json.dumps(ATTRIBUTES)}\n", {}),
        (
            "projects.tsv",
            "id\tattributes\tAttributes.adult\tattributes.zip\tattributes.ships\tattributes.none\n"
            '1\t{"weight": 1.5}\tFALSE\t007\t["FR","DE"]\t\n',
            {},
        ),
        (
            "projects.csv",
            "id,Postcode,Kilos,Ships to\n1,007,1.5,FR DE\n",
            {
                "columns": {
                    "attributes.zip": "Postcode",
                    "attributes.weight": "Kilos",
                    "attributes.ships": "Ships to",
                },
                "constants": {"attributes.adult": "false"},
                "lists": {"attributes.ships": " "},
            },
        ),
    ],
)
def test_attributes(importer, name, text, options):
    summary = importer.load(name, text, **options)
    assert (loaded(importer, "attributes"), summary.files[0].ignored) == ([ATTRIBUTES], [])


def test_a_bad_attribute_costs_only_its_row(importer):
    text = 'id\tattributes\tattributes.site\n1\t{"goal": 1}\tfr\n2\t{"cut\tfr\n3\t{}\tfr\n'
    assert list(causes(importer.load("projects.tsv", text))) == [2, 3]
    assert loaded(importer, "attributes") == [{"site": "fr"}]


EVENTS = """Visitor ID,Campaign ID,Event Type,Timestamp
v1,p,page_view,2027-01-02 10:00
v1,p,Begin Checkout,2027-01-02 10:01
v2,p,favourite,2027-01-02 10:02
v2,p,hover,2027-01-02 10:03
anonymous,p,view,2027-01-02 10:04
v3,p,view,2999-01-01 00:00
"""


def test_interactions(importer):
    summary = importer.load("analytics.csv", EVENTS)
    assert summary.totals.states["interactions"] == {"view": 1, "checkout": 1, "follow": 1}
    assert "--state WORD=view|" in causes(summary)[5] and "ahead" in causes(summary)[7]
    assert counts(importer.load("analytics.csv", EVENTS, states={"hover": "impression"})) == (1, 0, 3, 0, 2)


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_a_dump_gives_them_all_back(importer, tmp_path, file_format):
    project = {
        "id": 1,
        "tags": ["a, b", "[c]"],
        "attributes": {"n": "12", **ATTRIBUTES},
        "embedding": [0.1, -2],
    }
    importer.load("projects.jsonl", json.dumps(project))
    importer.load("pledges.csv", "project,user,amount\n1,,5\n1,,5\n1,guest,5\n", anonymous=("",))
    importer.load("interactions.csv", EVENTS)
    dump(importer.deployment, tmp_path / "first", file_format)
    importer.clear()
    assert not importer.run(tmp_path / "first").rejected
    for path in dump(importer.deployment, tmp_path / "second", file_format):
        assert path.read_bytes() == (tmp_path / "first" / path.name).read_bytes()
    assert loaded(importer, "tags") == [project["tags"]] and len(importer.rows("pledges")) == 3
