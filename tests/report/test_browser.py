"""Every model's report, in headless Chromium."""

import shutil

import pytest
from model_files.make import FOLDER, MODELS

import latentia
from latentia.report.answer import answer_for

WIDTHS = {"desktop": 1280, "phone": 375}
FIGURES_TEXT = """[...document.images].map(image => atob(image.src.split(",")[1]))
    .flatMap(svg => svg.match(/<text.*<.text>/g)).join()
    .replaceAll("&lt;", "<").replaceAll("&gt;", ">")
"""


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


@pytest.mark.parametrize("name", MODELS)
def test_report(browser, tmp_path, name):
    model = latentia.load(FOLDER / f"{name}.npz")
    model.report(path := tmp_path / "report.html")
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda said: said.type in ("error", "warning") and complaints.append(said))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    answer = answer_for(model.result())
    assert page.text_content("h1") == answer.headline()
    assert " ".join(page.locator(".verdict > *").all_text_contents()) == answer.verdict()
    for width in WIDTHS.values():
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("img").count() >= 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    page.evaluate("document.querySelectorAll('button').forEach(button => button.click())")
    for box in page.locator("input[type=search]").all():
        box.fill("<script>(")
        box.fill("")
    assert "<script>window.ran" in page.text_content("main") + page.evaluate(FIGURES_TEXT)
    assert page.evaluate("window.ran") is None
    assert not complaints
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    page.close()
