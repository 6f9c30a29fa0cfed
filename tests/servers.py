"""Real PostgreSQL and Redis servers on loopback, started from the binaries on this machine."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import redis


class MissingServerError(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30, what="the condition"):
    """Poll until `condition` gives something true, and return that."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="crowdrec-server-"))
        self.process = None
        self.run_as = {}

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, start_new_session=True, **self.run_as
            )
        wait_until(self.answers, what=type(self).__name__)

    def stop(self):
        """As abruptly as the server allows."""
        if self.process.poll() is None:
            self.process.send_signal(self.abrupt)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    abrupt = signal.SIGQUIT  # no checkpoint, so the next start is a crash recovery

    def __init__(self, durable=False):
        candidates = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
        initdb = next(filter(None, candidates), None)
        if initdb is None:
            raise MissingServerError("PostgreSQL's initdb is not installed")
        super().__init__()
        self.binaries, self.durable = Path(initdb).resolve().parent, durable
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.run_as = {"user": "nobody"}
            shutil.chown(self.folder, "nobody")
        options = ["-D", "data", "-U", "crowdrec", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, *options], check=True, capture_output=True, cwd=self.folder, **self.run_as)

    def command(self):
        where = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", str(self.folder)]
        return [self.binaries / "postgres", *where, *([] if self.durable else ["-F"])]

    def url(self, name="postgres"):
        return f"postgresql://crowdrec@127.0.0.1:{self.port}/{name}"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    abrupt = signal.SIGKILL

    def __init__(self):
        self.binary = shutil.which("redis-server") or shutil.which("valkey-server")
        if self.binary is None:
            raise MissingServerError("redis-server is not installed")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, retry=None)

    def command(self):
        return [self.binary, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False
