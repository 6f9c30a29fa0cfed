import csv
import gzip
import io
import json
import unicodedata

import duckdb
import pytest

from app.domain.errors import InvalidError
from app.domain.records import Project
from tests.importing import causes

RECORDS = [
    {
        "id": "007",
        "title": 'A "pocket" synth, v2',
        "category": "Vidéo",
        "goal": "1234.5",
        "deadline": "2027-01-31T18:00:00Z",
    },
    {
        "id": "7",
        "title": "Two\nlines; here",
        "category": None,
        "goal": "12000",
        "deadline": "2027-02-03T00:00:00Z",
    },
    {"id": "p3", "title": '12" vinyl', "category": "Music", "goal": None, "deadline": None},
]
EXPECTED = [Project(**record).row(record["id"])[:-2] for record in RECORDS]
HEADER, ROWS = list(RECORDS[0]), [list(record.values()) for record in RECORDS]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


CSV, JSONL = table(), lines(RECORDS)
SAVED = {
    "plain.csv": CSV,
    "windows.csv": "\ufeff" + table(quoting=csv.QUOTE_ALL).replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "mixed-ends.csv": CSV.replace("\n", "\r\n", 2).rstrip(),
    "german.csv": "sep=;\n"
    + table(delimiter=";").replace("1234.5", "1.234,50").replace("2027-02-03T00:00:00Z", "3.2.2027"),
    "tabs.tsv": table(delimiter="\t"),
    "pipes.txt": table(delimiter="|"),
    "titled.csv": '# Exported today\nAll "projects, 2027,,,,\n,,,,\n' + CSV,
    "gaps.csv": table([HEADER, [], ROWS[0], ["  "], [""] * 5, *ROWS[1:], [""] * 5, []]),
    "header-words.csv": table([["Campaign ID ", "Name", "CATEGORY", "Goal ($)", "End Date"], *ROWS]),
    "reordered.csv": table([["", *row[::-1], "remark"] for row in (HEADER, *ROWS)]),
    "trailing.csv": table([[*row, ""] for row in (HEADER, *ROWS)]),
    "trailing-rows.csv": table([HEADER, *([*row, ""] for row in ROWS)]),
    "spaced.csv": CSV.replace('007,"', '007, "').replace(",Music,", ", Music ,"),
    "typed-inch.csv": CSV.replace('"12"" vinyl"', '12" vinyl'),
    "totals.csv": CSV + "Total,,,13234.5,\n",
    "joined.csv": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "kept-zeros.csv": CSV.replace("007", '="007"'),
    "macos.csv": unicodedata.normalize("NFD", CSV),
    "packed[1].csv.gz": gzip.compress(CSV.encode()),
    "plain.jsonl": JSONL,
    "windows.ndjson": "\ufeff" + JSONL.replace("\n", "\r\n \r\n"),
    "numbers.jsonl": JSONL.replace('"7"', "7").replace('"1234.5"', "1.2345e3").replace('"12000"', "12000"),
    "lines.json": "// exported today\n" + JSONL,
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "array.json": json.dumps(RECORDS),
    "indented.jsonl": json.dumps(RECORDS, indent=2),
    "stream.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "answer.json": json.dumps({"total": 3, "results": RECORDS}, indent=2),
    "answer-lines.json": '{"results": [' + ",\n".join(map(json.dumps, RECORDS)) + "\n]}",
    "crawl.json": lines({"table_id": 1, "robot_id": 2, "data": record} for record in RECORDS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_saved_another_way_gives_the_same_records(importer, name):
    assert causes(importer.load(name, SAVED[name])) == {}
    assert importer.rows("projects") == EXPECTED


def test_parquet_with_types_of_its_own(importer):
    query = """SELECT 12.0::DOUBLE AS id, {'id': 7} AS creator, 10.50::DECIMAL(9, 2) AS goal,
        TIMESTAMPTZ '2027-01-01 02:00:00+01' AS launched, TIMESTAMP_NS '2027-01-01 03:00:00' AS deadline,
        [{'id': 1, 'limit': 5, 'title': 'x'}] AS rewards"""
    duckdb.execute(f"COPY ({query}) TO '{importer.folder / 'typed.parquet'}'")
    importer.run(importer.folder / "typed.parquet", timezone="+02:00")
    one_o_clock = 1_798_765_200_000_000
    found = importer.rows("projects", "id", "creator_id", "goal", "launched_at", "deadline")
    assert found == [("12", "7", "10.5", one_o_clock, one_o_clock)]
    assert importer.rows("rewards") == [("12", "1", 5, None)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_an_option_that_the_error_names(importer, encoding):
    with pytest.raises(InvalidError, match="--encoding"):
        importer.load("projects.csv", CSV.encode(encoding))
    importer.load("projects.csv", CSV.encode(encoding), encoding=encoding)
    assert importer.rows("projects") == EXPECTED


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('x,"Never closed,5', "stray quote"),
        ('x,"Big" idea,5', "stray quote"),
        ("x,Maps, folded,5", "4 cells where the header has 3"),
        ("x,Maps, folded,", "4 cells where the header has 3"),
        ("x,5", "2 cells where the header has 3"),
        ("x,5,Maps", "goal: not a number (found 'Maps')"),
        (",Maps,5", "id: it is empty"),
        ("x,Ma\0ps,5", "no NUL"),
        ("1.23457E+11,Maps,5", "a spreadsheet has rounded this id"),
        ("x,Maps,-5", "negative"),
    ],
)
def test_a_bad_row_takes_no_neighbour_with_it(importer, bad, cause):
    text = f'Report\nid,title,goal\na,"Two\nlines",1\n\n{bad}\nb,Plain,2\nc,"Quoted, too",3\n{bad}\nd,Last,4'
    found = causes(importer.load("projects.csv", text))
    assert list(found) == [6, 9]
    assert all(cause in message for message in found.values())
    assert importer.rows("projects", "title") == ["Two\nlines", "Plain", "Quoted, too", "Last"]


def test_two_stray_quotes_are_not_one_long_cell(importer):
    summary = importer.load("projects.csv", 'id,title,goal\na,"Open,1\nb,Plain,2\nc,Vinyl 12",3\n')
    assert list(causes(summary)) == [2]
    assert importer.rows("projects", "title") == ["Plain", 'Vinyl 12"']


@pytest.mark.parametrize("mark", "\t;|")
def test_quotes_are_text_in_a_file_that_quotes_nothing(importer, mark):
    titles = ['"Owl" the film', '"Never closed', 'A 7" single', '"Tide" and "Ebb"']
    text = f"id{mark}title{mark}goal\n" + "".join(
        f"{n}{mark}{title}{mark}5\n" for n, title in enumerate(titles)
    )
    importer.load("projects.csv", text)
    assert importer.rows("projects", "title") == titles


def test_a_stray_quote_far_from_any_other(importer):
    rows = "".join(f"p{number},Title number {number}\n" for number in range(10_000))
    summary = importer.load("projects.csv", f'id,title\nx,"Open\n{rows}')
    assert (summary.files[0].new, list(causes(summary))) == (10_000, [2])


def test_bad_json_lines(importer):
    bad = ['{"id": "cut', "[1]", '{"id": true}', '{"id": "x", "title": ["a"]}', '{"title": "No id"}']
    summary = importer.load("projects.jsonl", "\n".join([bad[0], '{"id": 1}', "", *bad[1:], '{"id": 2}']))
    assert list(causes(summary)) == [1, 4, 5, 6, 7]
    assert importer.rows("projects", "id") == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("projects.csv", "", "it is empty"),
        ("projects.jsonl", "\n", "it is empty"),
        ("projects.json", '{"projects": [{"id": 1},]}', "a trailing comma after"),
        ("projects.json", '{\n"projects": [\n{"id": 1}\n],\n}', "a trailing comma after"),
        ("projects.json", '[\n{"id": 1},\n]', "a trailing comma"),
        ("projects.xlsx", "PK", "cannot be read as a workbook"),
        ("projects.csv.gz", gzip.compress(CSV.encode())[:-20], "not a whole gzip file"),
        ("projects.parquet", "PAR1 and no more", "not a whole Parquet file"),
        ("projects.json", '[{"id": 1}, {"id"', "not valid JSON"),
        ("all.json", '{"projects": [{"id": 1}], "pledges": [{"id": 2}]}', "several lists"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(importer, name, content, message):
    with pytest.raises(InvalidError, match=f"{name}: .*{message}"):
        importer.load(name, content)


def test_ids_that_pandas_wrote_as_floats(importer):
    importer.load("pledges.csv", "project_id,backer_id,group_id\n1.0,12.0,\n1.5,,3.0\n")
    found = importer.rows("pledges", "project_id", "backer_id", "group_id")
    assert sorted(found) == [("1.0", "12", None), ("1.5", None, "3")]
