import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import required
from tests.processes import KEY
from tests.servers import MissingServerError

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MILLISECONDS = 30_000


def find_chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        raise MissingServerError("Chromium is not on PATH")
    return found


# Not for the session: while Playwright runs, no other test can start an event loop on this thread.
@pytest.fixture(scope="module")
def context():
    executable = required(find_chromium)
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=OFFLINE)
        yield browser.new_context(viewport={"width": 1400, "height": 1100})
        browser.close()


@pytest.fixture
def page(context):
    """A new tab. A script error, a breach of the page's policy or a key in a URL fails the test."""
    page, faults = context.new_page(), []

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda request: KEY in request.url and faults.append(request.url))
    yield page
    page.close()
    assert not faults
