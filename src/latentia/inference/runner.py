"""The chain runner: segments, tests of agreement, checkpoints, progress and stopping."""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from latentia.inference.diagnostics import diagnose
from latentia.inference.halting import Halt
from latentia.inference.run import Run
from latentia.inference.sampler import Budget, Draw, Sampler
from latentia.inference.segments import SegmentRunner

CHECKPOINT_SECONDS = 10.0
COUNTS = ("count", "dimensions")  # the traces that say how many


@contextmanager
def _progress_bar(run: Run, verbose: bool) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True)
    if not verbose or not (console.is_terminal or console.is_jupyter):
        yield lambda: None
        return
    limit = "of" if run.schedule.first_test is None else "of at most"
    count = TextColumn(f"sweep {{task.completed:,.0f}} {limit} {{task.total:,}}")
    columns = (TextColumn("{task.description}"), BarColumn(), count, TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=run.schedule.end, completed=run.sweeps)
        yield lambda: bar.update(task, advance=1 / len(run.chains), description="Sampling")


def _reason_to_stop(sampler: Sampler, run: Run, budget: Budget) -> str | None:
    first_test = run.schedule.first_test
    may_stop = first_test is not None and run.sweeps >= first_test and all(run.kept())
    if may_stop:
        found = diagnose(sampler, run.kept(), budget, is_brief=True)
        if found["converged"]:
            return "agreement"
        # One chain's brief visit to another count leaves it few effective draws, but not for long.
        is_near = found["pair_gap"] <= budget.max_probe_gap
        ess = min(value for name, value in found["ess"].items() if not (is_near and name in COUNTS))
        is_hopeless = run.sweeps * budget.min_ess > budget.max_sweeps_needed * ess
        if is_hopeless and run.sweeps >= budget.patient_sweeps:
            return "budget"
        count = min(chain[-1].size for chain in run.kept())
        if run.sweeps * count >= budget.max_sweeps_times_count:
            return "budget"
    if run.sweeps >= run.schedule.end:
        return "n_sweeps" if first_test is None else "budget"
    return None


def advance(
    sampler: Sampler,
    run: Run,
    run_segments: SegmentRunner,
    *,
    budget: Budget,
    halt: Halt,
    verbose: bool,
    checkpoint: Callable[[], None] | None,
) -> None:
    """Run the chains until they agree, the schedule ends, time is up or the user interrupts."""
    next_checkpoint = time.monotonic() + CHECKPOINT_SECONDS
    run.stopped_by = None
    with _progress_bar(run, verbose) as on_sweep:
        while run.stopped_by is None:
            run.chains = run_segments(run, run.schedule.next_stop(run.sweeps), halt, on_sweep)
            run.level_thinning()
            cut = halt.reason() if run.sweeps < run.schedule.end else None
            run.stopped_by = cut or _reason_to_stop(sampler, run, budget)
            if checkpoint and not run.stopped_by and (began := time.monotonic()) >= next_checkpoint:
                checkpoint()
                cost = time.monotonic() - began
                next_checkpoint = time.monotonic() + max(CHECKPOINT_SECONDS, 20 * cost)


def final_draws(sampler: Sampler, run: Run) -> list[list[Draw]]:
    """The kept draws. A run cut during burn-in has none, and gives each chain's last position."""
    if any(run.kept()):
        return run.kept()
    return [
        [] if chain.state is None else [sampler.open(chain.state, copy.deepcopy(chain.rng)).draw()]
        for chain in run.chains
    ]
