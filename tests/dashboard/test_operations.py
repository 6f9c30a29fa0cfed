"""The dashboard of two replicas on PostgreSQL and Redis, from its first day, as its parts fail and come back.

The tests share one deployment and its manual clock, and run in this order.
"""

import re
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from app.services import training
from app.services.deployment import Deployment
from app.settings import Settings
from tests.conftest import required
from tests.dashboard.driving import (
    ask_for_lists,
    confirm,
    enter_key,
    go_to,
    plotted,
    poll_now,
    press,
    rows,
    sign_in,
    tile,
)
from tests.dashboard.proxy import Nginx
from tests.harness import event, path
from tests.processes import KEY, Product
from tests.servers import Postgres, Redis, wait_until

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'
PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def site(context, tmp_path_factory):
    with required(Postgres) as postgres, required(Redis) as redis:
        stores = {"database_url": postgres.new_database(), "redis_url": redis.url}
        with Product(tmp_path_factory.mktemp("site"), clock="2030-01-01T00:00:00Z", **stores) as product:
            first, second = product.start("api"), product.start("api")
            deployment = Deployment.open(Settings(**product.settings, keep_snapshots=9))
            with closing(deployment.database), required(lambda: Nginx(second.url)) as proxy:
                parts = {"postgres": postgres, "redis": redis, "proxy": proxy, "deployment": deployment}
                days = (f"2030-01-{day:02}T00:00:00Z" for day in count(2))
                yield SimpleNamespace(
                    product=product, first=first.ready(), second=second.ready(), days=days, **parts
                )


@pytest.fixture(scope="module")
def platform(site):
    """With a worker, and a snapshot of three days of pledges."""
    kites = [event("project", id=f"p{n}", title=f"Kite {n}", currency="EUR") for n in range(4)]
    call(site, "POST", "events", events=kites)
    for day in range(3):
        pledges = [event("pledge", project_id=f"p{(n + day) % 4}", backer_id=f"b{n}") for n in range(8)]
        call(site, "POST", "events", events=pledges)
        pass_a_day(site)
    refit(site)
    site.product.start("worker")
    return site


def call(site, method, *parts, **body):
    return site.first.client.request(method, path(*parts), json=body or None).raise_for_status().json()


def pass_a_day(site):
    call(site, "PUT", "clock", now=next(site.days))


def refit(site, **options):
    snapshot_id = training.train(site.deployment, **options).snapshot_id
    pass_a_day(site)
    return snapshot_id


def await_health(page, site, **wanted):
    wait_until(lambda: wanted.items() <= call(site, "GET", "overview").items(), what=wanted)
    poll_now(page)


def expect_states(page, **states):
    poll_now(page)
    for snapshot_id, state in states.items():
        expect(rows(page, "Snapshots").filter(has_text=snapshot_id).locator(".badge")).to_have_text(state)


def expect_figures_of(page, snapshot_id):
    expect(page.locator("#snapshot-heading h2")).to_contain_text(snapshot_id)
    expect(page.locator(".snapshot-id")).to_have_text([snapshot_id] * 3)


def expect_to_fit_the_screen(page):
    """A chart follows a change of width one frame later."""
    page.wait_for_function(
        "() => [document.documentElement, ...document.querySelectorAll('.scrolls')]"
        ".every(part => part.scrollWidth <= part.clientWidth)"
    )


def test_every_page_says_what_is_missing_under_a_path_prefix(page, site):
    requested, url = [], site.proxy.url
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{url}/dashboard/")
    assert page.url == f"{url}/dashboard"
    enter_key(page, KEY)
    expect(tile(page, "Snapshot")).to_contain_text("None yet")
    expect(page.locator("#findings")).to_contain_text("No worker is running")
    expect(page.locator("#verdict")).to_have_text("Needs a look")
    expect(page.get_by_text("No open campaigns")).to_be_visible()

    go_to(page, "Models")
    expect(page.get_by_text("No snapshot yet", exact=True)).to_be_visible()
    press(page, "Refit now")
    expect(page.get_by_text("waiting for a worker")).to_be_visible()
    go_to(page, "Experiments")
    expect(page.get_by_text("No experiment yet")).to_be_visible()
    go_to(page, "Playground")
    ask_for_lists(page, "A backer", "Backer id", "anyone")
    expect(page.get_by_text("Nothing to show")).to_have_count(4)
    assert all(one.startswith(f"{url}/") for one in requested)


def test_two_operators_roll_back_once_to_the_snapshot_named_while_a_refit_ends(page, context, platform):
    good, bad = refit(platform), refit(platform)
    with context.new_page() as other:
        for tab, replica in ((page, platform.first), (other, platform.second)):
            sign_in(tab, replica.url, "models")
            press(tab, "Roll back")
            expect(tab.get_by_role("dialog")).to_contain_text(f"Roll back to {good}?")
        meanwhile = refit(platform)
        for tab in (page, other):
            tab.get_by_role("dialog").get_by_role("button", name="Roll back").click()
            expect(tab.locator("#notice")).to_contain_text(f"Rolled back to {good}")
            expect_states(tab, **{good: "Active, pinned", bad: "Rolled back", meanwhile: "Rolled back"})
    expect_figures_of(page, good)

    press(page, f"Unpin {good}")
    expect(page.get_by_role("button", name=f"Pin {good}")).to_be_focused()
    newest = refit(platform)
    expect_states(page, **{newest: "Active"})
    press(page, "Roll back")
    expect(page.get_by_role("dialog")).to_contain_text(f"Roll back to {good}?")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Roll back")).to_be_focused()
    assert call(platform, "GET", "snapshots")["active"] == newest


def test_figures_name_their_snapshot_have_a_link_and_follow_the_one_that_serves(page, platform):
    newest, earlier, *_ = (item["id"] for item in call(platform, "GET", "snapshots")["items"])
    sign_in(page, platform.first.url, "models?snapshot=pruned")
    expect(page.get_by_text("The snapshot pruned is no longer stored")).to_be_visible()
    expect_figures_of(page, newest)
    press(page, earlier)
    assert page.url.endswith(f"#models?snapshot={earlier}")
    expect_figures_of(page, earlier)

    confirm(page, f"Activate {earlier}", "Activate")
    expect_states(page, **{earlier: "Active", newest: "Stored"})
    latest = refit(platform)
    expect_states(page, **{latest: "Active"})
    expect_figures_of(page, latest)


def test_each_ending_of_a_refit_looks_different_and_keeps_its_cause_on_a_phone(page, platform, monkeypatch):
    def expect_ending(tone, *words):
        poll_now(page)
        for part in (page.locator(f"#refit-progress .{tone}"), rows(page, "Recent refits").first):
            expect(part).to_contain_text(re.compile(".*".join(words), re.IGNORECASE))
        expect(rows(page, "Recent refits").first.locator("td").last).to_be_visible()
        expect_to_fit_the_screen(page)

    def run_out_of_memory(stage, _):
        if stage == "writing the snapshot":
            raise MemoryError

    page.set_viewport_size(PHONE)
    sign_in(page, platform.first.url, "models")
    with pytest.raises(MemoryError):
        refit(platform, progress=run_out_of_memory)
    expect_ending("bad", "failed", "While writing the snapshot: it ran out of memory")
    expect(page.locator("#verdict")).to_have_text("Needs a look")

    monkeypatch.setattr(training, "regression", lambda *_: "it ranked badly")
    refused = refit(platform)
    expect_ending("warn", "refused", f"{refused}, which was not activated: it ranked badly")
    press(page, f"Activate {refused}")
    expect(page.get_by_role("dialog")).to_contain_text("It failed its checks: it ranked badly.")
    press(page, "Cancel")

    monkeypatch.undo()
    expect_ending("good", "succeeded", f"{refit(platform)} and activated it")


def test_a_damaged_pinned_snapshot_is_not_called_active_on_any_replica(page, platform):
    stored = call(platform, "GET", "snapshots")
    sound, damaged = stored["active"], stored["rollback_to"]
    wait_until(lambda: platform.second.client.get("/v1/snapshots").json()["serving"] == sound)
    next((platform.product.folder / "data/snapshots" / damaged).glob("*.npy")).write_bytes(b"")
    with platform.deployment.write() as write:  # as replicas find it when they start
        write.set_head(snapshot_id=damaged, pinned=True)
    await_health(page, platform, snapshot_fault="damaged")
    sign_in(page, platform.second.url, "models")
    expect_states(page, **{damaged: ["Damaged", "Pinned"], sound: "Serving instead"})
    expect(page.locator("#snapshot-table .note")).to_contain_text(f"{sound} serves in its place")
    expect_figures_of(page, sound)
    go_to(page, "Overview")
    expect(tile(page, "Snapshot")).to_contain_text("Damaged")

    go_to(page, "Models")
    confirm(page, f"Pin {sound}", "Pin")
    await_health(page, platform, status="healthy")
    expect(page.locator("#verdict")).to_have_text("Healthy")


def test_an_experiment_against_control_is_told_in_words_day_by_day(page, platform):
    def serve_a_day(numbers, pledging):
        """`pledging` says how many of each arm pledge."""
        arms = {n: call(platform, "GET", "backers", f"v{n}", "arm")["arm"] for n in numbers}
        pledgers = [n for arm, most in pledging.items() for n in [n for n in arms if arms[n] == arm][:most]]
        call(platform, "GET", "experiments")  # which stores who was served
        pledges = [event("pledge", project_id="p1", backer_id=f"v{n}", amount="10.5") for n in pledgers]
        call(platform, "POST", "events", events=pledges)
        pass_a_day(platform)
        poll_now(page)

    sign_in(page, platform.first.url, "experiments")
    page.get_by_role("spinbutton", name="control").fill("0")
    press(page, "Start experiment")
    expect(page.get_by_role("alert")).to_contain_text("at least two arms")
    page.get_by_role("spinbutton", name="control").fill("1")
    page.locator("#new-experiment").get_by_label("Name").fill(MARKUP)
    confirm(page, "Start experiment", "Start")
    expect(page.locator("#experiment h2")).to_have_text(MARKUP)
    results, link = page.locator("#experiment-results"), page.url
    expect(results).to_contain_text("control (50.0%): Your own ranking. This is the baseline")
    expect(results).to_contain_text("Too few have pledged to say")
    expect(page.get_by_role("button", name="Start experiment")).to_be_disabled()

    serve_a_day(range(80), {"control": 12, "default": 12})
    days_left = call(platform, "GET", "experiments")["items"][0]["verdict"]["days_left"]
    expect(results.locator(".verdict strong")).to_have_text("Too early to tell")
    expect(results).to_contain_text(f"About {days_left} days at this pace")

    serve_a_day(range(80, 400), {"control": 20, "default": 110})
    expect(results.locator(".verdict strong")).to_have_text("default wins")
    expect(results).to_contain_text(re.compile("95% sure.*You can stop it now"))
    totals = rows(page, "Money raised in EUR").locator("td:nth-child(2)")
    expect(totals).to_have_text(["336", "1,281"])
    arm = call(platform, "GET", "experiments")["items"][0]["arms"][1]
    changes = arm["difference"], arm["money"][0]["difference"]
    expect(rows(page, "Share who pledged").last).to_contain_text(f"{changes[0]['lift']:+.1%}")
    assert plotted(page, "#intervals canvas")[1] == [one["lift_interval"] for one in changes]
    confirm(page, "Stop experiment", "Stop")

    for shelf in ("home", "fresh"):
        call(platform, "PUT", "shelves", shelf, limit=2)
    poll_now(page)
    page.get_by_label("Test on").select_option("home")
    page.get_by_label("Try in its place").select_option("fresh")
    confirm(page, "Start experiment", "Start")
    expect(results).to_contain_text(re.compile("on the shelf home.*variant .33.3%.: The shelf fresh"))
    expect(rows(page, "All experiments")).to_contain_text(["Running", "2 ddefault wins"])
    page.set_viewport_size(PHONE)
    page.goto(link)
    expect(results).to_contain_text("It has stopped, after 2 d")
    expect_to_fit_the_screen(page)


def test_a_read_key_is_told_why_it_can_press_nothing(page, platform):
    sign_in(page, platform.first.url, "models", call(platform, "POST", "keys", scope="read")["key"])
    for name, buttons in (("Models", "#snapshots"), ("Experiments", "#experiments, #new-experiment")):
        go_to(page, name)
        for panel in page.locator(buttons).all():
            expect(panel).to_contain_text("Sign in with an admin key")
            assert panel.locator("button:not(.plain)").count()
            assert panel.get_by_role("button", disabled=False).and_(page.locator(":not(.plain)")).count() == 0


def test_a_redis_outage_is_only_a_warning_and_heals(page, platform):
    sign_in(page, platform.first.url)
    platform.redis.stop()
    try:
        await_health(page, platform, redis="down")
        expect(tile(page, "Redis")).to_contain_text("Down")
        expect(page.locator("#verdict")).to_have_text("Needs a look")
    finally:
        platform.redis.start()
    await_health(page, platform, status="healthy")
    expect(tile(page, "Redis")).to_contain_text("Up")


def test_a_database_outage_is_named_and_the_other_replicas_errors_are_counted(page, platform):
    sign_in(page, platform.first.url)
    expect(tile(page, "Replicas")).to_contain_text("2 serving")
    platform.postgres.stop()
    try:
        poll_now(page)
        expect(page.get_by_role("alert")).to_contain_text("The database is down")
        expect(tile(page, "Database")).to_contain_text("Down")
        expect(page.locator("#campaigns .problem")).to_contain_text("database")
        for n in range(40):
            assert platform.second.client.put(f"/v1/backers/{n}", json={}).status_code == 503
        go_to(page, "Playground")
        ask_for_lists(page, "A backer", "Backer id", "anyone")
        expect(page.locator("#question .problem")).to_contain_text("Titles are missing")
    finally:
        platform.postgres.start()

    wait_until(lambda: [one["errors"] for one in call(platform, "GET", "overview")["replicas"][1:]] == [40])
    go_to(page, "Overview")
    poll_now(page)
    expect(tile(page, "Database")).to_contain_text("Up")
    expect(page.locator("#verdict")).to_have_text("Degraded")
    expect(page.locator("#findings")).to_contain_text("most often with 503 on PUT /v1/backers/{backer_id}")
    page.get_by_text("Each replica").click()
    expect(rows(page, "Replicas").last.locator("td").last).to_have_text("40")
    expect(page.locator(".stale")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_unreachable_api_is_named_and_heals(page, platform):
    def expect_unreachable(cause):
        poll_now(page)
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.locator("#verdict")).to_have_text("Unreachable")
        expect(page.locator("#health.stale")).to_be_visible()

    sign_in(page, platform.proxy.url)
    expect(tile(page, "Database")).to_contain_text("Up")
    platform.proxy.stop()
    expect_unreachable("The API cannot be reached.")
    platform.proxy.start()
    poll_now(page)
    expect(page.get_by_role("alert")).to_have_count(0)
    platform.second.kill()
    expect_unreachable("status 502")
