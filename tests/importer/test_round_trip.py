"""A dump in any format gives back exactly what was stored."""

import csv
import random
from contextlib import suppress

import pytest
from pydantic import ValidationError

from app.domain.records import Backer, Pledge, Project
from app.exporter.dump import dump
from app.store.sql import records, tables
from app.store.sql.writers import writer_of

KINDS = ("projects", "rewards", "backers", "pledges")
ODD = [
    *("=1+1", "-5", "+1", "@x", "'=x", "''=x", "'tis", "'", "' =x", "\uff1d1", '="007"', "NULL", "\\N", "NA"),
    *("12.0", "1.23457E+11", "Total", "€", "US$", "kr.", "e\u0301", "a\xa0b", "\ufeffx", "#x", "```", '"'),
    *("a\r\nb", "a\rb", "a\n\nb", "a\u2028b", "a\x85b", "a\x1ab", "a\x01b", '{"id": 1}', "[1]", "a, b"),
    *("id,title,name,goal,state\nx", "x" + ",x" * 12 + "\n" + "x," * 12 + "x", ",", ";", "\t", " ", "\\"),
]


def store(importer, texts):
    """Each field of a record gets the next text that its rule accepts."""

    def valid(field):
        for text in texts:
            with suppress(ValidationError):
                return getattr(Project(**{field: text}), field)
        return None

    projects, backers, pledges = {}, {}, {}
    while (key := valid("id")) is not None:
        about = {field: valid(field) for field in ("title", "category", "location", "currency", "creator_id")}
        projects[key] = Project(**about, goal="1.234", rewards=[{"id": key}]).row(key)
        backers[key] = Backer(location=about["location"]).row(key)
        pledges[key] = Pledge(project_id=key, backer_id=key, reward_id=key, amount="1.234").row(key)
    with importer.write() as write:
        records.put_whole_projects(write, list(projects.values()))
        writer_of(tables.backers).put(write, list(backers.values()))
        records.put_pledges(write, list(pledges.values()))


def assert_round_trip(importer, folder, file_format):
    stored = [importer.rows(kind) for kind in KINDS]
    dump(importer.deployment, folder, file_format)
    importer.clear()
    summary = importer.run(*(folder / f"{kind}.{file_format}" for kind in KINDS))
    assert not summary.rejected and not any(file.ignored or file.notes for file in summary.files)
    assert [importer.rows(kind) for kind in KINDS] == stored


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_any_text_comes_back_as_it_was(importer, tmp_path, file_format):
    chance = random.Random(11)
    mixed = ["".join(chance.choices(ODD, k=chance.randint(1, 4))) for _ in range(6_000)]
    store(importer, iter([text for text in ODD for _ in range(12)] + mixed))
    assert len(importer.rows("projects")) > 500
    assert_round_trip(importer, tmp_path, file_format)


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_a_whole_column_of_odd_values_is_not_altered(importer, tmp_path, file_format):
    with importer.write() as write:
        project = Project(creator_id="12.0", location='{"name": "Oslo"}', rewards=[{"id": "1.0"}])
        records.put_whole_projects(write, [project.row("7.0")])
    assert_round_trip(importer, tmp_path, file_format)


def test_no_cell_of_a_csv_dump_is_a_formula_even_after_a_spreadsheet_saves_it(importer, tmp_path):
    texts = ["'=x", "'tis", "+1", "-5", "=1+1", "@x"]
    with importer.write() as write:
        writer_of(tables.backers).put(write, [Backer(location=text).row(text) for text in texts])
    dump(importer.deployment, tmp_path, "csv")
    dumped = (tmp_path / "backers.csv").read_text()
    disarmed = ["''=x", "'tis", "'+1", "'-5", "'=1+1", "'@x"]
    assert [row[:2] for row in csv.reader(dumped.splitlines()[1:])] == [[text, text] for text in disarmed]
    importer.clear()
    importer.load("backers.csv", "\ufeff" + dumped.replace(",", ";").replace("\n", "\r\n"))
    assert importer.rows("backers", "id") == importer.rows("backers", "location") == texts


def test_other_files_and_older_dumps_keep_their_apostrophes(importer):
    importer.load("backers.csv", "id,location,social,updated_at\n'=x,'-5,,\n=1+1,'tis,,\n")
    assert importer.rows("backers", "id", "location") == [("'=x", "'-5"), ("=1+1", "'tis")]
