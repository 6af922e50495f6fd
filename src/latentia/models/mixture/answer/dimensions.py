"""The continuous dimensions along which rows vary within their kinds, and rows' scores on them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from latentia.inference.summaries import spaced
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Dimensions, Floats, Ints, Rows
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import Snapshot, chunks
from latentia.models.mixture.shards.local import Shards, on_each_shard

N_DRAWS = 32
MIN_UNIQUE = 0.005  # of a column's variance, so that no column alone decides a score
VARIMAX_STEPS = 20


class Continuum(NamedTuple):
    """What the draws say of the dimensions."""

    loadings: pd.DataFrame  # used columns by dimensions
    count_probabilities: dict[int, float]
    columns: list[int]  # the positions in the table of the columns that can have loadings


class Centres(NamedTuple):
    """Of the fitted rows' latent values."""

    means: Floats  # (clusters, columns)
    spreads: Floats  # (columns,): within the clusters


def varimax(loadings: Floats) -> Floats:
    """Rotated so that each dimension has few large loadings (Kaiser 1958), largest first."""
    rotated = loadings.copy()
    for _ in range(VARIMAX_STEPS):
        for a, b in combinations(range(loadings.shape[1]), 2):
            # As complex numbers, a pair of dimensions has its best angle in closed form.
            pair = rotated[:, a] + 1j * rotated[:, b]
            pair *= np.exp(-0.25j * np.angle((pair**4).mean() - (pair**2).mean() ** 2))
            rotated[:, a], rotated[:, b] = pair.real, pair.imag
    rotated = rotated[:, np.argsort(-(rotated**2).sum(axis=0))]
    return rotated * np.where((rotated**3).sum(axis=0) < 0, -1, 1)


def _of_draw(layout: Layout, snapshot: Snapshot, p: int) -> Dimensions:
    hyper, stats = layout.with_learned(snapshot.learned), snapshot.stats.toarray()[:-1]
    return layout.parts[p].dimensions([*layout.components(hyper, stats)][p], snapshot.to_answer)


def _average(draws: list[Dimensions], count: int) -> Floats:
    """The leading axes of the draws' mean Lambda Lambda', which no rotation changes."""
    root = np.sqrt(np.mean([draw.unique for draw in draws], axis=0))[:, None]
    if not count:
        return root[:, :0]
    stacked = np.hstack([draw.loadings for draw in draws]) / len(draws) ** 0.5
    axes, lengths, _ = randomized_svd(stacked / root, count, random_state=0)
    return varimax((root * axes * lengths).clip(-1, 1))


def continuum_of(layout: Layout, snapshots: list[Snapshot]) -> Continuum:
    """Each part has the number of dimensions that most draws give it."""
    draws = spaced(snapshots, N_DRAWS)
    blocks, columns, counts = [np.zeros((0, 0))], list[int](), np.zeros(len(draws), np.int64)
    for p, part in enumerate(layout.parts):
        if part.has_shared_factors:
            found = [_of_draw(layout, snapshot, p) for snapshot in draws]
            of_part = [dimensions.n_reported for dimensions in found]
            blocks.append(_average(found, int(np.bincount(of_part).argmax())))
            columns, counts = columns + part.columns, counts + of_part
    schema = layout.schema
    loadings = pd.DataFrame(block_diag(*blocks), columns).reindex(schema.used, fill_value=0.0)
    loadings.index = pd.Index(schema.used_names, tupleize_cols=False, name="column")
    probabilities = pd.Series(counts).value_counts(normalize=True).sort_index().to_dict()
    return Continuum(loadings.rename_axis(columns="dimension"), probabilities, columns)


def _latent_values(layout: Layout, rows: Rows) -> Floats:
    """(rows, columns that can have loadings), under the powers that suit whole columns."""
    each = zip(layout.split(rows), layout.hyper_by_part(layout.start), strict=True)
    values = [part.latent_columns(hyper, x) for (part, x), hyper in each if part.has_shared_factors]
    return np.hstack([np.zeros((len(rows.x), 0)), *values])


def _sums(model: MixtureModel, rows: Rows, _: None, k: int, labels: Ints) -> tuple[None, Floats]:
    """A shard's task: each cluster's counts, sums and sums of squares."""
    total, first = np.zeros((3, k, 1)), 0
    for chunk in chunks(model.layout, rows):
        z = _latent_values(model.layout, chunk)
        members, first = np.eye(k)[labels[first : first + len(z)]].T, first + len(z)
        total = total + members @ np.array([~np.isnan(z), np.nan_to_num(z), np.nan_to_num(z**2)])
    return None, total


def centres_of(shards: Shards, labels: Ints) -> Centres:
    by_shard = on_each_shard(shards, _sums, int(labels.max()) + 1, by_row=[labels])
    n, sums, squares = np.sum(by_shard, axis=0)
    means = sums / np.maximum(n, 1)
    variances = (squares - sums * means).sum(axis=0) / np.maximum(n.sum(axis=0), 1)
    return Centres(means, np.sqrt(variances.clip(1e-12)))


def scores_of(
    layout: Layout, continuum: Continuum, centres: Centres, rows: Rows, probabilities: Floats
) -> Floats:
    """Thomson's (1934) regression scores, from a row's seen cells less its cluster's means."""
    loadings = continuum.loadings.to_numpy()[np.searchsorted(layout.schema.used, continuum.columns)]
    residuals = (_latent_values(layout, rows) - probabilities @ centres.means) / centres.spreads
    precisions = ~np.isnan(residuals) / (1 - (loadings**2).sum(axis=1)).clip(MIN_UNIQUE)
    products = loadings[:, :, None] * loadings[:, None]
    information = np.eye(loadings.shape[1]) + np.tensordot(precisions, products, 1)
    pulls = (np.nan_to_num(residuals) * precisions) @ loadings
    return np.linalg.solve(information, pulls[..., None])[..., 0]
