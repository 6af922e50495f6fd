"""One draw's clusters, kept so that rows can be scored under them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from latentia.compute.compiled import kernel
from latentia.compute.simd import (
    WIDTH,
    exp,
    if_positive,
    largest,
    load,
    maximum,
    spread,
    store,
    total,
)
from latentia.inference.sampler import Draw
from latentia.likelihoods.clusters import score_rows
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import SIZE, Components, Floats, Ints, Rows
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.priors.seating import Seating, discount_of, new_table_weight

CHUNK = 16_384  # rows scored at a time


@dataclass
class Snapshot:
    """One draw's clusters. The last is an empty one, which stands for any new cluster."""

    stats: sparse.csr_array  # (clusters, statistics)
    learned: Floats
    weights: Floats  # the next row's seating probabilities, times the draw's own weight
    to_answer: Ints  # for each cluster but the last, the cluster of the best answer that it is

    @classmethod
    def of(
        cls, stats: Floats, learned: Floats, seating: Seating, to_answer: Ints, weight: float
    ) -> "Snapshot":
        fresh = new_table_weight(seating, len(stats))
        weights = np.append(stats[:, SIZE] - discount_of(seating), fresh)
        with_empty = sparse.csr_array(np.vstack([stats, np.zeros(stats.shape[1])]))
        return cls(with_empty, learned, weight * weights / weights.sum(), to_answer)

    @classmethod
    def of_draw(cls, model: MixtureModel, draw: Draw, stats: Floats, weight: float) -> "Snapshot":
        """Its clusters are not yet matched with the answer's."""
        seating, learned = model.seating(draw.hyperparameters["alpha"]), draw.structure["learned"]
        return cls.of(stats, learned, seating, np.zeros(draw.size, np.int64), weight)

    def components(self, layout: Layout) -> Iterator[Components]:
        return layout.components(layout.with_learned(self.learned), self.stats.toarray())


def join_snapshots(snapshots: list[Snapshot]) -> dict[str, Any]:
    """For a model file: the clusters of one snapshot after those of another."""
    return {
        "n_clusters": np.array([len(s.to_answer) for s in snapshots]),
        "statistics": sparse.vstack([s.stats for s in snapshots], format="csr"),
        "learned": np.array([s.learned for s in snapshots]),
        "weights": np.concatenate([s.weights for s in snapshots]),
        "to_answer": np.concatenate([s.to_answer for s in snapshots]),
    }


def separate_snapshots(stored: dict[str, Any]) -> list[Snapshot]:
    counts, snapshots = stored["n_clusters"], []
    for m, (k, end) in enumerate(zip(counts, np.cumsum(counts), strict=True)):
        rows = slice(end - k + m, end + m + 1)  # each snapshot also has an empty cluster
        stats, weights = sparse.csr_array(stored["statistics"][rows]), stored["weights"][rows]
        to_answer = stored["to_answer"][end - k : end]
        snapshots.append(Snapshot(stats, stored["learned"][m], weights, to_answer))
    return snapshots


@kernel(allocates=False)
def normalise(scores: Floats, weights: Floats, log_mass: Floats) -> None:
    """Turn each row's log densities into probabilities of the clusters, and note their total."""
    for i in range(len(scores)):
        row, top, mass = scores[i], spread(-math.inf), spread(0.0)
        for g in range(len(weights)):
            top = maximum(if_positive(load(weights, g), load(row, g), -math.inf), top)
        best = largest(top)
        for g in range(len(weights)):
            prior = load(weights, g)
            store(row, g, if_positive(prior, prior * exp(load(row, g) - best), 0.0))
            mass += load(row, g)
        log_mass[i] = best + math.log(total(mass))
        for g in range(len(weights)):
            store(row, g, load(row, g) * (1.0 / total(mass)))


def cluster_shares(layout: Layout, snapshot: Snapshot, rows: Rows) -> tuple[Floats, Floats]:
    """Each row's probability of each cluster, and its log weighted density (without the base)."""
    c = layout.clusters(layout.with_learned(snapshot.learned), snapshot.stats.toarray(), room=0)
    n, k = len(rows.x), len(snapshot.weights)
    scores, log_mass = np.zeros((n, len(c.tables), WIDTH)), np.empty(n)
    log_slope: Floats | float = 0.0
    by_kernels = [p for p, part in enumerate(layout.parts) if not part.has_log_probabilities]
    if by_kernels:
        warped, log_slope = layout.warped(c.hyper, rows, by_kernels)
        score_rows(c._replace(blocks=c.blocks[by_kernels]), warped, scores)
    for (part, x), components in zip(layout.split(rows), snapshot.components(layout), strict=True):
        if part.has_log_probabilities:
            scores.reshape(n, -1)[:, :k] += part.log_probabilities(components, x)
    normalise(scores, np.pad(snapshot.weights, (0, -k % WIDTH)).reshape(-1, WIDTH), log_mass)
    return scores.reshape(n, -1)[:, :k], log_mass + log_slope


def chunks(layout: Layout, rows: Rows, size: int = CHUNK) -> Iterator[Rows]:
    for first in range(0, len(rows.x), size):
        yield layout.take(rows, slice(first, first + size))


def log_mass_of(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> Floats:
    """Each row's log density over all snapshots, without its base."""
    return np.logaddexp.reduce(
        [cluster_shares(layout, snapshot, rows)[1] for snapshot in snapshots]
    )


def log_density(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> Floats:
    log_mass = [log_mass_of(layout, snapshots, chunk) for chunk in chunks(layout, rows)]
    bases = (
        part.log_exact_base(x) if part.has_log_probabilities else part.log_base(x)
        for part, x in layout.split(rows)
    )
    return sum(bases, np.concatenate(log_mass))
