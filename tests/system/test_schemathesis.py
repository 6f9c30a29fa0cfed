"""Generated requests, valid and not, against the OpenAPI document. FUZZ_EXAMPLES makes the run longer."""

import os
import subprocess
import sys

from tests.processes import KEY

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gets_a_5xx_or_a_reply_that_breaks_the_schema(either_service, tmp_path):
    for name in "01":  # ids that generated requests are likely to name
        either_service.put("projects", name, goal="10", category="0")
        either_service.pledge("0", name, amount="1")
        either_service.put("groups", name, members=["0", "1"])
    either_service.pledge("1", "0")
    either_service.train()
    # PostgreSQL refuses more values than SQLite does, so the long walk through every boundary is on it.
    phases = "examples,fuzzing" if either_service.deployment.database.is_sqlite else "examples,coverage"
    options = {
        "--header": f"Authorization: Bearer {KEY}",
        "--checks": CHECKS,
        "--phases": phases,
        "--max-examples": os.environ.get("FUZZ_EXAMPLES", "8"),
        "--seed": "1",
        "--suppress-health-check": "all",
        "--generation-database": "none",
    }
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{either_service.url}/openapi.json", *(f"{name}={value}" for name, value in options.items())]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
