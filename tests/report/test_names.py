"""The user's names for parts and rows, and marks in words."""

import base64
import io
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_files.make import FOLDER, MODELS, mixed

import latentia
from latentia.cli.main import main
from latentia.cli.names_file import read_names
from latentia.report import page
from latentia.report.answer import answer_for

NAME = "<b>$owls$"
ESCAPED = "&lt;b&gt;$owls$"
SHORT = ["--sweeps", "12", "--chains", "2", "--jobs", "1"]


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "CRPMixture")) for n in MODELS]
)
def test_names_reach_the_page_its_figures_the_model_and_predict(name, capsys, rng):
    shutil.copy(FOLDER / f"{name}.npz", "m.npz")
    parts = latentia.load("m.npz").summary().index
    Path("names.csv").write_text("".join(f"{k},{NAME}{k}\n" for k in parts))
    assert main(["report", "m.npz", "--names", "names.csv"]) == 0
    html = Path("report.html").read_text("utf-8")
    pictures = re.findall(r'svg\+xml;base64,([^"]*)', html)
    assert ESCAPED in html and NAME not in html
    assert ESCAPED.encode() in base64.b64decode(pictures[0])
    assert latentia.load("m.npz").part_names_ == {k: f"{NAME}{k}" for k in parts}
    if name in ("CRPMixture", "HiddenCauses", "LatentFeatures", "StreamingMixture"):
        MODELS[name][0](rng, 20).to_csv("new.csv", index=False)
        assert main(["predict", "m.npz", "new.csv"]) == 0
        assert NAME in capsys.readouterr().out


def test_naming_keeps_a_folder_s_findings_and_its_next_run(monkeypatch, capsys, rng):
    monkeypatch.setattr(page, "svg", lambda figure: b"")
    table = pd.DataFrame({"x": rng.normal(size=60) + 9 * (np.arange(60) % 2)})
    table.assign(age=rng.normal(size=60), city=["a", "b", "c"] * 20).to_csv("t.csv", index=False)
    command = ["cluster", "t.csv", *SHORT, "--out", "o", "--groups", "3"]
    command += ["--describe", "age", "--effects", "city"]
    assert main(command) == 0
    Path("names.csv").write_text("group,rows,name\n2,10,owls\n0,30,\n")
    assert main(["report", "o", "--names", "names.csv"]) == 0
    html = Path("o/report.html").read_text("utf-8")
    assert html.count("group 2: owls") == 3 and "compared with city=a" in html
    assert "resume(" not in html and "n_chains" not in html  # advice names the verb's flags
    capsys.readouterr()
    assert main(["predict", "o", "t.csv", "--quiet"]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert ((predicted["group_name"] == "owls") == (predicted["group"] == 2)).all()
    assert main(command) == 0 and latentia.load("o/model.npz").part_names_ == {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_names_do_not_outlive_the_numbers_that_they_stand_for():
    model = latentia.load(FOLDER / "CRPMixture.npz").name_parts(["larks", "owls"])
    assert model.part_names_ == {0: "larks", 1: "owls"}
    assert "1: owls" in model._repr_mimebundle_()["text/html"]
    with pytest.warns(UserWarning, match="name_parts"):
        assert model.keep_groups(3).part_names_ == {}
    with pytest.warns(UserWarning, match="name_parts"):
        assert model.name_parts({2: "owls"}).resume(1).part_names_ == {}


@pytest.mark.parametrize("names", [{7: "a"}, {0: ""}, {0: 3}, "ab", ["a", "b", "c"], None])
def test_names_that_fit_no_part_are_refused(names):
    with pytest.raises(latentia.InputError, match="name"):
        latentia.load(FOLDER / "CRPMixture.npz").name_parts(names)


@pytest.mark.parametrize(
    "text",
    ['0,"a, b"\n\n1,é\n', "0,a, b\r\n1,é", "topic;label\n0;a, b\n1;é", "\ufeff0\ta, b\n1\té"],
)
def test_the_file_of_names_as_people_write_it(text):
    Path("n.csv").write_bytes(text.encode())
    assert read_names("n.csv") == {0: "a, b", 1: "é"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0,a\n0,b", "line 2: 0 is named twice"), ("owls", "line 1: a line"), ("a,b,c", '"name"')],
)
def test_a_bad_file_of_names_is_refused_at_its_line(text, cause):
    Path("n.csv").write_text(text)
    with pytest.raises(latentia.InputError, match=cause):
        read_names("n.csv")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_marks_read_as_words(rng):
    table = mixed(rng, 60).set_axis(["2007", "age", "party", "votes"], axis=1)
    model = latentia.CRPMixture(n_sweeps=12, n_chains=2, random_state=0, verbose=False)
    marks = "; ".join(model.fit(table).summary()["marked by"])
    assert re.search(r"the value for 2007 is high: [\d.]+, against [\d.]+", marks)
    assert "party is 日本語 in 100%, against 50%" in marks and "age is low: " in marks
    assert re.search(r"votes is at \d+%, against \d+%", marks)


def test_the_terminal_calls_rows_by_their_identifiers():
    result = latentia.load(FOLDER / "CRPMixture.npz").result()
    people = pd.DataFrame({"id": [f"p{i}" for i in range(60)]})
    result = replace(result, outliers=np.array([9, 20]), identifiers=people)
    assert "row 1, row 12" in " ".join(answer_for(result).remarks())
    unnamed = replace(result, row_names=pd.RangeIndex(60))
    assert "p9, p20" in " ".join(answer_for(unnamed).remarks())
