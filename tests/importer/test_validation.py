"""Files and HTTP share one definition of a valid record."""

import json
import random

import pytest

from app.domain.records import Backer, Group, Pledge, Project, derive_pledge_id, plain_fields
from app.domain.rows import MAX_GROUP_SIZE
from tests.importing import causes, counts

CONTENT = "project_id", "backer_id", "group_id", "amount", "reward_id", "created_at"
IDS = ["a", "007", 7, "a/b", "Film & Vidéo", 10**30], [None, ".", "a\nb", "x" * 257, True, ["a"]]
TEXTS = ["Lisbon", None, "", 5, " x "], ["x" * 2001, "a\0"]
MONEY = [5, "5.00", 0.1, "1e3", None, "0.1234567890123456789012"], [-1, "NaN", "1e70", "five"]
TIMES = (
    ["2026-01-02", "2026-01-02T03:04:05.678+05:30", 1_790_000_000, None],
    ["1899-01-01", "2026-02-30", "x"],
)
REWARDS = [[], [{"id": 1, "limit": 5}]], [[{"id": 1}, {"id": "1"}], [{"id": 1, "limit": -1}], [{"limit": 1}]]
FIELDS = {
    Project: {
        "title": TEXTS,
        "creator_id": IDS,
        "goal": MONEY,
        "deadline": TIMES,
        "rewards": REWARDS,
        "state": (["live", "failed"], ["?"]),
    },
    Pledge: {
        "project_id": IDS,
        "backer_id": IDS,
        "group_id": ([None, None, "g"], [".."]),
        "amount": MONEY,
        "currency": (["eur", None], ["\0"]),
        "created_at": TIMES,
    },
    Backer: {"location": TEXTS, "social": ([True, "no", None], ["maybe"])},
}


@pytest.mark.parametrize("record", FIELDS)
def test_a_file_stores_just_what_the_record_accepts(importer, record):
    choose, table = random.Random(0), f"{record.__name__.lower()}s"
    bodies = [
        {"id": f"r{number}"}
        | {name: choose.choice(pools[choose.random() < 0.15]) for name, pools in FIELDS[record].items()}
        for number in range(600)
    ]
    for body in bodies[::2] if record is Pledge else ():
        del body["id"]
    expected = {}
    for body in bodies:
        try:
            valid = record(**body)
        except ValueError:
            continue
        key = valid.id
        if key is None:
            first = derive_pledge_id(*(getattr(valid, name) for name in CONTENT))
            key = next(key for key in (first, *(f"{first}-{n}" for n in range(2, 9))) if key not in expected)
        expected[key] = valid.row(key)[: len(plain_fields(record)) - 1]
    importer.load(f"{table}.jsonl", "\n".join(map(json.dumps, bodies)), anonymous=("",))
    assert 100 < len(expected) < 550
    assert importer.rows(table) == sorted(expected.values())


def test_every_rule_about_a_whole_record_is_known_to_the_import():
    """Files are checked field by field, so `validation.py` must be told of each of these."""
    rules = {name for record in (*FIELDS, Group) for name in record.__pydantic_decorators__.model_validators}
    assert not rules


def test_a_group_in_a_file_is_no_larger_than_over_http(importer):
    rows = "".join(f"huge,b{number}\n" for number in range(MAX_GROUP_SIZE + 1))
    summary = importer.load("memberships.csv", f"group_id,backer_id\n{rows}small,b1\n")
    assert counts(summary) == (1, 0, 0, 0, MAX_GROUP_SIZE + 1)
    assert "at most 5,000" in causes(summary)[2]
