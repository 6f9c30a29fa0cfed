"""The campaign table and one campaign's panel, in Chromium."""

import time

import pytest
from playwright.sync_api import expect

from app.settings import Settings
from tests.dashboard.driving import MARKUP, ODD_ID, go_to, plotted, poll_now, press, rows, sign_in
from tests.harness import DAY, Service, event
from tests.servers import wait_until

COUNT = 35


@pytest.fixture
def service(context, tmp_path):
    """On the browser's clock."""
    with Service(Settings(data_dir=tmp_path / "data"), now=int(time.time())) as service:
        yield service


@pytest.fixture
def platform(service):
    """The higher a campaign's number, the more it has raised and the later it ends."""
    for n in range(COUNT):
        times = {"launched_at": service.time(-9 * DAY), "deadline": service.time(9 * DAY + n)}
        service.put("projects", f"p{n:02}", title=f"Kite {n}", goal=1000, currency="EUR", **times)
    service.send(
        event(
            "pledge",
            project_id=f"p{n:02}",
            backer_id="fan",
            amount=10 * n + 10,
            created_at=service.time(-DAY),
        )
        for n in range(COUNT)
    )
    service.slice()
    return service


def titles(page, phase="Open"):
    return rows(page, f"{phase} campaigns").get_by_role("button")


def expect_kites(page, numbers):
    expect(titles(page)).to_have_text([f"Kite {n}" for n in numbers])


def test_any_order_and_page_can_be_reached_and_survives_back_and_a_reload(page, platform):
    sign_in(page, platform.url)
    page.get_by_label("Order").select_option(label="In trouble first")
    expect_kites(page, range(10))
    expect(page.locator("#campaign h2")).to_have_text("Kite 0")
    press(page, "Chance")
    expect_kites(page, range(34, 24, -1))
    expect(page.locator("[aria-sort=descending]")).to_have_text("Chance")
    press(page, "Ends in")
    expect_kites(page, range(10))
    press(page, "Last")
    expect_kites(page, range(30, 35))
    page.get_by_role("spinbutton", name="Page").fill("2")
    page.keyboard.press("Enter")
    expect_kites(page, range(10, 20))
    press(page, "Kite 12")

    page.reload()
    expect_kites(page, range(10, 20))
    expect(page.locator("#campaign h2")).to_have_text("Kite 12")
    expect(page.get_by_label("Order")).to_have_value("deadline ascending")
    page.go_back()
    page.go_back()
    expect(page.locator("#page-range")).to_have_text("31–35 of 35")  # noqa: RUF001
    expect(page.get_by_role("spinbutton", name="Page")).to_have_value("4")
    press(page, "First")
    expect_kites(page, range(10))

    page.goto(f"{platform.url}/dashboard#overview?phase=constructor&order=x&page=1e99&campaign=typo")
    expect(page.locator("#campaign")).to_contain_text("No stored campaign has the id “typo”")
    page.goto(f"{platform.url}/dashboard#overview?order=deadline&page=99")
    expect_kites(page, range(30, 35))


def test_the_search_box_and_the_table_agree_after_back(page, platform):
    platform.put("projects", "cafe1", title="Zoë’s Café")  # noqa: RUF001
    sign_in(page, platform.url)
    search = page.get_by_role("searchbox")
    search.fill("zoe's")
    expect(titles(page)).to_have_count(1)
    search.fill("zoe's cafe")
    page.wait_for_url("**cafe")
    go_to(page, "Models")
    go_to(page, "Overview")
    expect(search).to_have_value("zoe's cafe")
    expect(titles(page)).to_have_count(1)
    page.evaluate("history.go(-3)")
    expect(search).to_have_value("")
    expect(titles(page)).to_have_count(10)
    search.fill("a&limit=0")
    expect(page.get_by_text("None has “a&limit=0”")).to_be_visible()


def test_rows_move_and_leave_under_the_pointer_and_the_focus(page, platform):
    sign_in(page, platform.url, "overview?order=funded&q=kite+3")
    expect_kites(page, (34, 33, 32, 31, 30, 23, 13, 3))
    page.get_by_role("button", name="Kite 13").focus()
    page.keyboard.press("Enter")
    titles(page).first.hover()
    platform.put("projects", "p33", title="Kite 33", state="canceled")
    platform.pledge("other", "p13", amount=800)
    platform.slice()
    poll_now(page)
    expect_kites(page, (13, 34, 32, 31, 30, 23, 3))
    expect(titles(page).first).to_be_focused()

    search = page.get_by_role("searchbox")
    search.press("Home")
    platform.put("projects", "p13", title="Kite 13", state="canceled")
    poll_now(page)
    expect(titles(page)).to_have_count(6)
    expect(page.locator("#campaign .badge")).to_have_text("Canceled")
    assert search.evaluate("it => [it.value, it.selectionStart, it.matches(':focus')]") == ["kite 3", 0, True]


def test_with_only_ended_campaigns_the_table_leads_to_them(page, service):
    sign_in(page, service.url)
    expect(page.locator("#campaign-table")).to_contain_text("Load some with crowdrec import")
    times = {"launched_at": service.time(-430 * DAY), "deadline": service.time(-400 * DAY)}
    service.put("projects", "old", title="Old café", goal=50, state="successful", **times)
    service.pledge("fan", "old", amount=60, created_at=service.time(-420 * DAY))
    poll_now(page)
    expect(page.locator("#campaign-table")).not_to_contain_text("crowdrec import")
    page.get_by_role("searchbox").fill("cafe")
    expect(page.get_by_text("No open campaign matches")).to_be_visible()
    go_to(page, "See 1 ended campaign")
    expect(rows(page, "Ended campaigns")).to_contain_text(["Successful"])
    expect(page.locator("#campaign")).to_contain_text("120%")
    assert plotted(page, "#pledged-chart") == [[0, 60, 60], [50] * 3, [], [], []]


def test_the_curve_carries_the_forecast_and_is_fetched_only_when_it_changes(page, platform):
    curves = []
    page.on("request", lambda request: request.url.endswith("/history") and curves.append(request))
    sign_in(page, platform.url, "overview?campaign=p19")
    forecast = platform.get("projects", "p19", "forecast")
    words = page.locator("#campaign .reading")
    expect(words).to_contain_text(f"Its chance of reaching the goal is {forecast['probability']:.0%}.")
    expect(words).to_contain_text("It needs 800 EUR more, or about 88.9 EUR a day.")
    expect(words).to_contain_text("rule of thumb")
    ends = [[None, None, 200, float(forecast["pledged"][name])] for name in ("median", "low", "high")]
    script = "canvas => Chart.getChart(canvas).data.datasets.map(set => set.data.map(at => at.y))"
    assert page.locator("#pledged-chart").evaluate(script) == [[0, 200, 200], [1000] * 4, *ends]

    for _ in range(2):
        with page.expect_response("**/forecast"):
            poll_now(page)
    assert len(curves) == 1
    platform.now += 60
    platform.pledge("other", "p19", amount=900)
    platform.slice()
    poll_now(page)
    expect(words).to_contain_text("It has reached its goal.")
    assert plotted(page, "#pledged-chart")[0][-1] == 1100


def test_hostile_text_stays_text_and_long_text_can_be_read_on_a_phone(page, platform):
    words = dict.fromkeys(("title", "category", "location", "currency"), MARKUP)
    platform.put("projects", ODD_ID, goal=1000, **words)
    platform.put("projects", "long", title="Odd " + "word " * 300)
    platform.put("projects", "rtl", title="مكتبة " * 9 + "odd!")
    platform.pledge("fan", ODD_ID, amount=250)
    platform.slice()
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, platform.url, "overview?q=odd&order=sigma")
    headings = page.get_by_role("table", name="Open campaigns").get_by_role("columnheader")
    expect(headings).to_have_text(["Campaign", "Funded", "Sigma"])
    is_whole = "it => it.scrollHeight <= it.clientHeight && it.scrollWidth <= it.clientWidth"
    long = page.locator("#campaign-table .long")
    assert not long.evaluate(is_whole)
    page.get_by_role("button", name="Odd word").focus()
    assert long.evaluate(is_whole)
    assert page.get_by_role("button", name="odd!").locator("bdi").evaluate("it => it.matches(':dir(rtl)')")
    assert page.locator("#campaign-table .scrolls").evaluate("it => it.scrollWidth <= it.clientWidth")

    page.get_by_role("searchbox").fill(ODD_ID)
    expect(titles(page)).to_have_text([MARKUP])
    titles(page).click()
    expect(page.locator("#campaign h2")).to_have_text(MARKUP)
    expect(page.locator("#campaign h2")).to_be_in_viewport()
    expect(page.locator("#campaign")).to_contain_text(f"250 {MARKUP.upper()}")
    expect(page.locator("#campaign")).to_contain_text("It has no deadline, so there is no forecast.")
    wait_until(lambda: plotted(page, "#sigma-chart")[0][-1] == 0.75)
    assert page.locator("#app main :is(img, b, i)").count() == 0
