"""Every model's report, in headless Chromium."""

import pytest
from model_files.make import FOLDER, MODELS

import latentia
from latentia.report.answer import answer_for

WIDTHS = {"desktop": 1280, "phone": 375}
FIGURES_TEXT = """[...document.images].map(image => atob(image.src.split(",")[1]))
    .flatMap(svg => svg.match(/<text.*<.text>/g)).join()
    .replaceAll("&lt;", "<").replaceAll("&gt;", ">")
"""


@pytest.mark.parametrize("name", MODELS)
def test_report(visit, tmp_path, name):
    model = latentia.load(FOLDER / f"{name}.npz")
    model.report(path := tmp_path / "report.html")
    page = visit(path)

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
