"""The example rules and scrape config, checked by Prometheus's own tool."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from app.api.metrics import PoolReport, exposition
from app.serving.health import health
from tests.conftest import required
from tests.servers import program

DOCS = Path(__file__).parents[2] / "docs"
RUNBOOK = (DOCS / "operations.md").read_text()
RULES = yaml.safe_load((DOCS / "alerts.yml").read_text())["groups"][0]["rules"]
SCRAPE_CONFIG = re.search(r"```yaml\n(rule_files.*?)```", RUNBOOK, re.DOTALL)[1]
JOB = {"job": yaml.safe_load(SCRAPE_CONFIG)["scrape_configs"][0]["job_name"]}
TARGET = JOB | {"instance": "a:8000"}
ERRORS = "crowdrec_request_seconds_count{status='503',"

# A value for each minute, in promtool's notation.
HEALTHY = {
    "up{": "1x180",
    "crowdrec_database_up{": "1x180",
    "crowdrec_database_locked{": "0x180",
    "crowdrec_status_lag_seconds{": "1x180",
    "crowdrec_request_seconds_count{status='200',": "0+1000x180",
    ERRORS: "0+1x180",
    "crowdrec_redis_up{": "1x180",
    "crowdrec_process_restarts_total{": "0x150 1x30",
    "crowdrec_worker_refit_failed{": "0x180",
    "crowdrec_snapshot_age_seconds{": "90000x180",
    "crowdrec_pledges_since_snapshot{": "10x180",
    "crowdrec_snapshot_current{": "1x180",
    "crowdrec_erasure_age_seconds{": "60x180",
}
# What differs from health, and the one alert that then fires at last, with its labels.
CASES = [
    ({}, None, None),
    ({"up{": "1x178 0 0"}, None, None),  # a restart
    (dict.fromkeys(HEALTHY, "1 stale") | {"up{": "1 0x179"}, "CrowdRecDown", TARGET),
    (dict.fromkeys(HEALTHY, "1 stale"), "CrowdRecDown", JOB),
    ({"crowdrec_database_up{": "0x180"}, "CrowdRecDatabaseDown", TARGET),
    ({"crowdrec_database_locked{": "1x180"}, "CrowdRecDatabaseLocked", TARGET),
    ({"crowdrec_status_lag_seconds{": "0+60x180"}, "CrowdRecStatusStale", TARGET),
    ({ERRORS: "0+50x180"}, "CrowdRecErrors", {}),
    ({"crowdrec_redis_up{": "0x180"}, "CrowdRecRedisDown", TARGET),
    ({"crowdrec_process_restarts_total{": "0+1x180"}, "CrowdRecProcessesRestarting", TARGET),
    ({"crowdrec_worker_refit_failed{": "1x180"}, "CrowdRecRefitFailing", TARGET),
    ({"crowdrec_pledges_since_snapshot{": "5000x180"}, "CrowdRecSnapshotOld", TARGET),
    ({"crowdrec_snapshot_current{": "0x180"}, "CrowdRecSnapshotNotLoaded", TARGET),
    ({"crowdrec_erasure_age_seconds{": "0+60x180"}, "CrowdRecErasureOverdue", TARGET),
]


@pytest.fixture
def promtool(tmp_path):
    binary = required(lambda: program("promtool"))
    shutil.copy(DOCS / "alerts.yml", tmp_path)

    def run(*arguments):
        done = subprocess.run([binary, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0 and "SUCCESS" in done.stdout, done.stdout + done.stderr

    return run


def test_the_rules_and_the_scrape_config_are_valid(promtool, tmp_path):
    (tmp_path / "prometheus.yml").write_text(SCRAPE_CONFIG)
    (tmp_path / "crowdrec-read.key").write_text("key")
    promtool("check", "rules", "alerts.yml")
    promtool("check", "config", "prometheus.yml")


def rule_test(changes, firing, labels):
    target = ",".join(f"{name}='{value}'" for name, value in TARGET.items())
    series = [
        {"series": f"{name}{target}}}", "values": values} for name, values in (HEALTHY | changes).items()
    ]
    expected = [
        {
            "eval_time": "3h",
            "alertname": rule["alert"],
            "exp_alerts": [{"exp_labels": labels | rule["labels"]}] if rule["alert"] == firing else [],
        }
        for rule in RULES
    ]
    return {"interval": "1m", "input_series": series, "alert_rule_test": expected}


def test_each_alert_fires_for_its_own_fault_and_for_no_other(promtool, tmp_path):
    assert {firing for _, firing, _ in CASES} == {None, *(rule["alert"] for rule in RULES)}
    tests = {"rule_files": ["alerts.yml"], "tests": [rule_test(*case) for case in CASES]}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    promtool("test", "rules", "tests.yml")


def test_each_alert_uses_real_metrics_and_is_in_the_runbook(trained):
    trained.list_for("b1")
    state = health(trained.updater, trained.state.write_lock).model_copy(update={"redis": "up"})
    exposed = exposition(state, PoolReport(trained.state.traffic)).decode()
    for rule in RULES:
        assert f"`{rule['alert']}` |" in RUNBOOK
        assert all(f"\n{name}" in exposed for name in re.findall(r"crowdrec_\w+", rule["expr"]))
