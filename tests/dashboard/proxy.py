"""A reverse proxy that serves one upstream under a path prefix, and nothing outside it."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PREFIX = "/tools/crowdrec"


@contextmanager
def proxy_to(upstream):
    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return httpx.Response(404, html="<h1>Not Found</h1>")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                url, headers = self.path.removeprefix(PREFIX), dict(self.headers)
                return client.request(self.command, url, headers=headers, content=body)
            except httpx.TransportError:
                return httpx.Response(502, html="<h1>Bad Gateway</h1>")

        def do_GET(self):
            answer = self.forward()
            with suppress(ConnectionError):  # the tab was closed
                self.send_response_only(answer.status_code)
                for name, value in answer.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.content)

        do_POST = do_GET

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    client = httpx.Client(base_url=upstream, timeout=60, trust_env=False)
    with client, Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        finally:
            server.shutdown()
