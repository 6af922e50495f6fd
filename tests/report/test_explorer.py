"""The explorer, driven in headless Chromium by pointer, touch and keyboard."""

import numpy as np
import pytest
from model_files.make import FOLDER, IMAGE, SCRIPT
from scipy.spatial import KDTree

import latentia
from latentia.report import explorer
from latentia.report import page as report_page
from latentia.report.answer import answer_for

MODELS = ("CRPMixture", "LDA", pytest.param("HierarchicalLDA", marks=pytest.mark.slow))
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 900}},
    "phone": {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True},
}
MAP = "Chart.getChart(document.querySelector('.map canvas'))"
PIXELS = f"""([x, y]) => ({{
    x: {MAP}.scales.x.getPixelForValue(x),
    y: {MAP}.scales.y.getPixelForValue(y)}})"""
LIT = f"{MAP}.data.datasets.slice(0, -1).map(set => set.data.map(dot => dot.row))"
PROFILES = "Chart.getChart(document.querySelector('.profile canvas')).data.datasets.length"
LISTED = "[...document.querySelectorAll('.listing tbody tr')].map(line => line.cells[0].innerText)"


@pytest.fixture
def reported(monkeypatch, tmp_path):
    """Writes a model's report, without the figures, which are slow to draw."""
    monkeypatch.setattr(report_page, "all_figures", lambda answer: [])
    monkeypatch.setattr(report_page, "sampling_figures", lambda answer: [])

    def write(model):
        model.report(path := tmp_path / "report.html")
        return path

    return write


def load(name):
    return latentia.load(FOLDER / f"{name}.npz")


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("name", MODELS)
def test_point_choose_and_search(visit, reported, name, screen):
    model = load(name)
    shown = answer_for(model.result()).exploration(with_rows=True)
    step, names = shown.steps[shown.first_step], shown.rows.names
    page = visit(reported(model), **SCREENS[screen])
    press = "tap" if screen == "phone" else "click"

    points = np.array(shown.rows.points)
    row = int(KDTree(points).query(points, k=2)[0][:, 1].argmax())  # no other dot covers it
    place = page.evaluate(PIXELS, points[row].tolist())
    getattr(page.locator(".map canvas"), "tap" if screen == "phone" else "hover")(position=place)
    tip = page.locator(".tip")
    assert f" {names[row]} · " in tip.text_content()
    assert all(cell in tip.text_content() for cell in shown.rows.cells[row])
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    getattr(page.locator(".parts button").nth(1), press)()
    members = [i for i in step.typical_first if step.part_of_row[i] == 1]
    assert sum(page.evaluate(LIT), []) == sorted(members)
    assert page.evaluate(LISTED) == [names[i] for i in members[:30]]

    getattr(page.locator(".parts button").nth(1), press)()
    for hostile in (IMAGE, SCRIPT):
        page.fill(".finder input", hostile.upper())
        assert hostile in page.text_content(".listing") and not page.locator("tbody img").count()
    page.fill(".finder input", "本 語")
    assert "日本語" in page.evaluate(LISTED) and len(sum(page.evaluate(LIT), [])) < len(names)
    page.fill(".finder input", "no such thing")
    assert page.text_content("[role=status]").startswith("0 ")


@pytest.mark.parametrize("screen", SCREENS)
def test_the_map_and_the_profiles_follow_the_number_of_groups(visit, reported, screen):
    model = load("CRPMixture").name_parts([SCRIPT])
    page = visit(reported(model), **SCREENS[screen])
    assert page.text_content(".stepper output") == "2 clusters"
    assert page.text_content(".parts b") == f"cluster 0: {SCRIPT}"
    for k in (3, 4):
        page.click("[aria-label='More groups']")
        assert page.text_content(".stepper output") == f"{k} groups"
        assert page.evaluate(LIT) == [np.flatnonzero(model.cut(k) == g).tolist() for g in range(k)]
        assert page.evaluate(PROFILES) == k and page.text_content(".parts b") == "group 0"


def test_the_keyboard_alone_is_enough(visit, reported):
    page = visit(reported(load("CRPMixture")))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("Tab", "Tab", "ArrowRight")
    assert page.text_content(".stepper output") == "3 groups"
    press("Tab", "Tab", "Enter")
    assert page.get_attribute(".parts button", "aria-pressed") == "true"
    press("Tab", "Tab", "Tab", *"row", "Tab", "ArrowDown")
    assert f"row {page.evaluate(LISTED)[1]} · group 0" in page.text_content(".tip")
    press("Escape")
    assert page.is_hidden(".tip")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_topics_join_into_the_groups_of_cut(visit, reported, rng):
    counts = rng.poisson(0.05 + 5 * np.eye(4)[np.arange(40) % 4].repeat(3, axis=1))
    model = latentia.LDA(n_topics=4, n_sweeps=20, n_chains=2, random_state=0, verbose=False)
    page = visit(reported(model.fit(counts)))
    page.click("[aria-label='Fewer groups']")
    assert page.evaluate(LIT) == [np.flatnonzero(model.cut(3) == g).tolist() for g in range(3)]


@pytest.mark.parametrize("name", MODELS)
def test_without_data_it_has_profiles_and_no_row(visit, reported, tmp_path, name):
    load(name).save(tmp_path / "bare.npz", data=False)
    path = reported(latentia.load(tmp_path / "bare.npz"))
    page = visit(path)
    page.locator(".parts button").nth(1).click()
    assert page.text_content(".profile h3").startswith("Profile of")
    held = page.evaluate("JSON.parse(document.getElementById('exploration').textContent)")
    assert held["rows"] is None and not page.locator(".map").count()
    assert not any(step["part_of_row"] or step["typical_first"] for step in held["steps"])


@pytest.mark.parametrize("name", MODELS[:2])
def test_many_rows_are_sampled_and_it_says_so(visit, reported, monkeypatch, name):
    monkeypatch.setattr(explorer, "MAX_ROWS", 20)
    page = visit(reported(load(name)))
    assert "sample: 20 of 60" in page.text_content("main .caption")
    assert len(sum(page.evaluate(LIT), [])) == 20


def test_it_works_in_a_notebook_s_frame(visit, tmp_path):
    cell = load("CRPMixture").explore()._repr_html_()
    (path := tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{cell * 2}', "utf-8")
    frame = visit(path).frame_locator("iframe >> nth=1")
    frame.locator(".parts button").first.click()
    assert frame.locator("[role=status]").text_content().startswith("30 rows in cluster 0")
