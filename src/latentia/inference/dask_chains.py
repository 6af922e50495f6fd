"""Any model's chains on a Dask cluster, with the same draws as at home."""

import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from latentia.core.messages import InputError
from latentia.core.options import bad_option
from latentia.inference.halting import Halt
from latentia.inference.run import ChainRecord, Run
from latentia.inference.sampler import Draw, Sampler
from latentia.inference.segments import SegmentRunner, run_segment

CONNECT_SECONDS = 15
_KEPT_AT_HOME = Draw(0.0, 0, {}, {})


def connect(scheduler: Any) -> Any:
    """A client for a Client, an address, or None: the current client, or one in this process."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "This needs Dask. Install Latentia with its [dask] extra.", code="needs_extra"
        ) from error
    if isinstance(scheduler, distributed.Client):
        return scheduler
    if scheduler is None:
        try:
            return distributed.get_client()
        except ValueError:
            return distributed.Client(processes=False, dashboard_address=None, set_as_default=False)
    if not isinstance(scheduler, str):
        raise bad_option("scheduler", "an address or a Dask Client", scheduler)
    try:
        return distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}", code="no_scheduler"
        ) from error


def submit(client: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    return client.submit(function, *arguments, pure=False)


def publish(client: Any, value: Any) -> Any:
    """A future of the value. As bytes, it is safe from Dask's search for futures within it."""
    with warnings.catch_warnings():
        # Scattered data would die with their worker. The scheduler's copy lets Dask recover.
        warnings.filterwarnings("ignore", message="Sending large graph")
        return submit(client, pickle.loads, pickle.dumps(value))


def _remote_segment(sampler: Sampler, message: bytes) -> bytes:
    schedule, index, fields, stop, seconds = pickle.loads(message)
    with threadpool_limits(1):
        after = run_segment(sampler, schedule, index, ChainRecord(**fields), stop, Halt(seconds))
    return pickle.dumps(vars(after))


def _with_earlier_draws(before: ChainRecord, reply: bytes) -> ChainRecord:
    after = ChainRecord(**pickle.loads(reply))
    earlier = dict(zip(before.kept_at, before.draws, strict=True))
    after.draws = [earlier.get(t, draw) for t, draw in zip(after.kept_at, after.draws, strict=True)]
    return after


@contextmanager
def on_cluster(sampler: Sampler, scheduler: Any) -> Iterator[SegmentRunner]:
    """The data go out once. Each segment sends a state, and gets back a state and draws."""
    client = connect(scheduler)
    try:
        shared = publish(client, sampler)

        def run_segments(
            run: Run, stop: int, halt: Halt, on_sweep: Callable[[], None]
        ) -> list[ChainRecord]:
            seconds = None if halt.deadline is None else halt.deadline - time.monotonic()
            segments = []
            for index, chain in enumerate(run.chains):
                fields = vars(chain) | {"draws": [_KEPT_AT_HOME] * len(chain.draws)}
                message = pickle.dumps((run.schedule, index, fields, stop, seconds))
                segments.append(submit(client, _remote_segment, shared, message))
            chains = list(map(_with_earlier_draws, run.chains, client.gather(segments)))
            for _ in range(sum(c.sweeps for c in chains) - sum(c.sweeps for c in run.chains)):
                on_sweep()
            return chains

        yield run_segments
    finally:
        if client is not scheduler:
            client.close()
