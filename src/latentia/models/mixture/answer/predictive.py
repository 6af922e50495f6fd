"""Predictions for new rows, averaged over some draws or particles."""

import numpy as np
from numpy.random import Generator
from scipy import sparse

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import SIZE, Floats, Rows
from latentia.models.mixture.chain.snapshot import (
    CHUNK,
    Snapshot,
    chunks,
    cluster_shares,
    log_mass_of,
)

NEGLIGIBLE = 1e-9  # a cluster with less of a row's probability adds nothing to its imputation


def memberships(layout: Layout, snapshots: list[Snapshot], rows: Rows, n_clusters: int) -> Floats:
    """(rows, n_clusters + 1): the probability of each cluster of the answer, then of a new one."""
    results = []
    for chunk in chunks(layout, rows):
        found, top = np.zeros((len(chunk.x), n_clusters + 1)), np.full(len(chunk.x), -np.inf)
        for snapshot in snapshots:
            shares, log_mass = cluster_shares(layout, snapshot, chunk)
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
    xs, log_total = _dense_parts(layout, rows), log_mass_of(layout, snapshots, rows)
    sums = [np.zeros((2, len(rows.x), part.width)) for part in layout.parts]
    for snapshot in snapshots:
        shares, log_mass = cluster_shares(layout, snapshot, rows)
        shares = shares * np.exp(log_mass - log_total)[:, None]
        each = zip(layout.parts, snapshot.components(layout), xs, sums, strict=True)
        for part, c, x, part_sums in each:
            i, k = np.nonzero((shares > NEGLIGIBLE) & np.isnan(x).any(axis=1, keepdims=True))
            mean, variance = part.moments(c, x[i], k)
            by_row = sparse.csr_array((shares[i, k], (i, np.arange(len(i)))), (len(x), len(i)))
            part_sums += [by_row @ mean, by_row @ (variance + mean**2)]
    return sums


def moments(layout: Layout, snapshots: list[Snapshot], rows: Rows) -> list[tuple[Floats, Floats]]:
    """For each part, the predictive means and variances of the missing cells."""
    size = max(1, 2**19 // sum(part.width for part in layout.parts))
    by_chunk = [
        _moments_of_chunk(layout, snapshots, c) for c in chunks(layout, rows, min(size, CHUNK))
    ]
    sums = [np.concatenate(part_sums, axis=1) for part_sums in zip(*by_chunk, strict=True)]
    return [(mean, np.maximum(squares - mean**2, 0.0)) for mean, squares in sums]


def draw_rows(
    rng: Generator, layout: Layout, snapshots: list[Snapshot], given: Rows, n: int
) -> list[Floats]:
    """For each part, n independent completions of the one row `given`."""
    scored = [cluster_shares(layout, snapshot, given) for snapshot in snapshots]
    log_mass = np.array([mass[0] for _, mass in scored])
    chosen = rng.choice(len(snapshots), n, p=np.exp(log_mass - np.logaddexp.reduce(log_mass)))
    drawn = [np.repeat(x, n, axis=0) for x in _dense_parts(layout, given)]
    for m in np.unique(chosen):
        i, shares = np.flatnonzero(chosen == m), scored[m][0][0]
        k = rng.choice(len(shares), len(i), p=shares)
        for part, c, x in zip(layout.parts, snapshots[m].components(layout), drawn, strict=True):
            x[i] = np.where(np.isnan(x[i]), part.complete(rng, c, x[i], k), x[i])
    return drawn
