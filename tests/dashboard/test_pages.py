"""The dashboard in Chromium, on the demo's platform: signing in, the playground and shelves."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from app.domain.shelves import Boost, Pin, Shelf
from app.serving.warmup import warm
from app.settings import Settings
from tests.dashboard.driving import (
    MARKUP,
    ODD_ID,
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
from tests.harness import Service, event, ids
from tests.processes import KEY
from tests.servers import wait_until

FULL_SHELF = {
    "where": ["hours_left>=1", "goal<1e9"],
    "category": ["Games", "Film", "two\nlines"],
    "location": ["Mockton", "a, b"],
    "ending_within_hours": 9000.5,
    "min_hours_left": 0,
    "exclude": ["p1", ODD_ID],
    "model": "crowdrec",
    "limit": 4,
    "max_per_creator": 1,
    "max_per_category": 3,
    "new_share": 0,
    "reasons": False,
    "details": True,
    "aggregation": "least_misery",
    "exclude_backed": "any",
    "funding_impact": 0.25,
    "rules": [
        {"type": "pin", "project_id": "p2", "position": 2, "starts_at": "2020-01-01T00:00:00.000123Z"},
        {
            "type": "boost",
            "factor": 0.5,
            "where": ["funded>1"],
            "project_ids": ["p3"],
            "ends_at": "2031-03-01",
        },
    ],
}


@pytest.fixture(scope="module")
def service(context, synthetic_folder, tmp_path_factory):
    folder = shutil.copytree(synthetic_folder, tmp_path_factory.mktemp("pages") / "data")
    with Service(Settings(data_dir=folder)) as service:
        warm(service.updater.view)  # the page would not wait for kernels to compile
        yield service


def expect_items(holder, project_ids):
    expect(holder.locator(".item p")).to_have_text([re.compile(f"\\d{one} · ") for one in project_ids])


def column(page, model):
    return page.get_by_role("article", name=model)


def test_the_key_is_asked_for_checked_and_kept_for_the_tab(page, service):
    page.goto(f"{service.url}/dashboard")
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


def test_a_read_key_looks_but_cannot_act_until_it_is_revoked(page, service):
    key = service.post("keys", scope="read")
    sign_in(page, service.url, "models", key["key"])
    expect(page.get_by_role("button", name="Refit now")).to_be_disabled()

    service.delete("keys", key["id"])
    poll_now(page)
    expect(page.get_by_role("alert")).to_contain_text("no longer accepts your key")
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_an_update_moves_rows_around_the_focused_one(page, service):
    page.goto(f"{service.url}/dashboard")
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


def test_a_snapshots_figures_are_those_of_the_api(page, service):
    (first,) = service.get("snapshots")["items"]
    figures = first["figures"]
    sign_in(page, service.url, "models")
    ndcg = sorted(figures["validation"]["backers"]["ndcg"].values(), reverse=True)
    gauges = rows(page, "Accuracy for returning backers").locator(".gauge")
    expect(gauges).to_have_count(len(ndcg))
    assert list(map(float, gauges.all_inner_texts())) == pytest.approx(ndcg, abs=1e-3)
    leader = service.get("projects", figures["topics"][0]["project_ids"][0])
    expect(page.locator(".topics > li").first).to_contain_text(leader["title"])
    expect(page.locator(".topics > li h3").first).to_contain_text(figures["topics"][0]["categories"][0])
    expect(page.locator("#topic-settings")).to_contain_text(f"{figures['topic_tuning']['cases']} groups")
    press(page, f"Show the largest {len(figures['topics'])}")
    expect(page.locator(".topics > li")).to_have_count(len(figures["topics"]))
    assert plotted(page, "#likelihood-chart") == [figures["likelihood"]]


def test_every_page_fits_a_phone_and_follows_the_colour_scheme(page, service):
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, service.url, "playground")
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


def test_the_playground_shows_the_lists_of_the_api_whole_and_counts_in_no_experiment(page, service):
    experiment = service.post("experiments", arms={"default": 1, "crowdrec": 1})
    sample = service.get("samples")["backers"][-1]
    page.set_viewport_size({"width": 1280, "height": 900})
    sign_in(page, service.url, "playground")
    go_to(page, f"{sample['id']} backed")
    listed = service.list_for(sample["id"], model="personalrank", reasons=True)
    expect_items(column(page, "personalrank"), ids(listed))
    because = service.get("projects", listed["items"][0]["reasons"][0]["project_id"])
    expect(column(page, "personalrank")).to_contain_text(f"They backed {because['title']}")
    profile = page.locator("#profile")
    expect(profile).to_contain_text(f"Backed {sample['backed']} campaigns")
    shown_arm = profile.locator(".badge").inner_text()
    is_cut = "it => it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1"
    assert not page.locator("#lists .item, #lists .item :is(div, li)").evaluate_all(
        f"all => all.some({is_cut})"
    )

    page.get_by_role("checkbox", name="trending").uncheck()
    ask_for_lists(page, "A stored group", "Group id", "g1")
    expect(profile.get_by_role("link", name="backed")).to_have_count(
        len(service.get("groups", "g1")["members"])
    )
    page.reload()
    expect_items(
        column(page, "crowdrec"), ids(service.get("groups", "g1", "recommendations", model="crowdrec"))
    )
    expect(page.get_by_role("article")).to_have_count(3)
    page.go_back()
    expect(page.get_by_role("textbox", name="Backer id")).to_have_value(sample["id"])
    expect(page.get_by_role("article")).to_have_count(4)

    assert [arm["backers"] for arm in service.get("experiments", experiment["id"])["arms"]] == [0, 0]
    assert shown_arm == f"Experiment arm: {service.get('backers', sample['id'], 'arm')['arm']}"
    service.post("experiments", experiment["id"], "stop")


@pytest.mark.parametrize("scope", ["admin", "read"])
def test_an_unknown_id_is_named_and_only_an_admin_sees_an_opt_out(page, service, scope):
    service.put("backers", "b7", "opt-out")
    sign_in(page, service.url, "playground?id=b7", service.post("keys", scope=scope)["key"])
    profile = page.locator("#profile")
    if scope == "admin":
        expect(profile.locator(".badge")).to_have_text("Opted out")
    else:
        expect(profile).to_have_text("Backerb7")
        expect(page.locator("#question .samples")).to_have_text(re.compile("^Sign in with an admin key"))
    for kind, field in (("A backer", "Backer id"), ("A stored group", "Group id")):
        ask_for_lists(page, kind, field, MARKUP)
        expect(profile).to_contain_text(f"{MARKUP}UnknownNo {field.split()[0].lower()} has this id")
    assert page.locator("#app main :is(img, b)").count() == 0


def test_typed_members_are_split_at_commas_and_lines_and_sent_by_enter(page, service):
    sign_in(page, service.url, "playground?for=members&models=default")
    members = page.locator("#profile .chip")
    for typed, named in (
        ("b1, b2, b3", ["b1", "b2", "b3"]),
        ('b1, b2\n"Doe, ""J""" ,b1\n', ["b1", "b2", 'Doe, "J"Unknown']),
    ):
        page.get_by_role("textbox", name="Members").fill(typed)
        page.keyboard.press("Enter")
        expect(members).to_contain_text(named)
        expect(members).to_have_count(3)
    expect(column(page, "default")).to_contain_text("2 of 3 members")


def test_a_slow_or_failed_reply_never_leaves_the_last_backers_lists(page, service):
    sign_in(page, service.url, "playground?id=b1&models=personalrank")
    expect(page.locator("#profile h2")).to_contain_text("b1")
    held = []
    page.route("**/shelves/preview", lambda route: held.append(route), times=1)
    ask_for_lists(page, "A backer", "Backer id", "b2")
    expect(page.locator("#lists")).to_have_text("Loading…")
    expect(page.locator("#profile")).to_be_hidden()

    ask_for_lists(page, "A backer", "Backer id", "b3")
    expect(page.locator("#profile h2")).to_contain_text("b3")
    with page.expect_response("**/projects/lookup"):
        held[0].continue_()
    expect_items(column(page, "personalrank"), ids(service.list_for("b3", model="personalrank")))
    expect(page.locator("#profile h2")).to_contain_text("b3")

    ask_for_lists(page, "A backer", "Backer id", "..")
    expect(page.get_by_role("alert")).to_contain_text("Backer_id")
    expect(page.locator("#lists")).to_be_empty()


def test_the_editor_has_every_field_and_saving_changes_only_what_was_edited(page, service):
    assert FULL_SHELF.keys() == Shelf.model_fields.keys()
    stored = service.put("shelves", "full", **FULL_SHELF)
    sign_in(page, service.url, "shelves?shelf=full")
    expect(page.get_by_label("Items")).to_have_value("4")
    paths = page.locator("#shelf-fields .field").evaluate_all("all => all.map(one => one.dataset.path)")
    of_rules = (("rules.0.pin", Pin), ("rules.1.boost", Boost))
    assert set(paths) == Shelf.model_fields.keys() - {"rules"} | {
        f"{prefix}.{name}" for prefix, rule in of_rules for name in rule.model_fields.keys() - {"type"}
    }
    expect(page.get_by_role("button", name="Save")).to_be_disabled()

    page.get_by_label("Items").fill("")
    page.get_by_label("Send reasons").select_option("Yes")
    press(page, "Move up")
    page.get_by_role("group", name="Boost 1").get_by_label("From").fill("2030-01-02T03:04")
    start = page.evaluate("new Date('2030-01-02T03:04').toJSON()").replace(".000", "")
    go_to(page, "Overview")
    page.go_back()
    service.put("shelves", "full", limit=1)
    with page.expect_response("**/v1/shelves"):
        poll_now(page)
    expect(rows(page, "Shelves").filter(has_text="full")).to_contain_text("1 item")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("Someone changed or deleted it while you edited")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(page.locator("#notice")).to_have_text("full is saved.")
    del stored["limit"]
    pin, boost = stored["rules"]
    assert service.get("shelves", "full") == stored | {
        "reasons": True,
        "rules": [boost | {"starts_at": start}, pin],
    }


def test_a_shelf_is_previewed_corrected_saved_measured_and_deleted(page, service):
    last = ids(service.list_for("b1", limit=50))[-1]
    sign_in(page, service.url, "shelves")
    press(page, "New shelf")
    page.get_by_label("Items").fill("0")
    expect(page.locator("[data-path=limit] .problem")).to_contain_text("greater than or equal to 1")
    page.get_by_label("Items").fill("3")
    press(page, "Add a boost")
    page.keyboard.type("fundd>1")
    boost = page.get_by_role("group", name="Boost 1")
    expect(boost.get_by_label("Conditions")).to_have_accessible_description(
        re.compile("did you mean 'funded'")
    )
    press(page, "Remove")
    for project_id in (last, "typo"):
        press(page, "Add a pin")
        page.keyboard.type(project_id)
    preview = page.locator("#preview")
    expect(preview).to_contain_text("typo is not pinned: no campaign has this id")
    expect(preview.locator(".item").first).to_contain_text("Pinned")

    previewed = {}
    for kind, field, name in (("A stored group", "Group id", "g1"), ("A backer", "Backer id", "b1")):
        page.get_by_label("Preview for").select_option(label=kind)
        page.get_by_role("textbox", name=field).fill(name)
        page.keyboard.press("Enter")
        expect(preview.locator("h2")).to_contain_text(name)
        previewed[name] = preview.locator(".item").evaluate_all("all => all.map(one => one.dataset.project)")

    for name, complaint in (("", "needs a name"), ("two words", "should match pattern")):
        page.get_by_label("What requests will call it").fill(name)
        press(page, "Save")
        expect(page.locator("[data-path=name] .problem")).to_contain_text(complaint)
    page.get_by_label("What requests will call it").fill("side")
    press(page, "Save")
    expect(page.locator("#shelf-title")).to_have_text("side")
    expect(page.locator("#shelf-results")).to_contain_text("Nothing in these days")

    listed = service.list_for("b1", shelf="side")
    assert previewed == {
        "b1": ids(listed),
        "g1": ids(service.get("groups", "g1", "recommendations", shelf="side")),
    }
    about = {"backer_id": "b1", "project_id": last, "list_id": listed["list_id"]}
    service.send([event("interaction", kind="click", **about), event("pledge", amount=25, **about)])
    page.get_by_label("Period").select_option("7")
    expect(rows(page, "Results by day").locator("td")).to_contain_text(["2027", "2", "0", "1", "1", "25"])

    confirm(page, "Delete", "Delete")
    expect(page.locator("#shelf")).to_be_hidden()
    assert "side" not in [shelf["name"] for shelf in service.get("shelves")["items"]]


def test_a_read_key_previews_on_a_phone_but_cannot_save(page, service):
    service.put("shelves", "phone", limit=2, rules=FULL_SHELF["rules"])
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, service.url, "shelves?shelf=phone", service.post("keys", scope="read")["key"])
    page.get_by_label("Items").fill("3")
    expect(page.locator("#preview .item")).to_have_count(3)
    for name in ("Save", "Delete"):
        expect(page.get_by_role("button", name=name)).to_be_disabled()
    expect(page.locator("#shelf-controls")).to_contain_text("Sign in with an admin key to save or delete")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    press(page, "Discard edits")
    expect(page.locator("#preview .item")).to_have_count(2)
