import gzip
import json
import tracemalloc

import pytest

from app.domain.errors import InvalidError
from app.importer import csv_reader
from app.importer.lines import MAX_RECORD_LENGTH
from tests.importing import causes

MEGABYTE = gzip.compress(b"x" * 1_000_000)
LONG = "x" * (2 * MAX_RECORD_LENGTH + 5)


@pytest.mark.parametrize(
    ("name", "opening", "message"),
    [
        ("projects.csv.gz", "", "line 1 has over 64,000,000 characters"),
        ("projects.csv.gz", 'id,title\na,"Open\nb,', "line 3 has over 64,000,000 characters"),
        ("projects.jsonl.gz", '{"id": 1}\n{"id": "', "line 2 has over 64,000,000 characters"),
        ("projects.json.gz", '[{"id": 1}, {"id": "', "a record.* of over 64 MB"),
    ],
)
def test_a_huge_line_is_refused_without_being_held_or_read_to_its_end(importer, name, opening, message):
    path = importer.save(name, gzip.compress(opening.encode()) + MEGABYTE * 600 + b"never reached")
    tracemalloc.start()
    try:
        with pytest.raises(InvalidError, match=message):
            importer.run(path)
        assert tracemalloc.get_traced_memory()[1] < 60_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("projects.csv", ["id,title", f"a,{LONG}", "b,Kept", ",No id"]),
        ("projects.csv", ["id,title", " " * len(LONG) + "a,Late", "b,Kept", ",No id"]),
        ("projects.jsonl", ['{"id": "b"}', f'{{"id": "a", "title": "{LONG}"}}', "", '{"title": "No id"}']),
    ],
    ids=["csv", "spaces", "jsonl"],
)
def test_a_long_line_costs_only_its_row(importer, name, lines):
    found = causes(importer.load(name, "\n".join(lines)))
    assert list(found) == [2, 4] and "under 2,000,000 characters" in found[2]
    assert importer.rows("projects", "id") == ["b"]


def test_json_on_one_line_may_be_longer_than_a_record(importer):
    records = [{"id": number, "story": "#" * 100_000} for number in range(50)]
    for whole in (records, {"projects": records}):
        importer.clear()
        assert importer.load("projects.json", "\ufeff" + json.dumps(whole)).files[0].new == 50


def test_an_object_that_holds_the_records_is_read_up_to_its_limit(importer):
    records = [{"id": 10**30 + 1}, {"id": 2, "story": "x" * 60_000_000}, {"id": 3}]
    found = causes(importer.load("projects.json", json.dumps({"projects": records})))
    assert found == {2: "the record is too long: it may have 16 MB"}
    assert importer.rows("projects", "id") == [str(10**30 + 1), "3"]


def test_quotes_that_never_close_are_not_followed_to_the_end_of_the_file():
    following = enumerate(['a","b\n'] * 1_000)
    header, taken = csv_reader.Header("id,title\n", ",", ["id", "title"], {2}), []
    with pytest.raises(ValueError, match="stray quote"):
        csv_reader._read_record('a,"b\n', following, taken, header, verbatim=False)
    assert len(taken) == 3
