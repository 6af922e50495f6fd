"""What benchmarks find. Each kind of row has a table in the manual, which its docstring opens."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Run:
    seconds: float  # of CPU time
    wall_seconds: float | None = None
    peak_megabytes: float | None = None  # of the whole process
    added_megabytes: float | None = None  # at that peak, beyond what was in use before
    score: float | None = None


def _rounded(value: float) -> str:
    """Timings are good to two figures at best."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def _score(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"


def _answer(measure: str, joiner: str, *runs: Run, note: str = "") -> str:
    scores = f" {joiner} ".join(_score(run.score) for run in runs if run.score is not None)
    return "; ".join(filter(None, [scores and f"{measure} {scores}", note]))


@dataclass
class Race:
    """Where an answer has two scores, Latentia's comes first."""

    TITLE: ClassVar = "Beside other tools"
    COLUMNS: ClassVar = ("Work", "CPU time", "Other tool", "Latentia", "Answer")

    work: str
    ours: Run
    peer: str
    theirs: Run
    measure: str = ""
    note: str = ""

    def cells(self) -> list[str]:
        ratio = self.ours.seconds / self.theirs.seconds
        if ratio >= 1:
            verdict = f"takes {_rounded(ratio)} times as long"
        else:
            verdict = f"is {_rounded(1 / ratio)} times as fast"
        return [
            self.work,
            f"{_rounded(self.ours.seconds)} s",
            f"{self.peer}, {_rounded(self.theirs.seconds)} s",
            verdict,
            _answer(self.measure, "against", self.ours, self.theirs, note=self.note),
        ]


@dataclass
class Job:
    """Memory is the peak of the whole process, with Python and the data."""

    TITLE: ClassVar = "Whole jobs"
    COLUMNS: ClassVar = ("Work", "CPU time", "Memory", "Answer")

    work: str
    run: Run
    measure: str = ""
    note: str = ""

    def cells(self) -> list[str]:
        time = f"{_rounded(self.run.seconds)} s"
        if self.run.wall_seconds < 0.9 * self.run.seconds:  # several cores were at work
            time += f", in {_rounded(self.run.wall_seconds)} s of waiting"
        return [
            self.work,
            time,
            f"{self.run.peak_megabytes:,.0f} MB",
            _answer(self.measure, "", self.run, note=self.note),
        ]


@dataclass
class Growth:
    """Each row compares a whole run with one on ten times the data. Memory is what the fit adds to
    the process at its peak. Time can grow less than the data, because larger data get fewer sweeps.
    """

    TITLE: ClassVar = "Ten times the data"
    COLUMNS: ClassVar = ("Work", "The smaller run", "CPU time grows", "Memory grows", "Answer")

    work: str
    small: Run
    large: Run
    measure: str

    def cells(self) -> list[str]:
        small, large = self.small, self.large
        return [
            self.work,
            f"{_rounded(small.seconds)} s, {_rounded(small.added_megabytes)} MB",
            f"{large.seconds / small.seconds:.1f} times",
            f"{large.added_megabytes / small.added_megabytes:.1f} times",
            _answer(self.measure, "to", small, large),
        ]


@dataclass
class Traffic:
    """When the [data stay on Dask workers](scaling.md#data-that-do-not-fit-one-machine), this much
    passes through your own process in each sweep of one chain."""

    TITLE: ClassVar = "Traffic on a cluster"
    COLUMNS: ClassVar = ("Work", "Sent in a sweep")

    work: str
    n_bytes: float

    def cells(self) -> list[str]:
        return [self.work, f"{_rounded(self.n_bytes / 2**20)} MB"]


Row = Race | Job | Growth | Traffic
KINDS = (Race, Job, Growth, Traffic)
