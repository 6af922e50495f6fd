"""docs/performance.md, from the latest recorded result of each benchmark."""

import inspect
import json
import os
import platform
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.rows import KINDS, Row, Run

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PACKAGES = ("numba", "numpy", "scikit-learn", "tomotopy")

Benchmark = Callable[[Path], Iterator[Row]]

INTRODUCTION = """# Performance

This page tells you how long a job will take and how much memory it needs. Latentia runs several
chains to learn how many parts there are and how stable each is, so it often takes longer than a
tool that is told the number and gives one estimate.

Unless a [method](#methods) says otherwise, each figure is from one run at default settings, with
seed 0, on one thread, after [compiling](command-line.md#compiled-code). Chains run
[side by side](scaling.md), so on several cores you wait less than the CPU time. Times can double
from one machine to another, and the ratios between tools can shift by a third.

Answers are scored against known groups or planted structure. *ARI* is the adjusted Rand index,
which is 0 for chance and 1 for the same groups. *Overlap* is the mean Jaccard overlap of the
planted sets with those found, where a spare or missing set counts as 0. For *error* and
*perplexity*, lower is better.
"""
REPEATING = """## Measuring it yourself

These commands, run in a clone on Linux, repeat the benchmarks and rewrite this page. `DATA_DIR`
holds the [public data sets](results.md#data). `--trial` only prints the results.

    pip install ".[peers,dask]"
    python -m benchmarks DATA_DIR              # all of them
    python -m benchmarks DATA_DIR baskets      # one of them; --help lists the names
"""


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return f"{os.cpu_count()} cores ({processor}), with {', '.join(versions)}"


def record(benchmark: Benchmark, rows: list[Row]) -> None:
    fields = [{"kind": type(row).__name__} | asdict(row) for row in rows]
    text = json.dumps({"machine": describe_machine(), "rows": fields}, indent=1)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{benchmark.__name__}.json").write_text(text + "\n", encoding="utf-8")


def _row(fields: dict) -> Row:
    kind = {kind.__name__: kind for kind in KINDS}[fields.pop("kind")]
    return kind(**{name: Run(**v) if isinstance(v, dict) else v for name, v in fields.items()})


def table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _paragraph(text: str, indent: str = "") -> str:
    unbroken = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(" ".join(text.split()), 105, subsequent_indent=indent, **unbroken)


def _table(kind: type, rows: list[Row]) -> str:
    lines = [table_line(kind.COLUMNS), "|---" * len(kind.COLUMNS) + "|"]
    lines += [table_line(row.cells()) for row in rows]
    return f"## {kind.TITLE}\n\n{_paragraph(kind.__doc__)}\n\n" + "\n".join(lines) + "\n"


def write(benchmarks: Iterable[Benchmark]) -> None:
    """Benchmarks that have no record are left out. Methods are listed under their machine."""
    rows, methods = [], {}
    for benchmark in benchmarks:
        if (path := RESULTS / f"{benchmark.__name__}.json").exists():
            saved = json.loads(path.read_text(encoding="utf-8"))
            rows += map(_row, saved["rows"])
            method = _paragraph(f"- `{benchmark.__name__}`: {inspect.getdoc(benchmark)}", "  ")
            methods.setdefault(saved["machine"], []).append(method)
    by_kind = {kind: [row for row in rows if isinstance(row, kind)] for kind in KINDS}
    sections = [INTRODUCTION, *(_table(kind, found) for kind, found in by_kind.items() if found)]
    sections.append("## Methods\n")
    for machine, listed in methods.items():
        sections += [_paragraph(f"These ran on {machine}.") + "\n", "\n".join(listed) + "\n"]
    PAGE.write_text("\n".join([*sections, REPEATING]), encoding="utf-8")
