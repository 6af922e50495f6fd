"""The verbs that start from a saved model."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_files.make import FOLDER, MODELS, new_rows

from latentia import CRPMixture, load
from latentia.cli.main import main
from latentia.cli.predict import predictions
from latentia.report.exports import plain

CAUSES = FOLDER / "HiddenCauses.npz"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        ended = main([*map(str, arguments)])
        output = capsys.readouterr()
        assert ended == status, output.err
        return output

    return command


@pytest.mark.parametrize("name", MODELS)
def test_predict_gives_what_the_model_does_in_python(run, name):
    rows, path = new_rows(name), FOLDER / f"{name}.npz"
    shuffled = rows if name == "AdditiveClustering" else rows.iloc[:, ::-1]
    shuffled.to_csv("new.csv")
    lines = run("predict", path, "new.csv", "--json").out.splitlines()
    printed = pd.DataFrame(map(json.loads, lines))
    assert printed["row"].tolist() == [*map(str, rows.index)]
    expected = predictions(load(path), rows).select_dtypes("number").astype(float)
    assert printed[expected.columns].to_numpy(float) == pytest.approx(expected.to_numpy())


def test_columns_are_matched_by_name_or_else_by_position(run):
    rows = new_rows("HiddenCauses")
    rows.to_csv("plain.csv", index=False)
    usual = run("predict", CAUSES, "plain.csv").out
    assert pd.read_csv(io.StringIO(usual))["row"].tolist() == [1, 2, 3, 4, 5, 6]

    rows.rename(columns={"seven": "SEVEN"}).assign(note="hm").to_csv("more.csv", index=False)
    assert run("predict", CAUSES, "more.csv") == (usual, "Not used by the model: note.\n")
    assert run("predict", CAUSES, "more.csv", "--quiet") == (usual, "")
    rows.to_csv("bare.csv", index=False, header=False)
    assert run("predict", CAUSES, "bare.csv").out == usual
    refusal = run("predict", CAUSES, "plain.csv", "--drop", "eight", status=2).err
    assert "plain.csv: The model needs columns that are not here: eight" in refusal


def test_predict_replaces_no_file(run):
    new_rows("HiddenCauses").to_csv("new.csv")
    assert run("predict", CAUSES, "new.csv", "--out", "p.csv").out == ""
    assert len(pd.read_csv("p.csv")) == 6
    before = Path("new.csv").read_bytes()
    assert "exists" in run("predict", CAUSES, "new.csv", "--out", "new.csv", status=2).err
    assert Path("new.csv").read_bytes() == before


def test_a_damaged_model_or_swapped_arguments_are_bad_input(run):
    Path("cut.npz").write_bytes(CAUSES.read_bytes()[:-100])
    Path("new.csv").write_text("a\n1\n")
    assert "cut.npz is damaged" in run("report", "cut.npz", status=2).err
    assert "new.csv is not a Latentia model" in run("predict", "new.csv", CAUSES, status=2).err


def test_compile_leaves_nothing_for_the_verb_to_compile(run):
    assert "Compiled HiddenCauses." in run("compile", "causes").err
    command = [sys.executable, "-c", "from latentia.cli.main import main; main()"]
    first = subprocess.run([*command, "causes", "--example", "--sweeps", "30"], capture_output=True)
    assert b"causes" in first.stdout and b"Compiling" not in first.stderr
    assert "'predict' has no sampler" in run("compile", "predict", status=2).err


def test_report_redraws_its_own_page_but_no_other(run):
    Path("o").mkdir()
    shutil.copy(CAUSES, "o/model.npz")
    run("report", "o")
    first = Path("o/report.html").read_bytes()
    run("report", "o/model.npz")
    assert Path("o/report.html").read_bytes() == first
    Path("mine.html").write_text("mine")
    run("report", "o", "--out", "mine.html", status=2)
    assert Path("mine.html").read_text() == "mine"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_few_new_rows_are_typed_as_the_fitted_ones_were(run, rng):
    kind = np.arange(40) % 2
    fitted = {"id": range(40), "sex": np.array(["F", "M"])[kind], "x": rng.normal(9 * kind)}
    model = CRPMixture(n_sweeps=60, random_state=0, verbose=False).fit(pd.DataFrame(fitted))
    model.save("m.npz")
    Path("new.csv").write_text("sex,x\nF,\n")
    printed = json.loads(run("predict", "m.npz", "new.csv", "--json").out)
    expected = predictions(model, pd.DataFrame({"sex": ["F"], "x": [np.nan]}))
    assert printed == {"row": 1} | plain(expected.reset_index(drop=True))[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_new", [1, 5, 40])
def test_new_marks_an_empty_measurement_and_row_names_are_read_as_in_the_fit(run, rng, n_new):
    kind = np.arange(40) % 2
    signs = rng.random((40, 4)) < np.where(kind[:, None] == [0, 1, 0, 1], 0.9, 0.1)
    signs[0] = True, False, True, False
    names = pd.Index([f"{7 * i:03}" for i in range(40)], name="who")
    fitted = pd.DataFrame(signs, names, [*"abcd"]).assign(age=rng.normal(30 + 9 * kind))
    model = CRPMixture(n_sweeps=60, random_state=0, verbose=False).fit(fitted)
    model.save("m.npz")
    new = fitted[:n_new].assign(age=np.nan)
    new.astype(object).replace({True: "x", False: ""}).to_csv("new.csv")
    printed = pd.read_csv(io.StringIO(run("predict", "m.npz", "new.csv").out), dtype={"who": str})
    assert printed["who"].tolist() == names[:n_new].tolist()
    np.testing.assert_allclose(printed["log_density"], model.score_samples(new))
