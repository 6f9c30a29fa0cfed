from datetime import date, datetime

import pytest
from openpyxl import Workbook

from app.domain.errors import InvalidError
from app.domain.values import to_iso
from tests.importing import causes


def save(path, **sheets):
    workbook = Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_cells_keep_their_meaning_and_rows_their_numbers(importer, tmp_path):
    rows = [
        [],
        [None, "Spring report"],
        [None, "ID", "Title", "Goal", "Deadline"],
        [None, 12, 'Two\n"lines"; here', 1.234, datetime(2027, 3, 4, 18, 30)],
        [None, "007", 1984, 0.1 + 0.2, date(2027, 4, 3)],
        [None, 123456789012345678, "Rounded", 1, None],
        [None, "x", "Broken", 1, "#REF!"],
    ]
    summary = importer.run(save(tmp_path / "projects.xlsx", Sheet1=rows))
    stored = importer.rows("projects", "id", "title", "goal", "deadline")
    assert [(*row[:3], to_iso(row[3])) for row in stored] == [
        ("007", "1984", "0.3", "2027-04-03T00:00:00Z"),
        ("12", 'Two\n"lines"; here', "1.234", "2027-03-04T18:30:00Z"),
    ]
    assert "rounded" in causes(summary)[6] and "#REF!" in causes(summary)[7]


def test_each_sheet_is_a_file(importer, tmp_path):
    sheets = {
        "Notes": [["Made by", "Ann"]],
        "Donations": [["Campaign", "Donor", "Amount"], ["p", "u", 5]],
        "Campaigns": [["ID", "Title"], ["p", "Kite"]],
    }
    summary = importer.run(save(tmp_path / "acme.xlsx", **sheets))
    assert [(file.path.name, file.new) for file in summary.files] == [
        ("acme.xlsx#Campaigns", 1),
        ("acme.xlsx#Donations", 1),
    ]
    assert "acme.xlsx#Notes" in summary.notes[0]


def test_a_workbook_with_nothing_in_it(importer, tmp_path):
    with pytest.raises(InvalidError, match="it is empty"):
        importer.run(save(tmp_path / "projects.xlsx"))
