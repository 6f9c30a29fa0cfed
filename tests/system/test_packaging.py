import json
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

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
    assert (site / "app" / "api" / "docs.html").exists()
    script = f"import app; assert app.__file__.startswith({str(site)!r}); {COMMAND[-1]}"
    environment = Product(tmp_path).environment({}) | {"PYTHONPATH": str(site)}
    subprocess.run([*COMMAND[:-1], script, "migrate"], env=environment, cwd=tmp_path, check=True)
    assert (tmp_path / "data" / "crowdrec.db").exists()


def test_the_version_is_the_packages(tmp_path):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert Product(tmp_path).run("--version").stdout == f"crowdrec {version}\n"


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
    published = {
        name: [(port["host_ip"], port["published"], port["target"]) for port in service.pop("ports")]
        for name, service in services.items()
        if "ports" in service
    }
    assert published == {"api": [("127.0.0.1", "8000", 8000)], "api-2": [("127.0.0.1", "8001", 8000)]}
    assert services["api-2"] == services["api"] | {"networks": {"default": {"aliases": ["api"]}}}
    assert "deploy" not in services["api"]
    assert [services[name]["command"][0] for name in ("migrate", "api", "worker")] == [
        "migrate",
        "api",
        "worker",
    ]
