import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import yaml

from app.api.metrics import exposition
from app.services.health import health
from tests.conftest import required
from tests.processes import COMMAND, Product
from tests.servers import program

ROOT = Path(__file__).parents[2]
SECRETS = {"CROWDREC_API_KEY": "k", "POSTGRES_PASSWORD": "p", "REDIS_PASSWORD": "r"}


def test_a_wheel_holds_the_migrations_and_the_dashboard_and_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    assert (site / "app" / "api" / "dashboard" / "index.html").exists()
    script = f"import app; assert app.__file__.startswith({str(site)!r}); {COMMAND[-1]}"
    environment = Product(tmp_path).environment({}) | {"PYTHONPATH": str(site)}
    subprocess.run([*COMMAND[:-1], script, "migrate"], env=environment, cwd=tmp_path, check=True)
    assert (tmp_path / "data" / "crowdrec.db").exists()


def test_the_compose_file_has_no_default_secret_and_publishes_only_the_api():
    command = [
        required(lambda: program("docker-compose")),
        "--env-file",
        "/dev/null",
        "config",
        "--format",
        "json",
    ]
    for missing in SECRETS:
        others = {name: value for name, value in SECRETS.items() if name != missing}
        assert missing in subprocess.run(command, env=others, cwd=ROOT, capture_output=True, text=True).stderr
    services = json.loads(subprocess.check_output(command, env=SECRETS, cwd=ROOT))["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert services["api"]["deploy"]["replicas"] == 2
    assert [services[name]["command"][0] for name in ("migrate", "api", "worker")] == [
        "migrate",
        "api",
        "worker",
    ]


def test_each_example_alert_uses_real_metrics_and_is_in_the_runbook(trained):
    trained.list_for("b1")
    state = health(trained.live).model_copy(update={"redis": "up"})
    exposed, runbook = (
        exposition(state, trained.gateway.station.traffic).decode(),
        (ROOT / "docs" / "operations.md").read_text(),
    )
    for rule in yaml.safe_load((ROOT / "docs" / "alerts.yml").read_text())["groups"][0]["rules"]:
        assert rule["alert"] in runbook
        assert all(f"\n{name}" in exposed for name in re.findall(r"crowdrec_\w+", rule["expr"]))
