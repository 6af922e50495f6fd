"""A verb on the frames that needs no real model. As a script, it can kill itself in mid-run."""

import os
import signal
import sys
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from inference.toy import Toy

import latentia
from latentia.cli import main as entry
from latentia.cli.job import Job
from latentia.cli.options import Reading, Sampling
from latentia.core.messages import InputError, Option
from latentia.inference import runner
from latentia.report import answer
from latentia.report.answer import Answer, Figure, Table

LABELS = ["=1+1", "[red]x[/red] :smile:", "\x1b[2J", "$\\oops$", "<b>é", "a\u202eb"]


class ToyAnswer(Answer):
    title, unit = "Toy", "values"

    def shape(self):
        return self.result.n_rows, 1

    def count(self):
        return 1

    def headline(self):
        return f"The mean is {self.result.summary['mean'][0]:.3f}."

    def details(self):
        return {"draws": self.result.posterior.log_joint, "gaps": [np.nan, np.inf, pd.NA]}

    def terminal(self):
        return pd.DataFrame({"label": LABELS, "value": -1.5})

    def tables(self):
        return [Table("labels", "Labels", self.terminal())]

    def figures(self):
        return [Figure("labels", "Labels", lambda ax: ax.barh(LABELS, 1))]

    def files(self):
        return {f"chains/{i}.txt": b"" for i in range(self.result.options["n_chains"])}


def toy(
    job: Job,
    reading: Reading,
    sampling: Sampling,
    apart: float = 0.0,
    flat: Annotated[int | None, typer.Option(metavar="[K]")] = None,
):
    if flat is not None:
        raise InputError(
            f"flat is {flat}; try ",
            Option("apart", 2),
            ", ",
            Option("header", False),
            " or ",
            Option("unknown", 1),
        )
    data = np.arange(3.0) if job.example else reading.read(job.file)["x"].to_numpy()
    job.run(Toy(apart=apart, **sampling.options()), data)


def install(set_item):
    for name in ("latentia.cli.toy", "latentia.report.answers.toy"):
        set_item(sys.modules, name, sys.modules[__name__])
    set_item(vars(latentia), "Toy", Toy)
    set_item(entry.VERBS, "toy", "toy")
    set_item(answer._ANSWERS, "Toy", ("toy", "ToyAnswer"))


if __name__ == "__main__":
    write = Toy._write_checkpoint

    def write_then_die(model):
        write(model)
        if model._run.sweeps > 40:
            os.kill(os.getpid(), signal.SIGKILL)

    install(dict.__setitem__)
    runner.CHECKPOINT_SECONDS, runner.time = 0, type("Clock", (), {"monotonic": float})
    Toy._write_checkpoint = write_then_die
    entry.main(sys.argv[1:])
