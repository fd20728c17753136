from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from daemon_process import PATIENCE_S
from support import program


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@contextmanager
def watched_page(browser):
    """Fails the test if a script throws, or the page breaks its policy or asks another host."""
    # A zone away from UTC, so that a slip between the two shows.
    with browser.new_context(timezone_id="Asia/Kolkata") as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        opened, faults = context.new_page(), []

        def heard(message):
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                faults.append(message.text)

        def asked(request):
            if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
                faults.append(request.url)

        opened.on("pageerror", faults.append)
        opened.on("console", heard)
        opened.on("request", asked)
        yield opened
        assert faults == []


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture(scope="module")
def shared_page(browser):
    """Loading Plotly takes a second, so tests that only look share one page."""
    with watched_page(browser) as opened:
        yield opened
