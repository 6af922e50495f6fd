"""Tasks whose results stay where they were computed: in this process, or on Dask workers.

A task changes none of its arguments, takes its randomness as a seed, and leaves BLAS alone. So its
result does not depend on where or when it runs, and Dask can run it again after losing a worker.
"""

import pickle
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from latentia.inference.dask_chains import connect, submit

Held = Any  # a handle on a task's result, or in this process, also a plain value


class Pool(Protocol):
    def submit(self, task: Callable[..., Any], *held: Held, **told: Any) -> Held:
        """Start `task(*held, **told)`. Only what is `told` has to travel from here."""

    def gather(self, held: Iterable[Held]) -> list[Any]:
        """The results themselves."""


@dataclass(frozen=True)
class Shards:
    """Pieces of the data, and the pool that holds them."""

    pool: Pool
    pieces: list[Held]

    def map(self, task: Callable[..., Any], **told: Any) -> "Shards":
        return Shards(self.pool, [self.pool.submit(task, piece, **told) for piece in self.pieces])

    def ask(self, task: Callable[..., Any], **told: Any) -> list[Any]:
        """Each piece's reply."""
        return self.pool.gather(self.map(task, **told).pieces)


@cache
def _executor(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads)


def _value(held: Held) -> Any:
    return held.result() if isinstance(held, Future) else held


@dataclass(frozen=True)
class ThreadPool:
    """Tasks start in the order given, so one never waits for another that has yet to start."""

    n_threads: int = 1

    def submit(self, task: Callable[..., Any], *held: Held, **told: Any) -> Held:
        def run() -> Any:
            return task(*map(_value, held), **told)

        if self.n_threads == 1:
            return run()
        return _executor(self.n_threads).submit(copy_context().run, run)  # with the deadline

    def gather(self, held: Iterable[Held]) -> list[Any]:
        return [*map(_value, held)]


def _run_message(message: bytes, *held: Any) -> Any:
    task, told = pickle.loads(message)
    return task(*held, **told)


class WorkerPool:
    """`bytes_sent` counts all that passes through the client, both ways."""

    def __init__(self, scheduler: Any) -> None:
        self.client, self.bytes_sent = connect(scheduler), 0
        if self.client is not scheduler:
            weakref.finalize(self, self.client.close)

    def submit(self, task: Callable[..., Any], *held: Held, **told: Any) -> Held:
        from distributed.protocol.pickle import dumps  # which can send a user's own function

        message = dumps((task, told))
        self.bytes_sent += len(message)
        return submit(self.client, _run_message, message, *held)

    def gather(self, held: Iterable[Held]) -> list[Any]:
        replies = self.client.gather([submit(self.client, pickle.dumps, each) for each in held])
        self.bytes_sent += sum(map(len, replies))
        return [*map(pickle.loads, replies)]
