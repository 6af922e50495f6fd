import json
import shutil

import numpy as np
import pandas as pd
import pytest

from latentia.cli.main import main
from latentia.models.topics.tree.predict import levels_of, parents_of
from latentia.models.topics.tree.summary import in_reading_order
from latentia.priors import NestedCRP
from latentia.report.answer import answer_for
from latentia.report.answers.tree_views import MAX_LINES, folded

SUBJECTS = ["cat dog fur paw tail bark", "bank loan debt stock bond cash", "star moon comet orbit"]


def table_of(paths):
    paths = in_reading_order(paths)
    nodes = {"parent": parents_of(paths), "level": levels_of(paths)}
    table = pd.DataFrame(nodes | {"size": np.bincount(paths.ravel())})
    return table.assign(top_words=[["word"]] * len(table))


@pytest.mark.parametrize(("gamma", "depth"), [(30, 2), (1, 3), (20, 3), (2, 4), (1, 8)])
def test_folding_fits_a_screen_and_loses_no_document(gamma, depth):
    lines = folded(table_of(NestedCRP(gamma, depth).sample(2000, random_state=0)), n_words=3)
    assert 2 < len(lines) <= MAX_LINES
    assert all(line.size > 2 for line in lines if line.node is not None)
    for line in lines:
        below = [other.size for other in lines if other.parent == line.node]
        assert not below or sum(below) == line.size


def test_headline_counts_each_level(fitted):
    assert "3 broad topics and 9 narrow ones" in answer_for(fitted.result()).headline()


def test_command_line_prints_writes_and_predicts(tmp_path, capsys, rng):
    lines = [" ".join(rng.choice(f"news today {s}".split(), 40)) for s in SUBJECTS * 20]
    (file := tmp_path / "notes.txt").write_text("\n".join(lines))
    out, options = tmp_path / "out", ["--depth", "2", "--sweeps", "60", "--seed", "0"]
    assert main(["topics", str(file), *options, "--out", str(out)]) == 0
    printed = capsys.readouterr().out
    assert "form a tree of 3 topics" in printed
    assert printed.count("─ ") == 3
    result = json.loads((out / "result.json").read_text())
    assert (result["n_rows"], result["count"]) == (60, 4)
    assert set(result["tree"][0]["top_words"][:2]) == {"news", "today"}
    assert pd.read_csv(out / "documents.csv")["level_1"].value_counts().tolist() == [20] * 3

    (file := tmp_path / "new.txt").write_text("the moon and a comet in orbit\nbank loan cash\n")
    assert main(["predict", str(out / "model.npz"), str(file)]) == 0
    header, first, second = capsys.readouterr().out.splitlines()[:3]
    assert ("novelty" in header, "comet" in first, "comet" in second) == (True, True, False)


def test_the_page_folds_and_searches(fitted, tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    fitted.report(path := tmp_path / "report.html")
    with api.sync_playwright() as playwright:
        program = shutil.which("chromium") or playwright.chromium.executable_path
        if not shutil.which(program):
            pytest.skip("no Chromium: install it, or run `playwright install chromium`")
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(path.as_uri())
        shown = page.locator("#tree .topic > summary:visible")
        page.click("text=Open all")
        assert shown.count() == len(fitted.tree_)
        page.click("text=Fold all")
        assert shown.count() == 1 + (fitted.tree_["level"] == 1).sum()
        page.fill("#tree input", " ".join(fitted.tree_.at[2, "top_words"]))
        assert (shown.count(), page.text_content("#tree output")) == (3, "1 found")
