"""What the files that get passed on hold of the user's rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from latentia.cli.main import main
from latentia.report import page

SHORT = ["--sweeps", "12", "--chains", "2", "--jobs", "1", "--out", "o"]
PASSED_ON = {"report.html", "result.json", "model.npz"}


@pytest.fixture(autouse=True)
def people(monkeypatch, tmp_path, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "svg", lambda figure: b"")
    table = pd.DataFrame(rng.normal(size=(60, 2)) + 9 * (np.arange(60) % 2)[:, None]).add_prefix(
        "x"
    )
    table["email"] = [f"p{i}@example.org" for i in range(60)]
    table["born"] = pd.date_range("1971-01-01", periods=60).strftime("%d/%m/%Y")
    table["text"] = [f"river boat secretive{i} and fish" for i in range(60)]
    table.to_csv("t.csv", index=False)


def holding(text):
    def content(path):
        if path.suffix != ".npz":
            return path.read_bytes()
        with np.load(path) as arrays:
            return b"".join(arrays[name].tobytes() for name in arrays).replace(b"\0", b"")

    return {path.name for path in Path("o").glob("[a-z]*.*") if text.encode() in content(path)}


def test_identifiers_reach_only_the_tables_of_rows_which_the_closing_line_names(capsys):
    assert main(["cluster", "t.csv", *SHORT]) == 0
    closing = capsys.readouterr().err.splitlines()[-1]
    assert {"rows.csv", "typical.csv"} <= holding("@example") and not holding("/1971")
    assert not holding("@example") & PASSED_ON
    assert all(name in closing for name in holding("@example") | PASSED_ON)
    assert main(["cluster", "t.csv", *SHORT, "--resume"]) == 0 and "rows.csv" in holding("@example")


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        (["cluster", "t.csv", "--row-names", "email", "--groups", "2"], "@example"),
        (["topics", "t.csv", "--columns", "text", "--flat", "2"], "secretive"),
    ],
)
def test_no_data_keeps_rows_out_of_the_report_and_the_model(capsys, command, secret):
    assert main([*command, *SHORT]) == 0 and holding(secret) >= {"report.html", "model.npz"}
    assert main([*command, *SHORT, "--no-data"]) == 0 and not holding(secret) & PASSED_ON
    assert "model.npz" not in capsys.readouterr().err.splitlines()[-1]
    assert main(["predict", "o", "t.csv", "--quiet"]) == 0


def test_predict_passes_on_no_escape_codes(capsys):
    assert main(["cluster", "t.csv", *SHORT, "--quiet"]) == 0
    Path("new.csv").write_text("name,x0,x1\n\x1b[2Jwiped,1,2\n")
    assert main(["predict", "o", "new.csv", "--row-names", "name"]) == 0
    out = capsys.readouterr().out
    assert "[2Jwiped" in out and "\x1b" not in out
