"""The real nginx, with the example configuration."""

import signal
import socket
from pathlib import Path

from tests.servers import Server, program

EXAMPLE = Path(__file__).parents[2] / "examples" / "nginx.conf"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx(Server):
    abrupt = signal.SIGTERM

    def __init__(self, upstream):
        self.binary = program("nginx", "/usr/sbin/nginx")
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}/crowdrec"
        example = EXAMPLE.read_text().replace(":8080;", f":{self.port};")
        example = example.replace("127.0.0.1:8000;", f"{upstream.removeprefix('http://')};")
        folders = "".join(f"{name}_temp_path {name};" for name in TEMPORARY)
        head = "daemon off; master_process off; pid pid; events {}"
        (self.folder / "nginx.conf").write_text(f"{head} http {{ access_log off; {folders}\n{example}}}")

    def command(self):
        return [self.binary, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
