"""A mixture's clusters and hyperparameters, with the moves that need no access to all rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator

from latentia.compute.simd import WIDTH
from latentia.inference.concentration import draw_concentration
from latentia.inference.sampler import Draw
from latentia.likelihoods.clusters import Clusters, add_rows, log_evidence, refresh
from latentia.likelihoods.layout import Layout, statistics_of
from latentia.likelihoods.protocol import SIZE, Floats, Labels, Regrouping, Rows
from latentia.models.mixture.chain.gibbs import gibbs
from latentia.models.mixture.chain.hyper_moves import (
    log_hyperprior,
    table_of_moves,
    update_hyperparameters,
)
from latentia.models.mixture.chain.split_merge import Allocation
from latentia.priors.seating import Seating, log_partition

ROWS_PER_HYPER_ROUND = 1500
MAX_HYPER_ROUNDS = 4


@dataclass(frozen=True)
class MixtureModel:
    """Everything about a mixture but its rows."""

    layout: Layout
    alpha: float | None  # None if it is learned
    discount: float = 0.0
    n_components: int | None = None
    split_merge: bool = True

    @cached_property
    def moves(self) -> Floats:
        return table_of_moves(self.layout.priors)

    def seating(self, alpha: float) -> Seating:
        return Seating(float(alpha), float(self.discount), float(self.n_components or 0))


def count_statistics(layout: Layout, rows: Rows, labels: Labels, n_slots: int) -> Floats:
    """(n_slots, statistics)."""
    c = layout.clusters(layout.start, room=n_slots)
    add_rows(c, rows, labels)
    return statistics_of(c)[:n_slots]


class Restaurant:
    def __init__(self, model: MixtureModel, alpha: float, learned: Floats, stats: Floats) -> None:
        self.model = model
        self.seating = model.seating(alpha)
        self._allocate(model.layout.with_learned(learned), stats, room=1)

    def _allocate(self, hyper: Floats, stats: Floats, room: int) -> None:
        self.clusters: Clusters = self.model.layout.clusters(hyper, stats, room)
        self.scores = np.zeros((2 * len(self.clusters.tables), WIDTH))

    @property
    def sizes(self) -> Floats:
        """Of every slot, empty or not."""
        return self.clusters.tables[:, SIZE].flatten()

    @property
    def stats(self) -> Floats:
        return statistics_of(self.clusters)

    @property
    def learned(self) -> Floats:
        return self.clusters.hyper[self.model.layout.learned]

    def set_stats(self, stats: Floats) -> None:
        self._allocate(self.clusters.hyper, stats, room=0)

    def make_room(self) -> None:
        self._allocate(self.clusters.hyper, self.stats, room=max(WIDTH, len(self.sizes) // 2))

    def new_allocation(self, n_rows: int) -> Allocation:
        trial = self.model.layout.clusters(self.clusters.hyper)
        return Allocation(
            trial, np.zeros(n_rows, np.int32), np.zeros(n_rows, bool), np.zeros((1, WIDTH))
        )

    def reseat(
        self,
        rng: Generator,
        seen: Rows,
        rows: Rows,
        labels: Labels,
        moving: Regrouping | None = None,
    ) -> None:
        """Collapsed Gibbs over all rows. Their latent values in a `moving` part go with them."""
        refresh(self.clusters, 0, len(self.clusters.tables))
        first = 0
        while True:
            offers = None if moving is None else moving.offers(self.clusters)
            arguments = (self.seating, offers, seen, rows, labels, first, self.scores)
            if (first := gibbs(rng, self.clusters, *arguments)) == len(labels):
                return
            self.make_room()

    def update_hyperparameters(self, rng: Generator, *, with_special: bool = True) -> None:
        """Their cost does not grow with the rows, so more rows pay for more rounds.

        `with_special` includes those that a part moves itself.
        """
        rounds = int(min(MAX_HYPER_ROUNDS, 1 + self.sizes.sum() // ROWS_PER_HYPER_ROUND))
        layout, c = self.model.layout, self.clusters
        rounds = rounds if with_special or not layout.warps else 1
        for done in range(rounds if len(self.model.moves) else 0):
            if with_special and (layout.warps or not done):
                each = layout.components(c.hyper, self.stats[self.sizes > 0])
                for part, components in zip(layout.parts, each, strict=True):
                    part.update_special(rng, components)
            update_hyperparameters(rng, c, self.model.moves)
        if self.model.alpha is None:
            self.seating = self.model.seating(draw_concentration(rng, self.seating, self.sizes))

    def compact(self, labels: Labels) -> Any:
        """Labels renumbered without the empty slots, in the smallest type that holds them."""
        renumbered = np.cumsum(self.sizes > 0) - 1
        return renumbered.astype(np.min_scalar_type(renumbered[-1])).take(labels)

    def state(self, labels: Labels, latent: Any) -> dict[str, Any]:
        position = {"alpha": self.seating.alpha, "learned": self.learned, "latent": latent}
        return position | {"labels": self.compact(labels)}

    def log_fit(self) -> float:
        """log p(partition, rows | hyperparameters), but for the terms of single rows."""
        return log_evidence(self.clusters, -1, -1) + log_partition(self.seating, self.sizes)

    def draw(self, labels: Labels, log_base: float, with_statistics: bool) -> Draw:
        model, c, sizes, alpha = self.model, self.clusters, self.sizes, self.seating.alpha
        log_joint = log_base + self.log_fit()
        log_joint += log_hyperprior(c.hyper, model.moves) - alpha * (model.alpha is None)
        each = zip(model.layout.parts, model.layout.hyper_by_part(c.hyper), strict=True)
        log_joint += sum(part.log_special_prior(hyper) for part, hyper in each)
        structure = {"assignments": self.compact(labels), "learned": self.learned}
        if with_statistics:
            structure["statistics"] = self.stats[sizes > 0]
        named = {"alpha": alpha} | model.layout.named(c.hyper)
        return Draw(log_joint, int(np.count_nonzero(sizes)), named, structure)
