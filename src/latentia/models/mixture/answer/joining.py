"""Join the clusters of a draw that together describe one kind that is not quite normal.

Giving two sets of rows their own means, or their own covariances, gains some nats a row, and naming
a row's set costs the entropy of their shares. Any cut of one blob gains something. So two clusters
are one kind if their means gain less than those of two normals that only just make two modes, and
their covariances do not pay for the names (Biernacki, Celeux and Govaert 2000).
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import Snapshot
from latentia.models.mixture.shards.local import on_each_shard

TWO_MODES = 0.82  # the gain over the entropy, for classified rows of normals 2 sd apart
FENCE = 3.0  # interquartile ranges beyond the quartiles (Tukey 1977)
MAX_ROWS = 20_000  # that are measured
BATCH = 2**18  # moments that are compared at once
# Two clusters are judged at the resolution that the rest of the table sets. A column's noise is
# the lesser of these shares of its variance between the other clusters, and within the two.
NOISE_OF_BETWEEN, NOISE_OF_WITHIN = 0.1, 0.5
NOISE_OF_WITHIN_IF_ALIKE = 0.05  # clusters of one shape show no misfit that would need patches
MAX_BLUR = 3.0  # the most by which that noise divides a squared distance
RIDGE = 1e-6  # in the latent values' units, for a column that no cluster varies in


class Moments(NamedTuple):
    """Of each cluster's classified rows. They add up across shards, and across clusters."""

    products: Floats  # (clusters, d + 1, d + 1), of 1 and the ordered columns' latent values
    others: Floats  # (clusters, 3, quantities): the other columns' sums, squares and counts


class Spread(NamedTuple):
    """Of a draw's clusters, before any is joined."""

    within: Floats  # the pooled covariance
    between: Floats  # each column's variance between the clusters
    n_rows: float


def _winsorised(z: Floats) -> Floats:
    """With medians in the gaps, and far values drawn in, or heavy tails would hide any distance."""
    if not len(z):
        return z
    last = np.maximum((~np.isnan(z)).sum(axis=0) - 1, 0)
    places = (np.outer([0.25, 0.5, 0.75], last) + 0.5).astype(np.int64)
    lower, median, upper = np.nan_to_num(np.take_along_axis(np.sort(z, axis=0), places, axis=0))
    reach = np.where(upper > lower, FENCE * (upper - lower), np.inf)
    return np.where(np.isnan(z), median, z).clip(lower - reach, upper + reach)


def _products(layout: Layout, snapshot: Snapshot, rows: Rows, labels: Ints) -> Floats:
    columns = [np.ones((len(labels), 1))]
    for part, x in layout.split(layout.warped(layout.with_learned(snapshot.learned), rows)[0]):
        if part.is_latent:
            columns.append(part.latent_scores(x))
    z = np.hstack(columns)
    clusters = (_winsorised(z[labels == k]) for k in range(len(snapshot.to_answer)))
    return np.array([members.T @ members for members in clusters])


def _measure(
    model: MixtureModel, rows: Rows, _: None, snapshots: list[Snapshot], stride: int, labels: Ints
) -> tuple[None, Moments]:
    """A shard's task: the moments of one snapshot's clusters after those of another.

    `labels` has each snapshot's classes of the rows, of which every `stride`-th is measured.
    """
    layout, rows = model.layout, model.layout.take(rows, slice(None, None, stride))
    labels = labels[:, ::stride]
    products = [_products(layout, s, rows, z) for s, z in zip(snapshots, labels, strict=True)]
    starts, n = np.cumsum([0, *map(len, products)]), len(rows.x)
    places = (labels + starts[:-1, None]).ravel(), np.tile(np.arange(n), len(labels))
    members = sparse.csr_array((np.ones(len(places[0])), places), shape=(starts[-1], n))
    others = [part.profile(x, members) for part, x in layout.split(rows) if not part.is_latent]
    sums = np.concatenate([np.zeros((3, starts[-1], 0)), *others], axis=2)
    return None, Moments(np.concatenate(products), sums.swapaxes(0, 1))


def _half_log_det(covariances: Floats) -> Floats:
    return np.linalg.slogdet(covariances)[1] / 2


def _distance_in_others(pairs: Floats) -> Floats:
    """Squared, with the quantities taken as independent, and less what chance would give."""
    sums, squares, n = pairs.transpose(2, 0, 1, 3)
    means = sums / np.maximum(n, 1)
    scatter = (squares - sums * means).sum(axis=0)
    squared = (means[0] - means[1]) ** 2
    variance = (scatter.clip(0) + squared) / np.maximum(n.sum(axis=0), 1)
    excess = squared / np.maximum(variance, 1e-300) - (1 / np.maximum(n, 1)).sum(axis=0)
    return np.maximum((excess * (variance > 0) * n.all(axis=0)).sum(axis=1), 0)


def _scatter(products: Floats) -> Floats:
    sums = products[..., 0, 1:]
    return products[..., 1:, 1:] - sums[..., None] * sums[..., None, :] / products[..., :1, :1]


def _separation(m: Moments, pairs: Ints, spread: Spread, blur: float) -> Floats:
    """For (2, n) pairs of clusters, the greater of the two gains, each over what it must reach.

    Covariances are shrunk towards a wider pool by d rows, and chance gains are taken off. Noise
    is added, or nearly collinear columns would part clusters that are alike in every column. It
    never closes a clear gap.
    """
    within, between, n_rows = spread
    d, n, scatter = len(within), m.products[pairs, :1, :1], _scatter(m.products[pairs])
    sizes, shares = n[..., 0, 0], (n / n.sum(axis=0))[..., 0, 0]
    inside = np.diagonal(scatter.sum(axis=0) / n.sum(axis=0), axis1=1, axis2=2).clip(RIDGE)
    narrowing = np.sqrt(np.minimum(inside / np.diag(within), 1))[..., None]
    pool = narrowing * within * narrowing.swapaxes(1, 2)
    pooled = (scatter.sum(axis=0) + d * pool) / (n.sum(axis=0) + d)
    gap = np.subtract(*(m.products[pairs, 1:, :1] / n))
    of_pair = gap[..., 0] ** 2 * (sizes[0] * shares[1] / n_rows)[:, None]
    coarse, fine = NOISE_OF_BETWEEN * (between - of_pair).clip(0), blur * inside
    noise = (coarse * fine / (coarse + fine))[..., None] * np.eye(d)

    distances = (gap * np.linalg.solve([pooled + noise, MAX_BLUR * pooled], gap)).sum(axis=(2, 3))
    distance = (distances.max(axis=0) - (d / sizes).sum(axis=0)).clip(0)
    if m.others.size:
        # Classes that differ mainly in categories patch no normal, however much they overlap.
        others = _distance_in_others(m.others[pairs])
        distance = np.where(others > np.maximum(distance, 1), np.inf, distance + others)
    of_means = np.log1p(shares.prod(axis=0) * distance) / 2

    separate = (scatter + d * pooled) / (n + d) + noise
    of_shapes = _half_log_det((shares[..., None, None] * separate).sum(axis=0))
    of_shapes -= (shares * _half_log_det(separate)).sum(axis=0) + d * (d + 1) / (
        4 * sizes.sum(axis=0)
    )
    return np.maximum(of_means / TWO_MODES, of_shapes) / entr(shares).sum(axis=0)


def _join(m: Moments, least: int, blur: float) -> Ints:
    """For each cluster, the first that it is joined to. Those under `least` rows stay alone."""
    roots, left = np.arange(len(m.products)), np.flatnonzero(m.products[:, 0, 0] >= max(least, 2))
    if len(left) < 2:
        return roots
    total = m.products[left].sum(axis=0)
    within = _scatter(m.products[left]).sum(axis=0) / total[0, 0]
    between = np.diag(_scatter(total) / total[0, 0] - within).clip(0)
    spread = Spread(within + RIDGE * np.eye(len(within)), between, total[0, 0])
    separation = np.full((len(roots),) * 2, np.inf)
    pairs = np.array([*combinations(left, 2)]).T
    batch = 1 + BATCH // (within.size + m.others[0].size)
    while pairs.size:
        for first in range(0, pairs.shape[1], batch):
            some = pairs[:, first : first + batch]
            separation[*some] = _separation(m, some, spread, blur)
        if not separation.min() < 1:
            break
        a, b = divmod(int(separation.argmin()), len(roots))
        roots[roots == b], left = a, left[left != b]
        for moments in m:
            moments[a] += moments[b]
        separation[[a, b]] = separation[:, [a, b]] = np.inf
        pairs = np.array([(a, other) for other in left if other != a]).T
    return roots


def joined(
    table: BoundTable, snapshots: list[Snapshot], classified: Ints, least: int
) -> list[Ints]:
    """Each snapshot's classes of the sampler's rows, with those of one kind given one name.

    The classic likelihoods, and mixtures with a stated number of classes, keep every cluster.
    """
    model, stride = table.model, 1 + len(classified[0]) // MAX_ROWS
    if model.n_components or not any(part.is_latent for part in model.layout.parts):
        return list(classified)
    by_shard = on_each_shard(table.as_shards(), _measure, snapshots, stride, by_row=[classified])
    totals = (np.sum(each, axis=0) for each in zip(*by_shard, strict=True))
    ends = np.cumsum([len(s.to_answer) for s in snapshots])[:-1]
    by_draw = map(Moments, *(np.split(total, ends) for total in totals))
    are_alike = any(part.may_be_close for part in model.layout.parts)
    blur = NOISE_OF_WITHIN_IF_ALIKE if are_alike else NOISE_OF_WITHIN
    return [
        _join(m, least, blur).astype(z.dtype)[z] for m, z in zip(by_draw, classified, strict=True)
    ]
