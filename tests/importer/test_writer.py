import csv
import gzip
import json

import duckdb
import numpy as np
import pytest

from app.domain.errors import InvalidError
from app.store.files.engine import open_engine
from app.store.files.writer import write_file

SCHEMA = {"id": "text", "rank": "integer", "score": "number", "new": "boolean", "at": "time"}
BATCHES = [
    {
        "id": ["007", 'a,"b"\n'],
        "rank": [None, 2**40],
        "score": [0.5, None],
        "new": [True, None],
        "at": [0, None],
    },
    {"id": [], "rank": [], "score": [], "new": [], "at": []},
    {"id": [None], "rank": np.array([3]), "score": np.array([np.nan]), "new": [0], "at": [1_500_000]},
]


def test_values_and_their_order_survive(tmp_path):
    for name in ("it's.jsonl.gz", "out.parquet"):
        assert write_file(tmp_path / name, SCHEMA, BATCHES) == 3
    assert [list(json.loads(line).values()) for line in gzip.open(tmp_path / "it's.jsonl.gz")] == [  # noqa: SIM115
        ["007", None, 0.5, True, "1970-01-01T00:00:00Z"],
        ['a,"b"\n', 2**40, None, None, None],
        [None, 3, None, False, "1970-01-01T00:00:01.5Z"],
    ]
    found = duckdb.execute('SELECT id, epoch_us("at") FROM read_parquet(?)', [str(tmp_path / "out.parquet")])
    assert found.fetchall() == [("007", 0), ('a,"b"\n', None), (None, 1_500_000)]


@pytest.mark.parametrize("safe", [True, False])
def test_formulas_are_escaped_only_on_request(tmp_path, safe):
    texts = ["=1+1", "+x", "-x", "@x", " =x", "\tx"]
    batch = {"text": [*texts, "a=b"], "number": [-1] * 7}
    write_file(tmp_path / "out.csv", {"text": "text", "number": "integer"}, [batch], formula_safe=safe)
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[1:] == [*(["'" * safe + text, "-1"] for text in texts), ["a=b", "-1"]]


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def failing():
        yield BATCHES[0]
        raise KeyboardInterrupt

    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_file(path, SCHEMA, failing())
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "old")]


def test_an_unknown_ending_is_named(tmp_path):
    with pytest.raises(InvalidError, match=r"must end in one of \.parquet"):
        write_file(tmp_path / "out.xlsx", SCHEMA, [])


def test_duckdb_fetches_no_extensions():
    with open_engine() as engine:
        assert (
            engine.run("SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'")
            == [("false",)] * 2
        )
