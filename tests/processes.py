"""The `crowdrec` command as real processes."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.servers import free_port, wait_until

KEY = "test-admin-key"
COMMAND = [sys.executable, "-P", "-c", "from app.cli.main import main; main()"]
START_SECONDS = 240  # a first start compiles the kernels


class Process:
    def __init__(self, product, arguments, settings):
        self.log = product.folder / f"{arguments[0]}-{len(product.processes)}.log"
        self._launch = {
            "args": [*COMMAND, *arguments],
            "env": product.environment(settings),
            "cwd": product.folder,
        }
        self.client = None
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.popen = subprocess.Popen(stdout=log, stderr=log, stdin=subprocess.DEVNULL, **self._launch)

    def output(self):
        return self.log.read_text()

    def ready(self):
        def answers():
            assert self.popen.poll() is None, self.output()
            with suppress(httpx.TransportError):
                return self.client.get("/readyz").status_code == 200

        wait_until(answers, START_SECONDS, "readiness")
        return self

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Product:
    """One deployment in a folder. Settings are given by their lower-case names; None unsets one."""

    def __init__(self, folder, **settings):
        self.folder, self.processes = Path(folder), []
        self.settings = {"data_dir": self.folder / "data", "api_key": KEY, "slice_seconds": 0.2} | settings

    def environment(self, settings):
        chosen = self.settings | settings
        return os.environ | {
            f"CROWDREC_{name.upper()}": str(value) for name, value in chosen.items() if value
        }

    def run(self, *arguments, status=0, **settings):
        command, environment = [*COMMAND, *map(str, arguments)], self.environment(settings)
        done = subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def load_synthetic(self):
        self.run("generate", "files", "--size", "demo")
        self.run("import", "files")
        self.run("train")

    def start(self, *arguments, **settings):
        """`serve` and `api` get a free port and a `client`; call `ready()` to wait for them."""
        port = free_port() if arguments[0] in ("serve", "api") else None
        process = Process(self, [*arguments, *(["--port", str(port)] if port else [])], settings)
        if port:
            process.url, key = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {KEY}"}
            process.client = httpx.Client(base_url=process.url, headers=key, timeout=60, trust_env=False)
        self.processes.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.popen.terminate()
        for process in self.processes:
            with suppress(subprocess.TimeoutExpired):
                process.popen.wait(10)
            process.kill()
            if process.client:
                process.client.close()
