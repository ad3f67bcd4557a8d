import pytest
from helpers import require_program
from playwright.sync_api import expect, sync_playwright
from web_app import run_web_app

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def url(home):
    """The address of a running `spamlr web`."""
    with run_web_app() as address:
        yield address


@pytest.fixture
def page(browser):
    """A browser tab that accepts every confirmation."""
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("dialog", lambda dialog: dialog.accept())
        yield tab
