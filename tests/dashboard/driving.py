"""What an operator does on the page."""

from playwright.sync_api import expect

from tests.processes import KEY

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'
ODD_ID = "a/b?c#d %2F,<i>é"


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def sign_in(page, url, fragment="", key=KEY):
    page.goto(f"{url}/dashboard#{fragment}")
    enter_key(page, key)
    expect(page.get_by_role("navigation")).to_be_visible()


def go_to(page, name):
    page.get_by_role("link", name=name).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page, name, verb):
    press(page, name)
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def poll_now(page):
    """As on coming back to the tab, which saves waiting for the next poll."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def ask_for_lists(page, audience, field, text):
    page.get_by_label("Lists for").select_option(label=audience)
    page.get_by_role("textbox", name=field).fill(text)
    press(page, "Show lists")


def tile(page, name):
    return page.locator(".tiles > div", has=page.get_by_text(name, exact=True))


def rows(page, table):
    return page.get_by_role("table", name=table).locator("tbody tr")


def plotted(page, canvas):
    """Each series' values, as the chart library holds them."""
    script = "canvas => Chart.getChart(canvas).data.datasets.map(set => set.data.map(at => at?.y ?? at))"
    return page.locator(canvas).evaluate(script)
