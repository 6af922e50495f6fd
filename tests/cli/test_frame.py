"""What every verb does alike."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from io import FileIO, TextIOWrapper
from pathlib import Path

import pytest
from cli import toy_verb
from inference.toy import Toy

from latentia import InputError, load
from latentia.cli.job import Job
from latentia.cli.main import VERBS, main
from latentia.cli.options import BARE, Reading
from latentia.inference import runner
from latentia.report import page
from latentia.store import model_file


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    toy_verb.install(monkeypatch.setitem)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "svg", lambda figure: b"")  # drawing is most of a toy's time
    Path("a.csv").write_text("x\n1\n2\n4\n")

    def command(line, status=0):
        ended = main(["toy", *line.split()])
        output = capsys.readouterr()
        assert ended == status, output.err
        return output

    return command


@pytest.fixture
def no_sampling(monkeypatch):
    return lambda: monkeypatch.setattr(Toy, "_sample", lambda *_: pytest.fail("it sampled"))


def contents(folder):
    return {p: p.read_bytes() for p in Path(folder).rglob("[!.]*") if p.is_file()}


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from latentia.cli.main import VERBS, main\n"
        "assert not any(main([*verb, '--help']) for verb in [[], *zip(VERBS)])\n"
        "assert not {'numba', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert all(f"latentia {verb} " in done.stdout for verb in VERBS)
    assert "<bool>" not in done.stdout and "BOOLEAN" not in done.stdout


def test_the_terminal_shows_labels_as_text(run):
    out = run("--example").out
    assert out.startswith("The mean is") and out.splitlines()[1].startswith("Rely on:")
    assert "[red]x[/red] :smile:" in out and "\x1b" not in out and "\u202e" not in out


def test_json_is_strict_and_fixed_by_the_seed(run):
    first = run("a.csv --json --seed 3").out
    result = json.loads(first, parse_constant=pytest.fail)
    assert (result["n_rows"], result["n_columns"], result["count"]) == (3, 1, 1)
    assert sum(result["count_posterior"].values()) == pytest.approx(1)
    assert result["gaps"] == [None] * 3
    assert run("a.csv --json --seed 3 --jobs 1").out == first != run("a.csv --json").out


def test_disagreement_is_said_once_in_plain_words(run):
    shown = run("a.csv --apart 50 --sweeps 30")
    assert shown.out.count("different answers") == 1 and not shown.err
    beside_json = run("a.csv --apart 50 --sweeps 30 --json").err
    assert beside_json.startswith("Rely on: none") and beside_json.endswith("--chains 8.\n")
    run("a.csv --apart 50 --sweeps 30 --out o")
    assert "90% of the posterior" not in Path("o/report.html").read_text("utf-8")


def test_quiet_drops_notices(run):
    Path("b.csv").write_text("Title\n\nx,y\n1,2\n3,4\n")
    assert "--skip-rows 0 reads from the top" in run("b.csv --out o").err
    assert run("b.csv --out o --quiet").err == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Give a file"),
        ("a.csv --example", "not both"),
        ("no.csv", "no.csv: No such file"),
        ("bad.csv", 'bad.csv, line 3, column "x": "oops" is not a number'),
        ("bad.csv", 'use --missing "oops" or --types "x=category"'),
        ("a.csv --types x", "--types takes COLUMN=TYPE"),
        ("a.csv --max-time 0", "--max-time must be"),
        ("a.csv --sweeps 5 --burn-in 9", "--burn-in (9) must be less than --sweeps (5)"),
        ("a.csv --resume", "--resume needs"),
        ("a.csv --flat 7", "flat is 7; try --apart 2, --no-header or `unknown=1`"),
        ("--flat a.csv", f"flat is {BARE}"),
    ],
)
def test_bad_input_ends_with_one_message(run, line, message):
    Path("bad.csv").write_text("x\n1\noops\n2\n")
    output = run(line, status=2)
    assert message in output.err and output.err.count("\n") == 1 and not output.out


def test_types_may_be_listed():
    options = Reading(types=["a=text,b,c=yes/no"], skip_rows=0, header=False).options()
    assert options == {"types": {"a": "text", "b,c": "yes/no"}, "skip_rows": 0, "header": False}


def test_out_holds_the_results(run):
    printed = run("a.csv --json --out deep/o --chains 1").out
    names = {path.relative_to("deep/o").as_posix() for path in contents("deep/o")}
    assert names == {"result.json", "report.html", "model.npz", "labels.csv", "chains/0.txt"}
    assert Path("deep/o/result.json").read_text() == printed
    assert Path("deep/o/labels.csv").read_text("utf-8-sig").splitlines()[1] == "'=1+1,-1.5"
    assert load("deep/o/model.npz").checkpoint is None


def test_a_second_run_replaces_only_our_files(run):
    run("a.csv --out .")
    Path("labels.csv").write_text("edited")
    assert "labels-2.csv was written instead" in run("a.csv --out . --chains 2").err
    assert Path("labels.csv").read_text() == "edited" and Path("a.csv").exists()
    assert sorted(os.listdir("chains")) == ["0.txt", "1.txt"]


@pytest.mark.parametrize("name", ["result.json", "report.html", "model.npz", "checkpoint.npz"])
def test_a_strangers_file_stops_the_run_before_it_samples(run, no_sampling, name):
    run("a.csv --out o")
    Path("o", name).write_text("mine")
    no_sampling()
    assert "was not written by Latentia" in run("a.csv --out o", status=2).err
    assert Path("o", name).read_text() == "mine"


def test_out_must_be_a_folder_and_bad_input_makes_none(run, no_sampling):
    no_sampling()
    assert "a.csv is not one" in run("a.csv --out a.csv/o", status=2).err
    run("no.csv --out o", status=2)
    run("a.csv --out o --max-time 0", status=2)
    assert not Path("o").exists()


def test_a_folder_takes_one_run_at_a_time(run):
    with Job("a.csv", out=Path("o")):
        assert "Another run is writing to o" in run("a.csv --out o", status=2).err
    run("a.csv --out o")


def test_a_full_disk_leaves_the_earlier_results_whole(run, monkeypatch):
    def no_room(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run("a.csv --out o")
    before = contents("o")
    with monkeypatch.context() as disk:
        disk.setattr(Path, "write_bytes", no_room)
        failed = run("a.csv --out o --seed 1", status=1)
    assert failed.err == "Error: o: No space left on device.\n" and "The mean" in failed.out
    assert contents("o") == before
    run("a.csv --out o --seed 1")


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_resume_after_a_kill_gives_the_unbroken_runs_draws(run):
    line = "a.csv --sweeps 150 --json --out o"
    command = [sys.executable, "-m", "cli.toy_verb", "toy", *line.split()]
    killed = subprocess.run(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert killed.returncode == -signal.SIGKILL
    assert 40 < load("o/checkpoint.npz")._run.sweeps < 150

    assert "--seed changed" in run(f"{line} --resume --seed 1", status=2).err
    Path("b.csv").write_text("x\n1\n2\n5\n")
    assert "the data changed" in run(line.replace("a.csv", "b.csv --resume"), status=2).err
    shutil.copytree("o", "forgotten")
    shutil.copytree("o", "damaged")
    Path("damaged/checkpoint.npz").write_bytes(b"PK\3\4")
    assert "Leave out --resume" in run("a.csv --sweeps 150 --out damaged --resume", status=2).err
    assert "takes the place" in run("a.csv --sweeps 150 --out damaged").err
    resumed = run(f"{line} --resume --jobs 1")
    repeated = run("a.csv --sweeps 150 --json --out forgotten")
    assert "Going on" in resumed.err and "Going on" in repeated.err
    assert resumed.out == repeated.out == run("a.csv --sweeps 150 --json").out
    assert not Path("o/checkpoint.npz").exists()


def test_resume_notices_a_change_in_a_folder_of_data(run):
    Path("shards").mkdir()
    Path("shards/0.parquet").write_text("one")

    def earlier(resume):
        with Job("shards", out=Path("o"), resume=resume) as job:
            return job.earlier(Toy(), "shards")

    assert earlier(resume=False) is earlier(resume=True) is None
    Path("shards/0.parquet").write_text("another")
    with pytest.raises(InputError, match="the data changed"):
        earlier(resume=True)


def test_resume_with_nothing_saved_or_nothing_left(run, no_sampling):
    first = run("a.csv --out o --resume")
    assert "starts from the beginning" in first.err
    no_sampling()
    assert run("a.csv --out o --resume").out == first.out


@pytest.fixture
def interrupted(run, monkeypatch):
    test_agreement = runner._reason_to_stop

    def interrupt(sampler, chains, budget):
        if chains.sweeps == 60:
            signal.raise_signal(signal.SIGINT)
        return test_agreement(sampler, chains, budget)

    def command(line):
        with monkeypatch.context() as keyboard:
            keyboard.setattr(runner, "_reason_to_stop", interrupt)
            return run(line, status=130)

    return command


def test_ctrl_c_keeps_the_draws_and_can_be_resumed(run, interrupted):
    assert "interrupted" in interrupted("a.csv --sweeps 120 --out o").out
    resumed = run("a.csv --sweeps 120 --out o --resume --json").out
    assert resumed == run("a.csv --sweeps 120 --json").out


def test_ctrl_c_leaves_finished_results_and_can_still_be_resumed(run, interrupted):
    run("a.csv --out o")
    before = contents("o")
    assert "results in o are kept" in interrupted("a.csv --sweeps 120 --out o").err
    assert contents("o").items() > before.items()
    run("a.csv --sweeps 120 --out o --resume")
    assert Path("o/result.json").read_text() == run("a.csv --sweeps 120 --json").out


def test_a_refused_command_leaves_an_unfinished_run(run, interrupted):
    run("a.csv --out o")
    interrupted("a.csv --sweeps 120 --out o")
    run("a.csv --sweeps 5 --burn-in 9 --out o", status=2)
    assert "Going on" in run("a.csv --sweeps 120 --out o").err


def test_an_edited_report_is_never_replaced(run):
    run("a.csv --out o")
    assert main(["report", "o", "--quiet"]) == 0
    run("a.csv --out o")
    edited = Path("o/report.html").read_bytes().replace(b"The mean", b"Our mean")
    Path("o/report.html").write_bytes(edited)
    assert "has been changed since" in run("a.csv --out o", status=2).err
    assert main(["report", "o"]) == 2 and Path("o/report.html").read_bytes() == edited


def test_a_full_disk_at_a_checkpoint_does_not_end_the_run(run, monkeypatch):
    write = model_file.write

    def no_room(path, *contents):
        if Path(path).name == "checkpoint.npz":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, *contents)

    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(model_file, "write", no_room)
    done = run("a.csv --sweeps 120 --json --out o")
    assert done.err.count("could not be written: No space left") == 1
    assert Path("o/result.json").read_text() == run("a.csv --sweeps 120 --json").out


def test_a_closed_pipe_is_no_error_and_the_folder_is_still_written(run, monkeypatch):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with FileIO(writing_end, "w") as pipe, monkeypatch.context() as shell:
        shell.setattr(sys, "stdout", TextIOWrapper(pipe, "utf-8", write_through=True))
        shell.setattr(sys, "stderr", sys.stderr)
        assert "Error" not in run("a.csv --out o", status=1).err
    assert Path("o/model.npz").exists()
