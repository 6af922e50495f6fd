"""What a benchmark module provides, and the measurements that all of them share.

A module has a `TITLE`, a docstring that states its method for the manual, and two functions:

    compile_kernels() -> None           fit something tiny, so that no timing includes compilation
    run(data: Path) -> Iterator[Result] `data` is the folder of public data sets
"""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

SEEDS = (0, 1, 2)
MAX_GROWTH = 12


@dataclass
class Result:
    """One line of the table. `ours` and `theirs` hold a value for each seed; medians are shown."""

    work: str  # "LDA on NIPS, 20 topics"
    measure: str  # "time to the same log-likelihood"
    unit: str  # "s", "ms", "MB", "times", or "" for a score
    ours: list[float]
    target: str = ""  # in words: "1.2 times sooner"
    met: bool | None = None  # None if there is no target
    peer: str = ""
    theirs: list[float] | None = None
    note: str = ""

    @property
    def speed_up(self) -> float | None:
        if self.theirs is None or self.unit not in ("s", "ms", "µs"):
            return None
        return statistics.median(self.theirs) / statistics.median(self.ours)


def race(
    work: str,
    measure: str,
    ours: Iterable[float],
    peer: str,
    theirs: Iterable[float],
    factor: float,
    unit: str = "s",
    note: str = "",
) -> Result:
    """Times side by side, where ours should be `factor` times shorter."""
    target = f"{factor:g} times faster" if factor >= 1 else f"at most {1 / factor:g} times slower"
    result = Result(work, measure, unit, [*ours], target, None, peer, [*theirs], note)
    result.met = bool((result.speed_up or 0) >= factor)
    return result


def at_most(work: str, measure: str, ours: Iterable[float], limit: float, unit: str) -> Result:
    ours = [*ours]
    target = f"at most {limit:,g} {unit}".strip()
    return Result(work, measure, unit, ours, target, bool(statistics.median(ours) <= limit))


def at_least(work: str, measure: str, ours: Iterable[float], limit: float) -> Result:
    ours = [*ours]
    return Result(
        work, measure, "", ours, f"at least {limit:g}", bool(statistics.median(ours) >= limit)
    )


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    """Wall seconds, and what the job returned."""
    gc.collect()
    began = time.perf_counter()
    value = job()
    return time.perf_counter() - began, value


def peak_megabytes(job: Callable[[], Any]) -> float:
    """The most that the job's arrays and objects take at once. Tracing slows it: time it apart."""
    gc.collect()
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def timed_with_resident_peak(job: Callable[[], Any]) -> tuple[float, float, Any]:
    """Wall seconds, the whole process's peak megabytes (sampled), and what the job returned."""
    process, peak = psutil.Process(), 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(timed, job)
        while not wait([running], timeout=0.02).done:
            peak = max(peak, process.memory_info().rss)
    seconds, value = running.result()
    return seconds, peak / 2**20, value


def growth(
    work: str, make_job: Callable[[int], Callable[[], Any]], per: float = 1.0
) -> Iterator[Result]:
    """Time and peak memory of `make_job(10)` over those of `make_job(1)`, divided by `per`."""
    jobs = [make_job(scale) for scale in (1, 10)]
    times = [min(timed(job)[0] for _ in range(2)) for job in jobs]
    peaks = [peak_megabytes(job) for job in jobs]
    for measure, (small, large), unit in (("time", times, "s"), ("peak memory", peaks, "MB")):
        result = at_most(work, f"growth of {measure}", [large / small / per], MAX_GROWTH, "times")
        result.note = f"{small:.3g} to {large:.3g} {unit}"
        yield result


def sweeps_job(model: Any, n_sweeps: int) -> Callable[[], None]:
    """More sweeps of a fitted model's first chain, and nothing else."""
    sampler, state = model._sampler(), model._run.chains[0].state

    def job() -> None:
        with threadpool_limits(1):  # as the chain runner does
            chain = sampler.open(state, np.random.default_rng(0))
            for _ in range(n_sweeps):
                chain.sweep(1.0)

    return job


def summary_job(model: Any) -> Callable[[], None]:
    """A fitted model's summaries, from its draws."""
    return lambda: model._summarise(model._draws(), np.random.default_rng(0))
