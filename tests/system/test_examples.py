import os
import shutil
import subprocess
import sys
from pathlib import Path


def test_the_example_fixture_and_its_tests_pass_in_a_project_of_their_own(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "testing", tmp_path / "tests")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'runs'}", "tests"],
        env=os.environ | {"PATH": path},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
