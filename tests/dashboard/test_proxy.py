"""The API and its reference page behind examples/nginx.conf."""

import httpx
import pytest
from playwright.sync_api import expect

from app.api.routing import MAX_BODY_BYTES
from tests.conftest import required
from tests.dashboard.proxy import Nginx
from tests.harness import path
from tests.processes import KEY


@pytest.fixture
def proxy(service):
    with required(lambda: Nginx(service.url)) as nginx:
        yield nginx.url


def test_ids_large_requests_and_locations_pass_through(service, proxy):
    with httpx.Client(base_url=proxy, headers=service.client.headers, trust_env=False) as client:
        for project_id in ("a/b", "a%2Fb", "a//b?c#d é"):
            assert client.put(path("projects", project_id), json={}).json()["id"] == project_id
        assert client.put("/v1/projects/large", content=b"{}".ljust(MAX_BODY_BYTES)).is_success
        assert client.get("/v1/trending", params={"exclude": ["x" * 50] * 1000}).is_success
        started = client.post("/v1/refits")
        job_url = started.url.join(started.headers["location"])
        assert job_url == f"{proxy}/v1/refits/{client.get(job_url).json()['id']}"


def test_try_it_out_works_and_the_page_loads_nothing_from_elsewhere(page, service, proxy):
    answered = []
    page.on("response", lambda response: answered.append((response.url, response.status)))
    page.goto(f"{proxy}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_label("auth-bearer-value").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    operation = page.locator("#operations-Records-put_project")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    project_id = operation.get_by_placeholder("project_id")
    expect(project_id).to_have_value("p1")
    project_id.fill("a/b")
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"created"')
    assert service.get("projects", "a/b")["title"]
    assert all(url.startswith(f"{proxy}/") and status == 200 for url, status in answered), answered
