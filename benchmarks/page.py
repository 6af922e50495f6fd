"""docs/performance.md and its plot, from the latest results of each area."""

import json
import os
import platform
import re
import statistics
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import Result

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"
PACKAGES = ("numba", "numpy", "scikit-learn", "tomotopy", "stepmix", "pylace")

INTRODUCTION = """# Performance

    pip install ".[peers,dask]"
    python -m benchmarks DATA_DIR [AREA ...]

That writes this page. `DATA_DIR` holds the [public data sets](results.md#data). Each area runs in
one process, on the same data and threads as its peers, after compiling its kernels from an empty
cache. Times are wall times unless marked CPU. A figure is the median over seeds, with the range in
brackets. Growth is the ratio of a job at ten times its usual size to the job at that size.
Each area names its machine. Times can double from one to another, and speed-ups shift by a third.
"""
HEADER = "| Work | Measure | Latentia | Peer | Speed-up | Target |\n|---|---|---|---|---|---|"


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return f"{os.cpu_count()} cores of an {processor}, with {', '.join(versions)}"


def _number(value: float, unit: str) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if unit else 4}g}"


def _figure(values: list[float], unit: str) -> str:
    text = f"{_number(statistics.median(values), unit)} {unit}".strip()
    low, high = _number(min(values), unit), _number(max(values), unit)
    return text if low == high else f"{text} ({low} to {high})"


def table_line(r: Result) -> str:
    verdict = {True: ": met", False: ": **missed**", None: ""}[r.met]
    cells = [
        r.work,
        f"{r.measure} ({r.note})" if r.note else r.measure,
        _figure(r.ours, r.unit),
        f"{r.peer}: {_figure(r.theirs, r.unit)}" if r.theirs else "",
        _number(r.speed_up, "times") if r.speed_up else "",
        r.target + verdict,
    ]
    return f"| {' | '.join(cells)} |"


def _plot(results: list[Result]) -> None:
    races = [r for r in reversed(results) if r.speed_up]
    figure = Figure(figsize=(9, 0.8 + 0.36 * len(races)), layout="constrained")
    ax = figure.add_subplot(
        xscale="log", xlabel="times faster than the peer (orange: target missed)"
    )
    colours = ["C1" if r.met is False else "C0" for r in races]
    bars = ax.barh(range(len(races)), [r.speed_up - 1 for r in races], left=1, color=colours)
    ax.bar_label(bars, [f"{r.speed_up:.3g}" for r in races], padding=3, fontsize=8)
    ax.set_yticks(
        range(len(races)), [f"{r.work}\n{r.measure}; {r.peer}" for r in races], fontsize=7
    )
    ax.margins(x=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "figures" / "speed-ups.png", dpi=100)


def write_page() -> None:
    paths = sorted(RESULTS.glob("*.json"), key=lambda path: (path.stem != "defaults", path))
    areas = [json.loads(path.read_text(encoding="utf-8")) for path in paths]
    sections, everything = [INTRODUCTION], []
    for area in areas:
        results = [Result(**result) for result in area["results"]]
        everything += results
        lines = "\n".join([HEADER, *map(table_line, results)])
        setting = (
            f"Measured on {area['machine']}.\n"
            f"Compiling, once for each installation: {area['compile_seconds']:.0f} s."
        )
        sections.append(f"## {area['title']}\n\n{area['method']}\n\n{lines}\n\n{setting}\n")
    sections.append("## All races\n\n![Speed-ups over peers](figures/speed-ups.png)\n")
    (DOCS / "performance.md").write_text("\n".join(sections), encoding="utf-8")
    _plot(everything)
