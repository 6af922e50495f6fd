import json
import subprocess
import sys

import numpy as np
import pytest

import latentia
from latentia.cli.main import main
from latentia.datasets import make_stream

SMALL = ["--particles", "10", "--n-initial", "16", "--rejuvenation", "2"]


@pytest.fixture
def lines():
    table = make_stream(80, 2, n_reals=2, n_yes_no=1, n_categorical=1, random_state=0)[0]
    return table.to_csv(index=False).splitlines(keepends=True)


@pytest.fixture
def run(tmp_path, capsys):
    def run(lines, *options, status=0):
        (tmp_path / "rows.csv").write_text("".join(lines))
        assert main(["stream", str(tmp_path / "rows.csv"), *SMALL, *map(str, options)]) == status
        out, err = capsys.readouterr()
        return out.splitlines(), err

    return run


@pytest.mark.parametrize(("options", "key"), [([], "cluster"), (["--features"], "features")])
def test_the_example_gives_a_line_a_row_and_then_the_result(capsys, options, key):
    assert main(["stream", "--example", "--json", "--particles", "25", *options]) == 0
    *said, result = map(json.loads, capsys.readouterr().out.splitlines())
    assert [line["row"] for line in said] == [*range(1, result["n_rows"] + 1)]
    assert {key, "novelty", "surprise"} <= said[0].keys()
    assert result["count"] == 4
    assert sum(result["count_posterior"].values()) == pytest.approx(1)


@pytest.mark.parametrize("options", [[], ["--features", "--window", "20"]])
def test_a_bad_row_is_named_and_the_mended_file_resumes(run, lines, tmp_path, options):
    whole, _ = run(lines, *options, "--out", tmp_path / "whole")
    broken = [*lines[:50], "1e200," + lines[50].partition(",")[2], *lines[51:]]
    first, err = run(broken, *options, "--out", tmp_path / "cut", status=2)
    assert "rows.csv, line 51" in err
    assert "real1" in err
    assert latentia.load(tmp_path / "cut" / "model.npz").n_rows_seen_ == 49
    rest, _ = run(lines, *options, "--out", tmp_path / "cut", "--resume")
    assert first + rest == whole
    for name in ("result.json", "rows.csv"):
        assert (tmp_path / "cut" / name).read_text() == (tmp_path / "whole" / name).read_text()


@pytest.mark.parametrize("options", [[], ["--features"]])
def test_the_saved_model_predicts_and_reports(run, lines, tmp_path, capsys, options):
    run(lines, *options, "--out", tmp_path / "out")
    model = latentia.load(tmp_path / "out" / "model.npz")
    assert model.source_position_["count"] == 80
    assert main(["predict", str(tmp_path / "out"), str(tmp_path / "rows.csv"), "--json"]) == 0
    said = [*map(json.loads, capsys.readouterr().out.splitlines())]
    assert len(said) == 80
    if options:
        assert {f"feature_{name}" for name in model.names_} < said[0].keys()
    else:
        assert {line["cluster"] for line in said} <= {*model.names_}
    assert main(["report", str(tmp_path / "out"), "--out", str(tmp_path / "again.html")]) == 0
    assert "After 80 rows" in (tmp_path / "again.html").read_text()


def test_a_ragged_row_keeps_the_rows_before_it(run, lines):
    said, err = run([*lines[:20], "1,2,True,a,surplus\n", *lines[20:]], status=2)
    assert len(said) == 19
    assert "line 21" in err


def test_another_file_or_option_cannot_be_resumed(run, lines, tmp_path):
    run(lines[:60], "--max-time", "1e-9", "--out", tmp_path / "out")
    resume = ["--out", tmp_path / "out", "--resume"]
    assert "does not begin with" in run([lines[0], *lines[2:]], *resume, status=2)[1]
    assert "--seed" in run(lines, *resume, "--seed", "1", status=2)[1]


def test_a_saved_stream_is_never_replaced(run, lines, tmp_path):
    run(lines, "--out", out := tmp_path / "out")
    said, err = run(lines[:6], "--out", out, status=2)
    assert not said and "--resume" in err
    assert main(["cluster", "--example", "--out", str(out)]) == 2
    assert latentia.load(out / "model.npz").n_rows_seen_ == 80


def test_identifiers_stay_out_of_a_saved_stream_which_goes_on_the_same(run, lines, tmp_path):
    rows = [f"p{i}@example.org,{i % 28 + 1}/3/1971,{line}" for i, line in enumerate(lines[1:])]
    lines = [f"email,born,{lines[0]}", *rows]
    first, _ = run(lines[:13], "--out", out := tmp_path / "out")
    with np.load(out / "model.npz") as arrays:
        saved = b"".join(arrays[name].tobytes() for name in arrays).replace(b"\0", b"")
    assert b"@example" not in saved and b"/1971" not in saved
    assert first + run(lines, "--out", out, "--resume")[0] == run(lines)[0]


def test_options_of_the_other_model_are_refused(run, lines):
    assert "--features" in run(lines, "--sigma-x", "1", status=2)[1]
    assert "--likelihood" in run(lines, "--features", "--likelihood", "poisson", status=2)[1]


def test_a_pipe_is_answered_at_once_and_goes_on_after_a_kill(run, lines, tmp_path):
    whole, _ = run(lines)
    script = "import sys; from latentia.cli import feed, main; feed.CHECKPOINT_SECONDS = 0; "
    script += "feed.CHECKPOINT_SHARE = 1e9; sys.exit(main.main())"
    command = [sys.executable, "-c", script, "stream", "-", *SMALL, "--out", tmp_path / "out"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as child:
        child.stdin.write(lines[0])
        for line, expected in zip(lines[1:41], whole, strict=False):
            child.stdin.write(line)
            child.stdin.flush()
            assert child.stdout.readline() == expected + "\n"
        child.kill()
    kept = latentia.load(tmp_path / "out" / "checkpoint.npz").n_rows_seen_
    assert kept in (39, 40)
    rest = "".join([lines[0], *lines[1 + kept :]])
    ended = subprocess.run([*command, "--resume"], input=rest, capture_output=True, text=True)
    assert ended.stdout.splitlines() == whole[kept:]
    assert "the rows here are new" in ended.stderr
