"""What shards can do, and the shards of rows that are in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from latentia.likelihoods.protocol import Rows
from latentia.models.mixture.chain.latent_cells import has_latent_cells
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.shards.tasks import PILOT_ROWS, Totals, pilot_totals

Reply = TypeVar("Reply")

# (shard, its position or None, further arguments)
Call = tuple[int, Any, tuple[Any, ...]]


class Shards(Protocol):
    """Rows, cut into pieces that stay where they are."""

    sizes: list[int]
    has_latent: bool
    log_base: float | None  # the terms of single rows, once known, if no chain can change them

    def run(self, task: Callable[..., Any], calls: Sequence[Call]) -> list[tuple[Any, Any]]:
        """For each call, a handle on the new position, and the reply."""

    def pilot(self, seed: int, index: int) -> Totals:
        """`pilot_totals` of a sample of the rows."""


def on_each_shard(
    shards: Shards,
    task: Callable[..., tuple[object, Reply]],
    *arguments: object,
    at: Sequence[object] | None = None,
    by_row: Sequence[NDArray[np.generic]] = (),
) -> list[Reply]:
    """Every shard's reply to a task.

    `at` has the shards' positions. The arrays `by_row` have the rows along their last axes, and
    each shard gets its stretch of them, after the other arguments.
    """
    ends = np.cumsum(shards.sizes)[:-1]
    stretches = [np.split(array, ends, axis=-1) for array in by_row]
    calls = [
        (s, at and at[s], (*arguments, *(pieces[s] for pieces in stretches)))
        for s in range(len(shards.sizes))
    ]
    return [reply for _, reply in shards.run(task, calls)]


@cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads)


@dataclass
class LocalShards:
    """Shards in this process. Their number does not depend on the threads, so nor do the draws."""

    model: MixtureModel
    seen: Rows
    n_shards: int
    n_threads: int = 1

    def __post_init__(self) -> None:
        ends = np.linspace(0, len(self.seen.x), self.n_shards + 1).astype(int).tolist()
        cuts = map(slice, ends, ends[1:])
        self.pieces = [self.model.layout.take(self.seen, cut) for cut in cuts]
        self.sizes = [len(piece.x) for piece in self.pieces]
        self.has_latent = has_latent_cells(self.model.layout, self.seen)
        self.log_base: float | None = None

    def run(self, task: Callable[..., Any], calls: Sequence[Call]) -> list[tuple[Any, Any]]:
        def do(call: Call) -> tuple[Any, Any]:
            return task(self.model, self.pieces[call[0]], call[1], *call[2])

        together = self.n_threads > 1 and len(calls) > 1
        return list(_pool(self.n_threads).map(do, calls) if together else map(do, calls))

    def pilot(self, seed: int, index: int) -> Totals:
        n = len(self.seen.x)
        chosen = np.random.default_rng([seed, 1]).choice(n, min(n, PILOT_ROWS), replace=False)
        return pilot_totals(self.model, self.model.layout.take(self.seen, chosen), seed, index)
