import re
from typing import get_args

import pytest

from app.api.routes.dashboard import FOLDER
from app.domain.options import ModelName
from app.models.scorer import ReasonKind
from app.services.verdicts import Code
from app.store.sql.jobs import JobState, Trigger
from app.store.sql.snapshots import Fault


@pytest.fixture
def client(service):
    """With no key, and before the first view is loaded."""
    service.state.loader.updater = None
    del service.client.headers["Authorization"]
    return service.client


def test_the_page_and_its_files_need_no_key_and_carry_the_policy(client):
    kinds = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
    files = [file for file in FOLDER.rglob("*") if file.suffix in kinds]
    urls = {f"/dashboard/{file.relative_to(FOLDER).as_posix()}": kinds[file.suffix] for file in files}
    for url, kind in (urls | {"/dashboard": "text/html"}).items():
        response = client.get(url)
        assert (response.status_code, response.headers["content-type"].partition(";")[0]) == (200, kind)
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_an_unchanged_file_is_not_sent_again(client):
    first = client.get("/dashboard/main.js")
    assert first.headers["cache-control"] == "no-cache"
    assert (
        client.get("/dashboard/main.js", headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    )


@pytest.mark.parametrize("url", ["/dashboard/", "/dashboard/index.html"])
def test_other_spellings_lead_to_the_page(client, url):
    assert client.get(url).headers["location"] == "../dashboard"


@pytest.mark.parametrize(
    "name", ["nothing.js", "core", "main.js/x", "..%2Fserver.py", "%2E%2E/server.py", "%00", "%FF", "x" * 256]
)
def test_nothing_else_is_served(client, name):
    response = client.get(f"/dashboard/{name}")
    assert response.status_code in (404, 422)
    assert response.headers["content-type"] == "application/problem+json"


@pytest.mark.parametrize(
    ("file", "values"),
    [
        ("core/models.js", ModelName),
        ("panels/lists.js", ReasonKind),
        ("panels/refits.js", JobState),
        ("panels/refits.js", Trigger),
        ("panels/snapshots.js", Fault),
        ("panels/experiment-results.js", Code),
    ],
)
def test_the_page_has_words_for_every_value_of_the_api(file, values):
    named = re.findall(r'(?:"|^  )(\w+)[":]', (FOLDER / file).read_text(encoding="utf-8"), re.MULTILINE)
    assert set(get_args(values)) <= set(named)
