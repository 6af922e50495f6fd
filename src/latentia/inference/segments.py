"""A segment: a stretch of sweeps of one chain, which runs the same on a thread or a Dask worker."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from threadpoolctl import threadpool_limits

from latentia.inference.halting import Halt, halting
from latentia.inference.run import ChainRecord, Run, Schedule
from latentia.inference.sampler import Sampler

# Takes every chain of a run to the given sweep, and calls back after each sweep if it can.
SegmentRunner = Callable[[Run, int, Halt, Callable[[], None]], list[ChainRecord]]


def run_segment(
    sampler: Sampler,
    schedule: Schedule,
    index: int,
    before: ChainRecord,
    stop: int,
    halt: Halt,
    on_sweep: Callable[[], None] = lambda: None,
) -> ChainRecord:
    """The chain after sweep `stop`. `before` is left whole, so that this can be tried again."""
    # Out of time, one started chain is enough: starts can be costly.
    if halt.reason() and (before.state is not None or index > 0):
        return before
    record = replace(
        before, rng=copy.deepcopy(before.rng), kept_at=[*before.kept_at], draws=[*before.draws]
    )
    with halting(halt):
        if record.state is None:
            record.state = sampler.start(record.rng, index)
        chain = sampler.open(record.state, record.rng)
        while record.sweeps < stop:
            chain.sweep(min(1.0, record.sweeps / schedule.warm_up) if schedule.warm_up else 1.0)
            record.sweeps += 1
            if schedule.is_due(record):
                record.kept_at.append(record.sweeps)
                record.draws.append(chain.draw())
                schedule.thin_to_fit(record)
            on_sweep()
            if halt.reason():
                break
    record.state = chain.state()
    return record


@contextmanager
def on_threads(sampler: Sampler, n_threads: int) -> Iterator[SegmentRunner]:
    """Kernels release the GIL. BLAS gets one thread, so its sums do not depend on the cores."""
    with ExitStack() as stack, threadpool_limits(1):
        pool = ThreadPoolExecutor(n_threads)
        # A second Ctrl-C must not wait for the sweeps in hand.
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)

        def run_segments(
            run: Run, stop: int, halt: Halt, on_sweep: Callable[[], None]
        ) -> list[ChainRecord]:
            segments = [
                pool.submit(run_segment, sampler, run.schedule, index, chain, stop, halt, on_sweep)
                for index, chain in enumerate(run.chains)
            ]
            try:
                while wait(segments, timeout=0.2).not_done:  # a wait without end is deaf on Windows
                    pass
            except BaseException:
                halt.interrupt.set()
                raise
            return [segment.result() for segment in segments]

        yield run_segments
