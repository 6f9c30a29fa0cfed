from datetime import UTC
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from app.domain.errors import InvalidError
from app.domain.values import to_iso, to_micros
from app.importer.times import time_readings
from app.importer.values import count_readings, number_readings
from tests.importing import causes


@pytest.mark.parametrize(
    "text",
    [
        *(
            "1234.5",
            "1,234.50",
            "1.234,5",
            "1234,50",
            "1\u00a0234,5",
            "1\u202f234,5 €",
            "1'234.5",
            "$1,234.5",
        ),
        *("EUR 1234,5", "R$ 1.234,50", "1.2345E+03", "+1234.5", "\uff11\uff12\uff13\uff14.5"),
    ],
)
def test_a_number_with_one_reading(text):
    assert set(number_readings(text).values()) == {Decimal("1234.5")}


@pytest.mark.parametrize(
    "text", ["-5", "(5)", "5-", "NaN", "inf", "1,23,4", "1.2.3", "5k", ".", "1e99999", "5%"]
)
def test_what_is_no_amount(text):
    with pytest.raises(ValueError, match="number"):
        number_readings(text)


def test_groups_of_digits():
    assert number_readings("1,234") == {"point": 1234, "comma": Decimal("1.234")}
    assert number_readings("12,34,567") == {"point": 1234567}
    assert number_readings("0,234") == {"comma": Decimal("0.234")}
    assert count_readings("1.500") == {"comma": 1500}


@pytest.mark.parametrize(
    "text",
    [
        *(
            "31/01/2024 18:30",
            "1/31/24 6:30 PM",
            "31.01.2024, 18:30:00",
            "2024/1/31 18:30",
            "31-Jan-24 18:30",
        ),
        *("January 31st, 2024 at 6:30pm", "Wed, 31 Jan 2024 18:30:00 GMT", "2024-01-31 18:30:00 UTC"),
        *("2024-01-31 19:30:00+01", "2024-01-31T13:30:00.000-0500", "20240131183000"),
        *("1706725800", "1706725800.0", "1706725800000", "1706725800000000", "1706725800000000000"),
    ],
)
def test_a_time_with_one_reading(text):
    assert [to_iso(to_micros(moment)) for moment in time_readings(text, UTC).values()] == [
        "2024-01-31T18:30:00Z"
    ]


@pytest.mark.parametrize(
    "text", ["31/02/2024", "24-01-31", "1.7E+09", "2024-01-31 18:30 CST", "1/31/24 13:00 pm", "soon"]
)
def test_what_is_no_time(text):
    with pytest.raises(ValueError, match="not a date"):
        time_readings(text, UTC)


def test_midnight_and_noon_in_a_zone():
    times = (
        time_readings(f"2024-07-01 12:00 {half}", ZoneInfo("Europe/Paris"))[None] for half in ("AM", "PM")
    )
    assert [to_iso(to_micros(moment)) for moment in times] == ["2024-06-30T22:00:00Z", "2024-07-01T10:00:00Z"]


def column(name, *cells, separator=";"):
    return f"id{separator}{name}\n" + "".join(
        f'p{row:03}{separator}"{cell}"\n' for row, cell in enumerate(cells)
    )


@pytest.mark.parametrize(
    ("text", "options", "goals"),
    [
        (column("goal", "1.234", "12,5"), {}, ["1234", "12.5"]),
        (column("goal", "1,234", "12.5"), {}, ["1234", "12.5"]),
        (column("goal", "$1,234", "$500"), {}, ["1234", "500"]),
        (column("goal", "1.234", "1.500", separator=","), {}, ["1.234", "1.5"]),
        (column("goal", "1.234", "1.500"), {"decimal": "comma"}, ["1234", "1500"]),
        (column("goal", "1.234", "1.500"), {"decimal": "point"}, ["1.234", "1.5"]),
        (column("goal", "12.5", "12,5"), {"decimal": "comma"}, ["12.5"]),
        (column("goal", "NULL", "\\N", "NA"), {}, [None] * 3),
        ("id;goal;pledged\np1;1.500;7,25\n", {}, ["1500"]),
    ],
)
def test_the_file_or_an_option_settles_the_decimal_mark(importer, text, options, goals):
    importer.load("projects.csv", text, **options)
    assert importer.rows("projects", "goal") == goals


def test_json_numbers_are_never_in_doubt(importer):
    importer.load("projects.jsonl", '{"id": 1, "goal": 1.234}\n{"id": 2, "goal": "1.234,5"}', decimal="comma")
    assert importer.rows("projects", "goal") == ["1.234", "1234.5"]


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["03/04/2024", "13/04/2024"], {}, "2024-04-03T00:00:00Z"),
        (["03/04/2024", "04/13/2024"], {}, "2024-03-04T00:00:00Z"),
        (["03.04.2024", "04.04.2024"], {}, "2024-04-03T00:00:00Z"),
        (["04/04/2024"], {}, "2024-04-04T00:00:00Z"),
        (["03/04/2024"], {"dates": "month-first"}, "2024-03-04T00:00:00Z"),
        (["45385,5"], {"dates": "spreadsheet"}, "2024-04-03T12:00:00Z"),
        (["45385"], {"dates": "epoch"}, "1970-01-01T12:36:25Z"),
        (["1712102400000"], {}, "2024-04-03T00:00:00Z"),
        (["2024-04-03 02:00"], {"timezone": "Europe/Paris"}, "2024-04-03T00:00:00Z"),
        (["2024-04-03"], {"timezone": "-02:00"}, "2024-04-03T02:00:00Z"),
        (["2024-04-03T02:00:00Z", "2024-04-03"], {"timezone": "Asia/Tokyo"}, "2024-04-03T02:00:00Z"),
    ],
)
def test_the_file_or_an_option_settles_dates(importer, cells, options, first):
    assert not importer.load("projects.csv", column("End date", *cells), **options).rejected
    assert to_iso(importer.rows("projects", "deadline")[0]) == first


def test_evidence_counts_wherever_it_is_in_the_file(importer):
    importer.load("projects.csv", column("deadline", *["03/04/2024"] * 30_000, "04/13/2024"))
    assert to_iso(importer.rows("projects", "deadline")[0]) == "2024-03-04T00:00:00Z"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("Goal", "5", "1.234", "2.500"), "'Goal' is ambiguous: line 3 has '1.234'.*--decimal"),
        (column("Goal", "1,234", separator=","), "'Goal' is ambiguous.*--decimal"),
        (column("Goal", "1.500", "250", "12.000", separator=","), "'Goal' is ambiguous.*--decimal"),
        (column("Ends", "03/04/2024", "05/06/2024 10:00"), "'Ends' is ambiguous.*--dates day-first"),
        (column("Ends", "03/04/2024", "05/06/2024", "13/01/2024", "01/13/2024"), "--dates day-first"),
        (column("Ends", "45385", "45386"), "--dates epoch or --dates spreadsheet"),
    ],
)
def test_an_ambiguous_column_stops_the_import_before_any_write(importer, text, message):
    pledges = importer.save("pledges.csv", "project_id,backer_id\np1,b1\n")
    with pytest.raises(InvalidError, match=message):
        importer.run(pledges, importer.save("projects.csv", text))
    assert importer.rows("pledges") == importer.rows("projects") == []


def test_one_ambiguous_cell_costs_only_its_row(importer):
    summary = importer.load("projects.csv", column("deadline", "2024-01-02", "03/04/2024", "2024-01-03"))
    assert "--dates day-first" in causes(summary)[3]
    assert importer.rows("projects", "id") == ["p000", "p002"]


def test_states(importer):
    text = column("Status", "Cancelled", "ONLINE", "", "wrapped up")
    assert "--state WORD=" in causes(importer.load("projects.csv", text))[5]
    importer.load("projects.csv", text, states={"Wrapped up": "failed"})
    assert importer.rows("projects", "state") == ["canceled", "live", "live", "failed"]
    importer.load("pledges.csv", "id,project,user,status\n1,p,b,collected\n2,p,b,dropped\n")
    assert importer.rows("pledges", "state") == ["active", "canceled"]
