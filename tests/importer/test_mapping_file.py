import tomllib

import pytest

from app.domain.errors import InvalidError
from app.domain.values import to_iso

HEADER = "Who,Campaign,Amount (cents),Date,Status,Note\n"


@pytest.fixture
def mapping(importer, tmp_path):
    (tmp_path / "gifts-2026-03-13.csv").write_text(HEADER + 'Nemo,p,"250,0",13/03/2026,bezahlt,\n')
    (tmp_path / "rates.csv").write_text("day,rate\n1,2\n")
    options = {"columns": {"backer_id": "Who"}, "states": {"bezahlt": "active"}, "anonymous": ("Nemo",)}
    importer.run(
        tmp_path, **options, constants={"currency": "EUR"}, save_mapping=tmp_path / "m.toml", dry_run=True
    )
    return tmp_path / "m.toml"


def test_what_was_decided_reads_the_next_export_the_same_way(importer, tmp_path, mapping):
    assert tomllib.loads(mapping.read_text())["rates.csv"] == {"kind": "skip"}
    rows = "u1,p,1.000,01/04/2026,bezahlt,,7\nNemo,q,5,02/04/2026,refunded,,7\n"
    (tmp_path / "gifts-2026-04-02.csv").write_text(HEADER.replace("Note", "Note,group_id") + rows)
    importer.run(tmp_path, mapping=mapping)
    stored = importer.rows("pledges", "created_at", "backer_id", "group_id", "amount", "currency", "state")
    assert [(to_iso(time)[:10], *rest) for time, *rest in sorted(stored)] == [
        ("2026-03-13", None, None, "2.5", "EUR", "active"),
        ("2026-04-01", "u1", None, "10", "EUR", "active"),
        ("2026-04-02", None, None, "0.05", "EUR", "refunded"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gifts-2.csv", HEADER.replace("Date", "Day"), "created_at=Date"),
        ("gifts-2.csv", HEADER.replace("Who", "donor"), "backer_id"),
        ("projects.csv", "id,title\n", "no section for projects.csv"),
        ("m.toml", '["*"]\nkinds = "pledges"', "kinds"),
        ("m.toml", '["*"]\nkind = pledges', "m.toml.*line 2"),
    ],
)
def test_a_change_stops_the_job(importer, tmp_path, mapping, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidError, match=message):
        importer.run(tmp_path, mapping=mapping)
    assert importer.rows("pledges") == []


def test_options_do_not_mix_with_a_mapping(importer, tmp_path, mapping):
    with pytest.raises(InvalidError, match="say timezone in"):
        importer.run(tmp_path, mapping=mapping, timezone="Asia/Tokyo")
