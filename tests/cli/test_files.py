import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from app.cli import export
from app.cli.main import cli
from app.domain.errors import ConflictError, InvalidError
from app.domain.options import GroupOptions
from app.settings import Settings
from tests.importing import opened


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command: CliRunner().invoke(cli, command, catch_exceptions=False)


def test_generate_import_and_dump(run, tmp_path):
    assert "pledges.csv: 600 rows" in run("generate made --pledges 600 --projects 40").stdout
    with pytest.raises(ConflictError, match="--overwrite"):
        run("generate made")
    assert "nothing was stored" in run("import made --dry-run").stdout
    result = run("import made")
    assert (result.exit_code, "600 new, 0 updated, 0 unchanged, 0 rejected" in result.stdout) == (0, True)
    assert "pledges.parquet: 600 rows" in run("dump dumped").stdout
    with opened(Settings(), tmp_path) as importer:
        assert len(importer.rows("statuses")) == 10


def test_rejected_rows_give_status_3_and_text_stays_text(run, tmp_path):
    (tmp_path / "x.csv").write_text("Who,Campaign,Amount,\x1b[2Jnote\nann,kite,5,\nbob,kite,lots,\n")
    result = run("import x.csv --map backer_id=Who --rejects bad.csv")
    assert result.exit_code == 3
    assert "project_id <- Campaign, backer_id <- Who" in result.stdout
    assert "ignored: \\x1b[2Jnote" in result.stdout
    assert "x.csv, line 3: Amount: not a number (found 'lots')" in result.stderr
    assert "lots" in (tmp_path / "bad.csv").read_text()
    with pytest.raises(InvalidError, match="--map takes two names"):
        run("import x.csv --map Who")


def test_the_summary_a_mapping_and_an_undo(run, tmp_path):
    (tmp_path / "report.csv").write_text("Donor,Amount\nann,150000\n,250\n")
    options = "--set project_id=p --set currency=EUR --unit amount=cents"
    run(f"import report.csv {options} --save-mapping m.toml --dry-run")
    summary = run("import report.csv --mapping m.toml").stdout
    assert (
        "Pledges: 2 active; 1 anonymous\nMoney in active pledges: 1,502.5 EUR\nLargest backer: 'ann'"
        in summary
    )
    with pytest.raises(InvalidError, match="--undo takes no"):
        run("import --undo --dry-run")
    assert "pledges: 2 removed\nprojects: 1 removed" in run("import --undo").stdout


def test_a_failure_is_one_line_and_status_1(tmp_path):
    command = [sys.executable, "-c", "from app.cli.main import main; main()", "import", "absent.csv"]
    result = subprocess.run(command, env={"CROWDREC_DATA_DIR": tmp_path}, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        1,
        "crowdrec: absent.csv: there is no such file or folder\n",
    )


def test_export_has_an_option_for_every_option_of_a_list():
    options = {parameter.name for parameter in get_command(export.commands).params}
    assert options >= GroupOptions.model_fields.keys() - {"cursor", "seed"} and "options" not in options
