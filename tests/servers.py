"""Real servers on loopback, started from the binaries on this machine."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import redis
from obstore.exceptions import BaseError
from obstore.store import S3Store


class MissingServerError(Exception):
    pass


def program(*names):
    for found in filter(None, map(shutil.which, names)):
        return found
    raise MissingServerError(f"{names[0]} is not installed")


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


def sql(url, statements):
    """Run SQL as another client of a PostgreSQL database, and give its rows if it has any."""
    with psycopg.connect(url, autocommit=True, prepare_threshold=None, client_encoding="utf8") as connection:
        cursor = connection.execute(statements)
        return cursor.description and cursor.fetchall()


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
        wait_until(self.answers, 90, what=type(self).__name__)

    def stop(self):
        """As abruptly as the server allows."""
        if self.process.poll() is None:
            self.process.send_signal(self.abrupt)
        self.process.wait()

    @contextmanager
    def frozen(self):
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        processes = [*parent.children(), parent]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    abrupt = signal.SIGQUIT  # no checkpoint, so the next start is a crash recovery

    def __init__(self, durable=False, standby_of=None):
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
        command = [initdb, *options]
        if standby_of:
            copying = ["-D", "data", "-d", standby_of.url(), "-R", "-c", "fast", "--no-sync", "--no-manifest"]
            command = [self.binaries / "pg_basebackup", *copying]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **self.run_as)

    def command(self):
        where = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", str(self.folder)]
        return [self.binaries / "postgres", *where, *([] if self.durable else ["-F"])]

    def url(self, name="postgres"):
        return f"postgresql://crowdrec@127.0.0.1:{self.port}/{name}"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)


class PgBouncer(Server):
    """In transaction mode, with one server connection for each database, which all clients share."""

    abrupt = signal.SIGKILL

    def __init__(self, postgres):
        self.binary = program("pgbouncer", "/usr/sbin/pgbouncer")
        super().__init__()
        self.postgres, self.run_as = postgres, postgres.run_as
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=crowdrec\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )

    def command(self):
        return [self.binary, "pgbouncer.ini"]

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Redis(Server):
    abrupt = signal.SIGKILL

    def __init__(self):
        self.binary = program("redis-server", "valkey-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, retry=None)

    def command(self):
        return [self.binary, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False


class ObjectStore(Server):
    """SeaweedFS, with one bucket."""

    abrupt = signal.SIGKILL

    def __init__(self):
        self.binary = program("weed")
        super().__init__()
        self.url = "s3://snapshots/crowdrec"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
        }
        self.run_as = {"env": os.environ | self.environment}

    def command(self):
        ports = [
            f"-{part}.{kind}={free_port()}"
            for part in ("master", "volume", "filer")
            for kind in ("port", "port.grpc")
        ]
        s3 = ["-s3", f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        small = ["-master.volumeSizeLimitMB=64", "-volume.max=30", "-master.raftHashicorp"]
        return [self.binary, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *s3, *ports, *small]

    def answers(self):
        self.bucket = S3Store.from_url(
            self.url,
            config=self.environment,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )
        with suppress(BaseError, OSError):
            self.bucket.put("not-a-snapshot/notes", b"kept")  # the first write makes the bucket
            return True
        return False


class RayCluster(Server):
    """Two nodes of one core each."""

    abrupt = signal.SIGTERM

    def __init__(self):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self.environment = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every node and client on loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": uuid.uuid4().hex,
            "RAY_TMPDIR": str(self.folder),
        }
        self.run_as = {"env": os.environ | self.environment}

    def command(self):
        return [sys.executable, "-P", Path(__file__).with_name("ray_nodes.py"), str(self.port)]

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return (self.folder / "ready").exists()
