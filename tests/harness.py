"""The whole service inside the test's process, under a clock that the test moves."""

import threading
from contextlib import ExitStack
from urllib.parse import quote

import httpx
import uvicorn

from app.api.app import create_app
from app.api.listener import listen, url_of
from app.api.server import configured
from app.domain.values import micros_at, to_iso
from app.exporter.generate import generate
from app.importer.run import import_paths
from app.services.access import Keyring
from app.services.deployment import Deployment
from app.services.status import slice_if_idle
from app.services.training import train
from app.serving.updater import ViewUpdater
from app.workers.refit import run_task
from tests.processes import KEY

START = 1_800_000_000.0
HOUR, DAY = 3_600, 86_400


def path(*parts):
    return "/v1/" + "/".join(quote(str(part), safe="") for part in parts)


def ids(listed):
    return [item["project_id"] for item in listed["items"]]


def event(kind, /, **data):
    return {"type": kind, "data": data}


class Service:
    """Nothing runs in the background: `slice`, `train` and `task` do the worker's steps."""

    def __init__(self, settings, now=START, **options):
        self.now, self._exits = now, ExitStack()
        self.deployment = Deployment.open(settings, lambda: self.now)
        self._exits.callback(self.deployment.database.close)
        self.app = create_app(settings, **options)
        self.state = self.app.state.crowdrec
        self.state.loader.started = True  # `restart` loads the view instead
        self.restart()
        listener, server = listen("127.0.0.1", 0), uvicorn.Server(configured(self.app))
        self.url = url_of(listener)
        threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
        self._exits.callback(setattr, server, "should_exit", True)
        key = {"Authorization": f"Bearer {KEY}"}
        client = httpx.Client(base_url=self.url, headers=key, timeout=120, trust_env=False, verify=False)
        self.client = self._exits.enter_context(client)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._exits.close()

    def restart(self):
        self.updater = self.state.loader.updater = ViewUpdater(
            self.deployment, Keyring(KEY, self.deployment.clock), lambda view: None
        )

    def time(self, offset=0):
        return to_iso(micros_at(self.now + offset))

    def call(self, method, url, status=None, **options):
        response = self.client.request(method, url, **options)
        assert response.status_code == status if status else response.is_success, response.text
        return response.json() if response.content else None

    def get(self, *parts, **params):
        return self.call("GET", path(*parts), params=params)

    def put(self, *parts, **body):
        return self.call("PUT", path(*parts), json=body)

    def post(self, *parts, **body):
        return self.call("POST", path(*parts), json=body)

    def delete(self, *parts):
        return self.call("DELETE", path(*parts))

    def send(self, events):
        answer = self.post("events", events=list(events))
        assert not answer["rejected"], answer
        return [result["outcome"] for result in answer["results"]]

    def pledge(self, backer_id, project_id, **more):
        return self.put(
            "pledges", f"{backer_id}>{project_id}", backer_id=backer_id, project_id=project_id, **more
        )

    def list_for(self, backer_id, **params):
        return self.get("backers", backer_id, "recommendations", **params)

    def slice(self):
        slice_if_idle(self.deployment)
        self.updater.refresh()

    def train(self):
        job = train(self.deployment)
        self.updater.adopt()
        self.slice()
        return job

    def task(self):
        run_task(self.deployment, micros_at(START))
        self.updater.adopt()

    def load_synthetic(self, size="demo"):
        folder = self.deployment.settings.data_dir / "files"
        generate(folder, size, 0, self.now)
        import_paths(self.deployment, [folder])
        self.train()
        return self
