"""The cache across real processes, on a tiny package."""

import os
import subprocess
import sys

from app.numerics.kernel_cache import UNUSED_SECONDS

KERNEL = "from app.numerics.arrays import kernel\n"
PACKAGE = {
    "__init__.py": "",
    "routes.py": "from tiny.serving.scores import score\n",
    "data/__init__.py": "",
    "data/constants.py": "OFFSET = 1\n",
    "data/derived.py": "from . import (  # a comment (with brackets)\n    constants,\n)\n"
    "SHIFT = 10 * constants.OFFSET\n",
    "numerics.py": KERNEL + "@kernel()\ndef scaled(x):\n    return 2 * x\n",
    "serving/__init__.py": "",
    "serving/scores.py": KERNEL + "import tiny.numerics as numerics\nfrom tiny.data.derived import SHIFT\n"
    "@kernel()\ndef score(values, at):\n    return numerics.scaled(values[at]) + SHIFT\n",
}
PROGRAM = """
import numpy
from tiny.routes import score
try:
    print(score(numpy.arange(5)[:2], 3), "cached" if score.stats.cache_hits else "compiled")
except IndexError:
    print("out of bounds")
"""


def test_kernels_are_recompiled_exactly_when_something_that_they_reach_changes(tmp_path):
    def save(name, text):
        (path := tmp_path / "tiny" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(checked="0"):
        chosen = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": checked}
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | chosen, text=True).strip()

    def folders():
        return set(tmp_path.glob("cache/*/*"))

    for name, text in PACKAGE.items():
        save(name, text)
    assert run() == "16 compiled"
    save("routes.py", PACKAGE["routes.py"] + "LIMIT = 5\n")
    assert run() == "16 cached"
    save("numerics.py", PACKAGE["numerics.py"].replace("2 *", "3 *"))
    assert run() == "19 compiled"

    earlier = folders()
    assert len(earlier) == 4
    for folder in earlier:
        os.utime(folder, (0, folder.stat().st_mtime - UNUSED_SECONDS - 60))
    save("data/constants.py", "OFFSET = 2\n")
    assert run() == "29 compiled"
    [still_used] = folders() & earlier
    assert still_used.name.startswith("tiny.numerics-") and len(folders()) == 2

    assert run(checked="1") == "out of bounds"
