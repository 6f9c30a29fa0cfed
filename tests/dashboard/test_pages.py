"""The dashboard in Chromium: signing in and what all pages share, on the demo's platform."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.driving import (
    ask_for_lists,
    demo_service,
    enter_key,
    go_to,
    plotted,
    poll_now,
    press,
    rows,
    sign_in,
    tile,
)
from tests.processes import KEY
from tests.servers import wait_until


@pytest.fixture(scope="module")
def server(context, synthetic_folder, tmp_path_factory):
    with demo_service(synthetic_folder, tmp_path_factory.mktemp("pages")) as service:
        yield service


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


def test_a_read_key_looks_but_cannot_act_until_it_is_revoked(page, server):
    key = server.post("keys", scope="read")
    sign_in(page, server.url, "models", key["key"])
    expect(page.get_by_role("button", name="Refit now")).to_be_disabled()

    server.delete("keys", key["id"])
    poll_now(page)
    expect(page.get_by_role("alert")).to_contain_text("no longer accepts your key")
    expect(page.get_by_role("navigation")).to_be_hidden()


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
    (first,) = server.get("snapshots")["items"]
    figures = first["figures"]
    sign_in(page, server.url, "models")
    ndcg = sorted(figures["validation"]["backers"]["ndcg"].values(), reverse=True)
    gauges = rows(page, "Accuracy for returning backers").locator(".gauge")
    expect(gauges).to_have_count(len(ndcg))
    assert list(map(float, gauges.all_inner_texts())) == pytest.approx(ndcg, abs=1e-3)
    leader = server.get("projects", figures["topics"][0]["project_ids"][0])
    expect(page.locator(".topics > li").first).to_contain_text(leader["title"])
    expect(page.locator(".topics > li h3").first).to_contain_text(figures["topics"][0]["categories"][0])
    expect(page.locator("#topic-settings")).to_contain_text(f"{figures['topic_tuning']['cases']} groups")
    press(page, f"Show all {len(figures['topics'])}")
    expect(page.locator(".topics > li")).to_have_count(len(figures["topics"]))
    assert plotted(page, "#likelihood-chart") == [figures["likelihood"]]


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
