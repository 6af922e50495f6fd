"""The mixture, as the chain runner sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import Budget, Chain, Draw, State
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.chain.collapsed import SWEEP_OVERHEAD, CollapsedChain, row_cost
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.start import staged_start
from latentia.models.mixture.shards.chain import ShardedChain, sharded_start
from latentia.models.mixture.shards.local import LocalShards, Shards

SHARDED_FROM = 30_000  # rows
ROWS_PER_SHARD = 15_000
MAX_SHARDS = 16
WORK = 4e8  # statistics visited by a chain that is left alone
STRETCH = 3  # times that work, for unsharded chains that are on their way to agreeing
PATIENCE = 2  # chains that would need more budgets than this are not on their way
FREE_WORK = 1.5e8  # a few seconds, within which no run is given up
MAX_SWEEPS, CLUSTER_SWEEPS = 10_000, 80_000
LEAST_SWEEPS = 60
THRESHOLD_SWEEPS = 180  # the latent values of yes/no answers follow their clusters slowly
N_PROBES = 200


@dataclass(frozen=True)
class WithCopies:
    """A chain on the distinct rows, in whose draws a copy is in the cluster of its original."""

    chain: Chain
    places: Ints

    def sweep(self, warm_up: float) -> None:
        self.chain.sweep(warm_up)

    def draw(self) -> Draw:
        draw = self.chain.draw()
        assignments = draw.structure["assignments"][self.places]
        return draw._replace(structure=draw.structure | {"assignments": assignments})

    def state(self) -> State:
        return self.chain.state()


@dataclass(frozen=True)
class MixtureSampler:
    """It has `seen` for the collapsed chain, or `shards` for the sharded one."""

    model: MixtureModel
    n_rows: int
    row_cost: float
    seen: Any = None
    shards: Shards | None = None
    places: Ints | None = None  # if some rows are copies, each row's place among those sampled

    @classmethod
    def in_memory(cls, model: MixtureModel, seen: Rows, n_threads: int) -> "MixtureSampler":
        n, cost = len(seen.x), row_cost(model, seen)
        if n < SHARDED_FROM:
            return cls(model, n, cost, seen=seen)
        n_shards = min(MAX_SHARDS, n // ROWS_PER_SHARD)
        return cls(model, n, cost, shards=LocalShards(model, seen, n_shards, n_threads))

    def budget(self) -> Budget:
        work = self.n_rows * self.row_cost + SWEEP_OVERHEAD
        has_thresholds = self.model.layout.has_thresholds
        least = THRESHOLD_SWEEPS if has_thresholds and self.shards is None else LEAST_SWEEPS
        sweeps = max(int(WORK / work), least)
        warm_up = int(np.clip(sweeps // 6, 10, 80))
        sweeps *= STRETCH if self.shards is None else 1
        return Budget(
            warm_up=warm_up,
            min_sweeps=3 * warm_up,
            max_sweeps=min(sweeps, MAX_SWEEPS),
            max_sweeps_times_count=CLUSTER_SWEEPS,
            max_sweeps_needed=PATIENCE * sweeps,
            patient_sweeps=int(FREE_WORK / work),
        )

    def start(self, rng: Generator, index: int) -> State:
        if self.shards is None:
            return staged_start(rng, self.model, self.seen, index)
        return sharded_start(rng, self.model, self.shards, index)

    def open(self, state: State, rng: Generator) -> Chain:
        chain = self._open(state, rng)
        return chain if self.places is None else WithCopies(chain, self.places)

    def _open(self, state: State, rng: Generator) -> Chain:
        if self.shards is None:
            return CollapsedChain(self.model, self.seen, state, rng)
        shards = self.shards
        if isinstance(shards, LocalShards) and (saved := len(state["latent"])) != shards.n_shards:
            shards = replace(shards, n_shards=saved)  # a model file's chains keep their shards
        return ShardedChain(self.model, shards, state, rng)

    def probes(self, draws: Sequence[Draw]) -> Floats:
        """Whether two rows are together, for a fixed scatter of pairs."""
        n_rows = self.n_rows if self.places is None else len(self.places)
        first, second = np.random.default_rng(0).integers(n_rows, size=(2, N_PROBES))
        labels = (draw.structure["assignments"] for draw in draws)
        return np.array([z[first] == z[second] for z in labels], dtype=np.float64)
