"""The measurements that all benchmarks share. Memory is read from Linux's /proc.

A benchmark is a function that takes the folder of public data sets and yields `rows`. Its
docstring states its method, for the manual.
"""

import ctypes
import gc
import re
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event
from threadpoolctl import threadpool_limits

from benchmarks.page import Benchmark, table_line
from benchmarks.rows import Row, Run

ONE_THREAD = {"n_jobs": 1, "random_state": 0, "verbose": False}
ARI, OVERLAP = "ARI", "overlap"


def run_aloud(benchmark: Benchmark, data: Path) -> list[Row]:
    """A benchmark's rows, which are printed as they come."""
    warnings.simplefilter("ignore")
    rows = []
    for row in benchmark(data):
        print(table_line(row.cells()), flush=True)
        rows.append(row)
    return rows


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def reset_peak() -> None:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the next job would use freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")


def measure(job: Callable[[], Any]) -> tuple[Run, Any]:
    """What a job cost with BLAS on one thread, and its value. One that compiled is run again."""
    reset_peak()
    before = _megabytes("VmRSS")
    with threadpool_limits(1), event.install_recorder("numba:compile") as compiled:
        began, wall_began = time.process_time(), time.perf_counter()
        value = job()
        seconds, wall_seconds = time.process_time() - began, time.perf_counter() - wall_began
    if compiled.buffer:
        del value
        return measure(job)
    peak = _megabytes("VmHWM")
    return Run(seconds, wall_seconds, peak, peak - before), value


def scored(job: Callable[[], Any], score: Callable[[Any], float]) -> Run:
    """The same, with a score for the job's value, which is not timed."""
    run, value = measure(job)
    return replace(run, score=float(score(value)))


def load_kernels(estimator: type, X: Any, **options: Any) -> None:
    """A short fit, so that no timing includes loading code."""
    estimator(n_sweeps=6, n_chains=1, **ONE_THREAD | options).fit(X)


def together(runs: Sequence[Run]) -> Run:
    """The total time of several runs, and their mean score."""
    seconds, score = sum(run.seconds for run in runs), np.mean([run.score for run in runs])
    return Run(seconds, score=float(score))
