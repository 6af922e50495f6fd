"""The gallery runs from a bare clone, and says when it does without the public data."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import latentia

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
INPUTS = runpy.run_path(str(EXAMPLES / "inputs.py"))
# Each loader's further arguments, and the shape of the rows that its script counts on
LOADERS = {
    "visits": ((), (11_000, 17)),
    "blocks": ((), (4, 36)),
    "symptoms": ((), (240, 12)),
    "similarities": (("kinship", 15), (15, 15)),
    "disabilities": ((), (1000, 16)),
}


@pytest.mark.parametrize("name", LOADERS)
def test_an_absent_file_gets_a_stand_in_and_a_notice(name, tmp_path, capsys):
    arguments, shape = LOADERS[name]
    rows = np.asarray(INPUTS[name](tmp_path, *arguments)[-1], dtype=float)
    assert rows.shape == shape and np.isfinite(rows).all()
    notice = capsys.readouterr().out
    assert str(tmp_path) in notice and "was not found, so this run uses" in notice


def test_a_file_is_preferred_to_its_stand_in(tmp_path, capsys):
    title, texts = INPUTS["abstracts"](tmp_path)
    assert title == "Python's docstrings" and len(texts) > 100
    assert "psychreview.txt was not found" in capsys.readouterr().out

    (tmp_path / "text").mkdir()
    (tmp_path / "text" / "psychreview.txt").write_text("on memory\non vision\n")
    assert list(INPUTS["abstracts"](tmp_path)[1]) == ["on memory", "on vision"]
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(path, marks=() if "priors" in path.name else pytest.mark.slow, id=path.name)
        for path in sorted(EXAMPLES.glob("[0-9]*.py"))
    ],
)
def test_script_runs_without_arguments_or_data(script, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(latentia.__file__).parents[1]))
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert list((tmp_path / "build" / "figures").glob("*.png"))
    assert ("was not found" in run.stdout) == ("priors" not in script.name)
