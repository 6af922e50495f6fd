"""Headless Chromium, and pages in it that must neither complain nor ask for anything."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    installed = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with api.sync_playwright() as playwright:
        path = next(installed, playwright.chromium.executable_path)
        if not shutil.which(path):
            pytest.skip("no Chromium: install it, or run `playwright install chromium`")
        launched = playwright.chromium.launch(executable_path=path)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a file, with any options of `new_page`."""
    pages, complaints = [], []

    def opened(path, **options):
        pages.append(page := browser.new_page(offline=True, **options))
        allowed = ("data:", path.as_uri())
        page.on(
            "console", lambda said: said.type in ("error", "warning") and complaints.append(said)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda sent: sent.url.startswith(allowed) or complaints.append(sent))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        assert all(frame.evaluate("window.ran") is None for frame in page.frames)
        page.close()
    assert not complaints
