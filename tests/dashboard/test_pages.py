"""The dashboard in Chromium, against `crowdrec serve` on the demo's platform."""

import re
import time

import pytest
from playwright.sync_api import expect

from app.settings import Settings
from tests.dashboard.driving import (
    ask_for_lists,
    enter_key,
    go_to,
    plotted,
    poll_now,
    press,
    rows,
    sign_in,
    tile,
)
from tests.harness import Service, ids, path
from tests.processes import KEY, Product
from tests.servers import wait_until

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'
ODD_ID = "a/b?c#d %2F,<i>é"


@pytest.fixture(scope="module")
def server(context, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with Service(Settings(data_dir=folder / "data"), now=time.time()) as service:
        service.load_synthetic()
    with Product(folder) as product:
        server = product.start("serve").ready()
        wait_until(lambda: call(server, "GET", "projects", limit=1)["items"][0]["status"])
        yield server


def call(server, method, *parts, **values):
    where = "params" if method == "GET" else "json"
    response = server.client.request(method, path(*parts), **{where: values}).raise_for_status()
    return response.json() if response.content else None


def titles(server, **query):
    return [project["title"] for project in call(server, "GET", "projects", **query)["items"]]


def shown_titles(page):
    return rows(page, "Open campaigns").get_by_role("button")


def expect_list(page, model, project_ids):
    items = page.get_by_role("article", name=model).locator(".item p")
    expect(items).to_have_text([re.compile(f"^{project_id} · ") for project_id in project_ids])


def test_the_key_is_asked_for_checked_and_kept_for_the_tab(page, server):
    page.goto(f"{server.url}/dashboard")
    expect(page.get_by_label("API key")).to_be_focused()
    for key, complaint in (("guess", "key is wrong"), ("", "Paste"), ("ключ", "key is wrong")):
        enter_key(page, key)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    assert page.evaluate("sessionStorage.length") == 0

    enter_key(page, f" {KEY} ")
    expect(tile(page, "Database")).to_contain_text("Up")
    page.reload()
    expect(tile(page, "Database")).to_contain_text("Up")
    assert page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [1, 0, ""]

    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    assert KEY not in server.output()


@pytest.mark.parametrize(("scope", "disabled"), [("read", "true"), ("write", "true"), ("admin", "false")])
def test_what_needs_an_admin_key_is_disabled_with_a_reason(page, server, scope, disabled):
    sign_in(page, server.url, key=call(server, "POST", "keys", scope=scope)["key"])
    script = """async () => {
        const { adminNote, button } = await import("./dashboard/core/widgets.js");
        return [button("Go", null, { admin: true }).ariaDisabled, adminNote("go").textContent ?? null];
    }"""
    reason = None if scope == "admin" else "Sign in with an admin key to go."
    assert page.evaluate(script) == [disabled, reason]


def test_a_read_key_looks_but_cannot_act_until_it_is_revoked(page, server):
    key = call(server, "POST", "keys", scope="read")
    sign_in(page, server.url, "models", key["key"])
    expect(page.get_by_role("button", name="Refit now")).to_be_disabled()

    call(server, "DELETE", "keys", key["id"])
    expect(page.get_by_role("alert")).to_contain_text("no longer accepts your key")
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_campaigns_are_ordered_paged_and_searched(page, server):
    sign_in(page, server.url)
    expect(page.locator("#verdict")).to_have_text("Healthy")
    assert len(plotted(page, "#request-chart")[0]) == 60

    page.get_by_label("Order").select_option("deadline")
    expect(shown_titles(page)).to_have_text(titles(server, order="deadline", limit=10))
    press(page, "Next")
    expect(shown_titles(page)).to_have_text(titles(server, order="deadline", limit=10, offset=10))
    page.get_by_role("searchbox").fill("lantern film")
    expect(shown_titles(page)).to_have_text(titles(server, order="deadline", limit=10, q="lantern film"))
    page.get_by_role("searchbox").fill("a&limit=0")
    expect(page.get_by_text("None has “a&limit=0”")).to_be_visible()


def test_markup_stays_text_and_any_id_works(page, server):
    words = dict.fromkeys(("title", "category", "location", "currency"), MARKUP)
    call(server, "PUT", "projects", ODD_ID, goal=1000, **words)
    call(server, "PUT", "projects", "sibling", title=MARKUP, category=MARKUP)
    wait_until(lambda: call(server, "GET", "projects", ODD_ID, "status", "history")["points"])
    call(server, "PUT", "pledges", "odd", project_id=ODD_ID, backer_id=ODD_ID, amount=250)
    sign_in(page, server.url)
    page.get_by_role("searchbox").fill(ODD_ID)
    expect(shown_titles(page)).to_have_text([MARKUP])
    shown_titles(page).click()
    expect(page.locator("#campaign h2")).to_have_text(MARKUP)
    expect(page.locator("#campaign")).to_contain_text(f"250 {MARKUP.upper()}")
    (pledged,), (sigma,) = plotted(page, "#pledged-chart"), plotted(page, "#sigma-chart")
    assert (pledged[0], pledged[-1]) == (0, 250)
    assert (sigma[0], sigma[-1]) == pytest.approx((0.5, 0.75))

    go_to(page, "Playground")
    page.get_by_label("Length").select_option("25")
    ask_for_lists(page, "A backer", "Backer id", ODD_ID)
    expect(page.locator("#lists-for")).to_contain_text(ODD_ID)
    expect(page.locator("#lists strong", has_text=MARKUP).first).to_have_text(MARKUP)
    ask_for_lists(page, "A backer", "Backer id", "..")
    expect(page.get_by_role("alert")).to_contain_text("An id cannot be")
    assert page.locator("#app main :is(img, b, i)").count() == 0


def test_polling_keeps_the_focus_and_what_is_being_typed(page, server):
    def pledge(project_id, amount):
        call(server, "PUT", "pledges", project_id, project_id=project_id, backer_id="fan", amount=amount)

    for name in ("ahead", "behind"):
        call(server, "PUT", "projects", name, title=f"Zebra {name}", goal=100)
    pledge("ahead", 50)
    sign_in(page, server.url)
    page.get_by_label("Order").select_option("funded")
    search, table = page.get_by_role("searchbox"), rows(page, "Open campaigns")
    search.fill("zebr")
    expect(table).to_contain_text(["50%", "0%"])

    search.press("Home")
    pledge("ahead", 60)
    expect(table).to_contain_text(["60%", "0%"])  # by the page's own timer
    assert search.evaluate("it => [it.value, it.selectionStart, it.matches(':focus')]") == ["zebr", 0, True]

    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#campaign h2")).to_have_text("Zebra behind")
    pledge("behind", 90)
    wait_until(lambda: titles(server, q="zebr", order="funded")[0] == "Zebra behind")
    poll_now(page)
    expect(table).to_contain_text(["60%", "90%"])  # the rows hold still under the keyboard
    expect(shown_titles(page).last).to_be_focused()

    search.focus()
    poll_now(page)
    expect(table).to_contain_text(["90%", "60%"])


def test_an_update_moves_rows_around_the_focused_one(page, server):
    page.goto(f"{server.url}/dashboard")
    script = """async (orders) => {
        const { h, patch } = await import("./dashboard/core/dom.js");
        const holder = document.body.appendChild(h("div"));
        return orders.map((order, at) => {
            patch(holder, [...order].map((key) => h("button", { key }, key)));
            if (at === 0) holder.children[1].focus();
            return [holder.textContent, document.activeElement.key ?? document.activeElement === holder];
        });
    }"""
    orders = ["abc", "bac", "cab", "xbyc", "cyxb", "b"]
    assert page.evaluate(script, [*orders, "ac"]) == [*([order, "b"] for order in orders), ["ac", True]]


def test_a_snapshots_figures_are_those_of_the_api(page, server):
    (first,) = call(server, "GET", "snapshots")["items"]
    figures = first["figures"]
    sign_in(page, server.url, "models")
    ndcg = sorted(figures["validation"]["backers"]["ndcg"].values(), reverse=True)
    gauges = rows(page, "Accuracy for returning backers").locator(".gauge")
    expect(gauges).to_have_count(len(ndcg))
    assert list(map(float, gauges.all_inner_texts())) == pytest.approx(ndcg, abs=1e-3)
    leader = call(server, "GET", "projects", figures["topics"][0]["project_ids"][0])
    expect(page.locator(".topics > li").first).to_contain_text(leader["title"])
    expect(page.locator(".topics > li h3").first).to_contain_text(figures["topics"][0]["categories"][0])
    expect(page.locator("#topic-settings")).to_contain_text(f"{figures['topic_tuning']['cases']} groups")
    press(page, f"Show all {len(figures['topics'])}")
    expect(page.locator(".topics > li")).to_have_count(len(figures["topics"]))
    assert plotted(page, "#likelihood-chart") == [figures["likelihood"]]


def test_the_playground_counts_towards_no_experiment(page, server):
    started = call(server, "POST", "experiments", arms={"default": 1, "crowdrec": 1})
    sign_in(page, server.url, "playground")
    ask_for_lists(page, "A backer", "Backer id", "b1")
    expect(page.get_by_role("article")).to_have_count(4)
    stopped = call(server, "POST", "experiments", started["id"], "stop")
    assert [arm["backers"] for arm in stopped["arms"]] == [0, 0]


def test_the_playground_shows_the_lists_of_the_api(page, server):
    sign_in(page, server.url, "playground")
    ask_for_lists(page, "A backer", "Backer id", "b1")
    listed = call(server, "GET", "backers", "b1", "recommendations", model="personalrank", reasons=True)
    expect_list(page, "personalrank", ids(listed))
    because = call(server, "GET", "projects", listed["items"][0]["reasons"][0]["project_id"])
    expect(page.get_by_role("article", name="personalrank")).to_contain_text(f"Backed {because['title']}")

    ask_for_lists(page, "A backer", "Backer id", "a stranger")
    expect(page.get_by_role("article", name="personalrank")).to_contain_text("the fallback answered")

    page.get_by_role("checkbox", name="trending").uncheck()
    ask_for_lists(page, "A stored group", "Group id", "g1")
    listed = call(server, "GET", "groups", "g1", "recommendations", model="personalrank")
    expect_list(page, "personalrank", ids(listed))
    expect(page.get_by_role("article")).to_have_count(3)

    for typed, counted in (("b1, b2,b3", "3 of 3 members"), ("b1\nDoe, Jane\n", "1 of 2 members")):
        ask_for_lists(page, "Typed members", "Members", typed)
        expect(page.get_by_role("article", name="default")).to_contain_text(counted)


def test_every_page_fits_a_phone_and_follows_the_colour_scheme(page, server):
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, server.url, "playground")
    ask_for_lists(page, "A stored group", "Group id", "g1")
    loaded = {
        "Playground": ".item",
        "Models": ".topics",
        "Experiments": "#experiment > *",
        "Overview": ".facts",
    }
    for name, selector in loaded.items():
        go_to(page, name)
        expect(page.locator(selector).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, name

    colours = """[
        getComputedStyle(document.body).color,
        Chart.getChart("sigma-chart").getDatasetMeta(0).dataset.options.borderColor,
    ]"""
    light = page.evaluate(colours)
    page.emulate_media(color_scheme="dark")
    wait_until(lambda: not set(light) & set(page.evaluate(colours)), what="the dark colours")
