"""Predictions for new rows, averaged over some draws or particles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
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
from latentia.likelihoods.clusters import score_rows
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import SIZE, Components, Floats, Ints, Rows
from latentia.priors.seating import Seating, discount_of, new_table_weight

CHUNK = 16_384  # rows scored at a time
NEGLIGIBLE = 1e-9  # a cluster with less of a row's probability adds nothing to its imputation


@dataclass
class Snapshot:
    """One draw's clusters. The last is an empty one, which stands for any new cluster."""

    stats: Any  # sparse (clusters, statistics)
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
        own = slice(end - k + m, end + m + 1)  # each snapshot also has an empty cluster
        stats, weights = sparse.csr_array(stored["statistics"][own]), stored["weights"][own]
        to_answer = stored["to_answer"][end - k : end]
        snapshots.append(Snapshot(stats, stored["learned"][m], weights, to_answer))
    return snapshots


@kernel(allocates=False)
def _normalise(scores: Floats, weights: Floats, log_mass: Floats) -> None:
    """Turn each row's log densities into probabilities of the clusters, and note their total."""
    for i in range(len(scores)):
        own, top, mass = scores[i], spread(-math.inf), spread(0.0)
        for g in range(len(weights)):
            top = maximum(if_positive(load(weights, g), load(own, g), -math.inf), top)
        best = largest(top)
        for g in range(len(weights)):
            prior = load(weights, g)
            store(own, g, if_positive(prior, prior * exp(load(own, g) - best), 0.0))
            mass += load(own, g)
        log_mass[i] = best + math.log(total(mass))
        for g in range(len(weights)):
            store(own, g, load(own, g) * (1.0 / total(mass)))


def _shares(layout: Layout, snapshot: Snapshot, rows: Rows) -> tuple[Floats, Floats]:
    """Each row's probability of each cluster, and its log weighted density (without the base)."""
    hyper = layout.with_learned(snapshot.learned)
    c = layout.clusters(hyper, layout.for_midpoints(hyper, snapshot.stats.toarray()), room=0)
    rows, log_slope = layout.warped(c.hyper, rows)
    n, k = len(rows.x), len(snapshot.weights)
    scores, log_mass = np.empty((n, len(c.tables), WIDTH)), np.empty(n)
    score_rows(c, rows, scores)
    _normalise(scores, np.pad(snapshot.weights, (0, -k % WIDTH)).reshape(-1, WIDTH), log_mass)
    return scores.reshape(n, -1)[:, :k], log_mass + log_slope


def _chunks(layout: Layout, rows: Rows, size: int = CHUNK) -> Iterator[Rows]:
    for first in range(0, len(rows.x), size):
        yield layout.take(rows, slice(first, first + size))


def _log_mass(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> Floats:
    return np.logaddexp.reduce([_shares(layout, snapshot, rows)[1] for snapshot in snapshots])


def log_density(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> Floats:
    log_mass = [_log_mass(layout, snapshots, chunk) for chunk in _chunks(layout, rows)]
    return np.concatenate(log_mass) + layout.log_base(rows)


def memberships(layout: Layout, snapshots: list[Snapshot], rows: Rows, n_clusters: int) -> Floats:
    """(rows, n_clusters + 1): the probability of each cluster of the answer, then of a new one."""
    results = []
    for chunk in _chunks(layout, rows):
        found, top = np.zeros((len(chunk.x), n_clusters + 1)), np.full(len(chunk.x), -np.inf)
        for snapshot in snapshots:
            shares, log_mass = _shares(layout, snapshot, chunk)
            to_answer = np.append(snapshot.to_answer, n_clusters)[:, None] == range(n_clusters + 1)
            before, top = top, np.maximum(top, log_mass)
            found *= np.exp(before - top)[:, None]
            found += (shares @ to_answer) * np.exp(log_mass - top)[:, None]
        results.append(found / found.sum(axis=1, keepdims=True))
    return np.vstack(results)


def relevance(layout: Layout, snapshots: list[Snapshot]) -> Floats:
    """By position in the table. Nothing tells clusters apart in a draw that has only one."""
    result = np.zeros(len(layout.schema.names))
    for snapshot in snapshots:
        stats = snapshot.stats.toarray()
        if len(stats := stats[stats[:, SIZE] > 1]) > 1:
            each = layout.components(layout.with_learned(snapshot.learned), stats)
            for part, c in zip(layout.parts, each, strict=True):
                result[part.columns] += snapshot.weights.sum() * part.relevance(c)
    return result.clip(0, 1)


def _dense_parts(layout: Layout, rows: Rows) -> list[Floats]:
    return [x.toarray() if part.is_sparse else x for part, x in layout.split(rows)]


def _moments_of_chunk(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> list[Floats]:
    xs, log_total = _dense_parts(layout, rows), _log_mass(layout, snapshots, rows)
    sums = [np.zeros((2, len(rows.x), part.width)) for part in layout.parts]
    for snapshot in snapshots:
        shares, log_mass = _shares(layout, snapshot, rows)
        shares = shares * np.exp(log_mass - log_total)[:, None]
        each = zip(layout.parts, snapshot.components(layout), xs, sums, strict=True)
        for part, c, x, own in each:
            i, k = np.nonzero((shares > NEGLIGIBLE) & np.isnan(x).any(axis=1, keepdims=True))
            mean, variance = part.moments(c, x[i], k)
            by_row = sparse.csr_array((shares[i, k], (i, np.arange(len(i)))), (len(x), len(i)))
            own += [by_row @ mean, by_row @ (variance + mean**2)]
    return sums


def moments(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> list[tuple[Floats, Floats]]:
    """For each part, the predictive means and variances of the missing cells."""
    size = max(1, 2**19 // sum(part.width for part in layout.parts))
    chunks = [
        _moments_of_chunk(layout, snapshots, c) for c in _chunks(layout, rows, min(size, CHUNK))
    ]
    sums = [np.concatenate(own, axis=1) for own in zip(*chunks, strict=True)]
    return [(mean, np.maximum(squares - mean**2, 0.0)) for mean, squares in sums]


def draw_rows(
    rng: Generator, layout: Layout, snapshots: list[Snapshot], given: Rows, n: int
) -> list[Floats]:
    """For each part, n independent completions of the one row `given`."""
    scored = [_shares(layout, snapshot, given) for snapshot in snapshots]
    log_mass = np.array([mass[0] for _, mass in scored])
    chosen = rng.choice(len(snapshots), n, p=np.exp(log_mass - np.logaddexp.reduce(log_mass)))
    drawn = [np.repeat(x, n, axis=0) for x in _dense_parts(layout, given)]
    for m in np.unique(chosen):
        i, shares = np.flatnonzero(chosen == m), scored[m][0][0]
        k = rng.choice(len(shares), len(i), p=shares)
        for part, c, x in zip(layout.parts, snapshots[m].components(layout), drawn, strict=True):
            x[i] = np.where(np.isnan(x[i]), part.complete(rng, c, x[i], k), x[i])
    return drawn
