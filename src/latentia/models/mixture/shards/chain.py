"""The chain for large data, whose shards run side by side and exchange only statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.inference.sampler import Draw, State
from latentia.likelihoods.protocol import SIZE, Floats
from latentia.models.mixture.chain.blocked import TURNS, Visits, draw_parameters
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant
from latentia.models.mixture.chain.split_merge import Proposal, log_split_ratio
from latentia.models.mixture.shards import tasks
from latentia.models.mixture.shards.local import Call, Shards, on_each_shard
from latentia.models.mixture.shards.tasks import Totals
from latentia.priors.seating import discount_of

ANCHOR_STRIDE = 32
ATTEMPTS = 10
MAX_EFFORT = 20_000  # rows that splits allocate in a sweep, on average


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**63))


def _state(restaurant: Restaurant, shards: Shards, positions: list[Any]) -> State:
    labels, values, is_sure = zip(
        *on_each_shard(shards, tasks.report_state, at=positions), strict=True
    )
    return restaurant.state(np.concatenate(labels), list(values)) | {"is_sure": list(is_sure)}


def sharded_start(rng: Generator, model: MixtureModel, shards: Shards, index: int) -> State:
    """Seat every row, shard after shard, beside the clusters of a pilot run."""
    totals, positions = shards.pilot(_seed(rng), index), []
    for s in range(len(shards.sizes)):
        [(at, stats)] = shards.run(tasks.seat, [(s, None, (_seed(rng), totals))])
        totals = totals._replace(stats=stats[: np.flatnonzero(stats[:, SIZE])[-1] + 1])
        positions.append(at)
    return _state(Restaurant(model, *totals), shards, positions)


class ShardedChain:
    def __init__(self, model: MixtureModel, shards: Shards, state: State, rng: Generator) -> None:
        self.model, self.shards, self.rng = model, shards, rng
        self.stride = min(ANCHOR_STRIDE, max(shards.sizes))
        n_slots = int(state["labels"].max()) + 1
        labels = np.split(state["labels"], np.cumsum(shards.sizes)[:-1])
        is_sure = state.get("is_sure") or [np.packbits(np.zeros(n, bool)) for n in shards.sizes]
        each = zip(labels, state["latent"], is_sure, strict=True)
        calls = [(s, None, (*saved, n_slots)) for s, saved in enumerate(each)]
        self.positions, stats = self._run(tasks.restore, calls)
        self.restaurant = Restaurant(model, state["alpha"], state["learned"], np.sum(stats, axis=0))

    def _run(self, task: Callable[..., Any], calls: Sequence[Call]) -> tuple[list[Any], list[Any]]:
        results = self.shards.run(task, calls)
        return [at for at, _ in results], [reply for _, reply in results]

    def _everywhere(self, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        return on_each_shard(self.shards, task, *arguments, at=self.positions)

    def _totals(self) -> Totals:
        r = self.restaurant
        return Totals(r.seating.alpha, r.learned, r.stats[: np.flatnonzero(r.sizes)[-1] + 1])

    def _any_shard(self) -> int:
        ends = np.cumsum(self.shards.sizes)
        return int(np.searchsorted(ends, self.rng.integers(ends[-1]), side="right"))

    def sweep(self, warm_up: float) -> None:
        self.reseat_window()
        has_split = self.model.split_merge and self.split_merge()
        marks = warm_up < 1
        self.blocked_gibbs(marks, marks and has_split)
        self.restaurant.update_hyperparameters(self.rng)

    def reseat_window(self) -> None:
        s = self._any_shard()
        call = (s, self.positions[s], (_seed(self.rng), self._totals()))
        [self.positions[s]], [stats] = self._run(tasks.reseat, [call])
        self.restaurant.set_stats(stats)

    def blocked_gibbs(self, marks: bool = False, visits_all: bool = False) -> None:
        r, layout, stats = self.restaurant, self.model.layout, self._totals().stats
        visits = Visits(int(self.rng.integers(self.stride)), self.stride, marks=marks)
        anchored = np.unique(np.concatenate(self._everywhere(tasks.anchored, *visits[:2])))
        discount = discount_of(r.seating)
        drawn = draw_parameters(self.rng, layout, r.clusters.hyper, stats, discount, anchored)
        if not visits_all:
            turn = int(self.rng.integers(TURNS))
            visits = visits._replace(turn=(turn / TURNS, (turn + 1) / TURNS))
        calls = [(s, at, (_seed(self.rng), drawn, visits)) for s, at in enumerate(self.positions)]
        if layout.sums_out_latents:
            self.positions, by_shard = self._run(tasks.summed, calls)
            stats[anchored] = sum(by_shard)
        else:
            self.positions, changes = self._run(tasks.blocked, calls)
            stats = sum(changes, stats)
        r.set_stats(stats)

    def split_merge(self, effort_share: float = 0.1) -> bool:
        """One shard proposes and allocates first; the others go on side by side from its halves.

        Splits allocate, on average, no more than `effort_share` of the rows in a sweep. Returns
        whether the clusters have become more.
        """
        lead, attempts = self._any_shard(), ATTEMPTS
        count = np.count_nonzero(self.restaurant.sizes)
        effort = min(effort_share * sum(self.shards.sizes), MAX_EFFORT) / ATTEMPTS
        while attempts:
            totals = self._totals()
            new = int(np.append(totals.stats[:, SIZE], 0).argmin())
            call = (lead, self.positions[lead], (_seed(self.rng), totals, attempts, effort, new))
            [at], [(p, log_q, halves)] = self._run(tasks.lead_allocation, [call])
            attempts = p.attempts_left
            if p.first >= 0:
                self._finish_allocation(totals, lead, at, p, log_q, halves, new)
        return bool(np.count_nonzero(self.restaurant.sizes) > count)

    def _finish_allocation(
        self,
        totals: Totals,
        lead: int,
        at: Any,
        p: Proposal,
        log_q: float,
        halves: Floats,
        new: int,
    ) -> None:
        rest = p._replace(anchor_first=-1, anchor_second=-1, threshold=p.threshold - log_q)
        told = (totals._replace(stats=halves), rest, new)
        others = [(s, position) for s, position in enumerate(self.positions) if s != lead]
        calls = [(s, position, (_seed(self.rng), *told)) for s, position in others]
        positions, replies = self._run(tasks.follow_allocation, calls)
        log_q += sum(shard_log_q for shard_log_q, _ in replies)
        stats, r = np.vstack([totals.stats, 0 * halves[0]]), self.restaurant
        if p.first == p.second:
            stats[[p.first, new]] = halves + sum(added for _, added in replies)
            trial = self.model.layout.clusters(r.clusters.hyper, stats[[p.first, new]])
            margin = log_split_ratio(trial, r.seating, int(np.count_nonzero(r.sizes))) - log_q
        else:
            stats[p.first] += stats[p.second]
            stats[p.second], margin = 0.0, log_q
        if margin > p.threshold:
            self.positions = [*positions[:lead], at, *positions[lead:]]
            r.set_stats(stats)

    def draw(self) -> Draw:
        if (log_base := self.shards.log_base) is None:
            log_base = sum(self._everywhere(tasks.log_base))
            if not (self.shards.has_latent and self.model.layout.n_sparse):
                self.shards.log_base = log_base
        labels = np.concatenate(self._everywhere(tasks.report_labels))
        return self.restaurant.draw(labels, log_base, with_statistics=True)

    def state(self) -> State:
        return _state(self.restaurant, self.shards, self.positions)
