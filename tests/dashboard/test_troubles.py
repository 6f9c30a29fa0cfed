"""The dashboard of a new deployment with no worker, behind a proxy, as its parts fail and come back."""

import pytest
from playwright.sync_api import expect

from tests.conftest import required
from tests.dashboard.driving import ask_for_lists, enter_key, go_to, poll_now, press, sign_in, tile
from tests.dashboard.proxy import Nginx
from tests.processes import KEY, Product
from tests.servers import Postgres, Redis, wait_until


@pytest.fixture(scope="module")
def own_postgres(context):
    with required(Postgres) as server:
        yield server


@pytest.fixture(scope="module")
def own_redis():
    with required(Redis) as server:
        yield server


@pytest.fixture(scope="module")
def api(own_postgres, own_redis, tmp_path_factory):
    stores = {"database_url": own_postgres.new_database(), "redis_url": own_redis.url}
    with Product(tmp_path_factory.mktemp("troubles"), **stores) as product:
        yield product.start("api").ready()


@pytest.fixture(scope="module")
def proxy(api):
    with required(lambda: Nginx(api.url)) as nginx:
        yield nginx.url


def test_every_page_says_what_is_missing_under_a_path_prefix(page, proxy):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{proxy}/dashboard/")
    assert page.url == f"{proxy}/dashboard"
    enter_key(page, KEY)
    expect(tile(page, "Snapshot age")).to_contain_text("None yet")
    expect(tile(page, "Worker heartbeat")).to_contain_text("Is a worker running?")
    expect(page.locator("#verdict")).to_have_text("Needs a look")
    expect(page.get_by_text("No open campaigns")).to_be_visible()

    go_to(page, "Models")
    expect(page.get_by_text("No snapshot yet")).to_be_visible()
    press(page, "Refit now")
    expect(page.get_by_text("waiting for a worker")).to_be_visible()
    go_to(page, "Experiments")
    expect(page.get_by_text("No experiment yet")).to_be_visible()
    go_to(page, "Playground")
    ask_for_lists(page, "A backer", "Backer id", "anyone")
    expect(page.get_by_text("Nothing to show")).to_have_count(4)
    assert all(url.startswith(f"{proxy}/") for url in requested)


def test_a_database_outage_is_named_and_heals(page, api, own_postgres):
    api.client.put("/v1/projects/kite", json={"title": "A kite"}).raise_for_status()
    sign_in(page, api.url)
    expect(page.locator("#campaign h2")).to_have_text("A kite")

    own_postgres.stop()
    try:
        poll_now(page)
        expect(page.get_by_role("alert")).to_contain_text("The database is down")
        expect(tile(page, "Database")).to_contain_text("Down")
        expect(page.locator("#campaigns .problem")).to_contain_text("database")
        go_to(page, "Playground")
        ask_for_lists(page, "A backer", "Backer id", "anyone")
        expect(page.locator("#question .problem")).to_contain_text("Titles are missing")
        expect(page.locator("#lists strong")).to_have_text(["kite"] * 4)
    finally:
        own_postgres.start()

    wait_until(lambda: api.client.get("/v1/overview").json()["database"] == "up")
    go_to(page, "Overview")
    expect(tile(page, "Database")).to_contain_text("Up")
    expect(page.locator(".stale")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_redis_outage_is_only_a_warning(page, api, own_redis):
    own_redis.stop()
    try:
        wait_until(lambda: api.client.get("/v1/overview").json()["redis"] == "down")
        sign_in(page, api.url)
        expect(tile(page, "Redis")).to_contain_text("Down")
        expect(page.locator("#verdict")).to_have_text("Needs a look")
    finally:
        own_redis.start()


def test_an_unreachable_api_is_named_and_heals(page, context, api, proxy):
    with context.new_page() as proxied:
        for tab, url in ((page, api.url), (proxied, proxy)):
            sign_in(tab, url)
            expect(tile(tab, "Database")).to_contain_text("Up")
        api.kill()
        try:
            for tab, cause in ((page, "The API cannot be reached."), (proxied, "status 502")):
                poll_now(tab)
                expect(tab.get_by_role("alert")).to_contain_text(cause)
                expect(tab.locator("#verdict")).to_have_text("Unreachable")
                expect(tab.locator("#health")).to_have_class("stale")
        finally:
            api.start()
    api.ready()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("#verdict")).to_have_text("Needs a look")
