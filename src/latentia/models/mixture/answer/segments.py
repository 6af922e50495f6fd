"""A given number of groups: clusters that are joined, or that are cut into segments.

Segments are regions of a continuum, and not kinds. Within each cluster they are k-means on the
columns' normal scores, with a fixed seed, so they follow the directions in which rows vary most.
A border that the draws leave in doubt does not bind them, or they would change with the seed.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from latentia.inference.summaries import spaced_indices
from latentia.likelihoods.layout import Layout
from latentia.likelihoods.protocol import Floats, Ints, Rows
from latentia.models.mixture.answer.measures import Measures
from latentia.models.mixture.answer.placing import Compact
from latentia.models.mixture.answer.profiles import quantities
from latentia.models.mixture.answer.scored_rows import ScoredRows
from latentia.models.mixture.chain.restaurant import MixtureModel
from latentia.models.mixture.chain.snapshot import CHUNK, Snapshot, chunks
from latentia.models.mixture.shards.local import Shards, on_each_shard

MAX_ROWS, MIN_ROWS = 20_000, 500  # from which the segments' centres are found
SCALED_ROWS = 2000  # from which the scale of the clusters' tree is measured
MAX_CELLS = 5_000_000  # held densely at once
MAX_MEASURES = 1000
KNOTS = (np.arange(200) + 0.5) / 200  # the quantiles between which normal scores are interpolated
N_STARTS, MAX_STEPS = 10, 100  # of k-means
PLAUSIBLE = 0.1  # a row may go to the segments of any cluster for which it has this probability


def _measured(layout: Layout, rows: Rows) -> Iterator[Floats]:
    """(rows, measures), a chunk at a time."""
    measures, width = Measures(layout), sum(part.width for part in layout.parts)
    for chunk in chunks(layout, rows, int(np.clip(MAX_CELLS // width, 1, CHUNK))):
        yield measures.of(quantities(layout, chunk))


def _probabilities(layout: Layout, rows: Rows, snapshots: list[Snapshot], k: int) -> Floats:
    """(rows, clusters). One cluster needs no scoring."""
    if k == 1:
        return np.ones((len(rows.x), 1))
    return ScoredRows(layout, rows, snapshots).probabilities(k)


def _distances(z: Floats, centres: Floats) -> Floats:
    """Squared, over each row's seen cells, and less a term that all centres share."""
    return ~np.isnan(z) @ centres.T**2 - 2 * np.nan_to_num(z) @ centres.T


class NormalScale(NamedTuple):
    """From measures to their normal scores, in which neither units nor skew count."""

    measures: Ints  # those that are used
    knots: Floats  # (measures, knots): values
    scores: Floats  # their normal scores. Equal values share that of their middle rank.

    @classmethod
    def of(cls, values: Floats) -> Self:
        knots = pd.DataFrame(values).quantile(KNOTS, interpolation="nearest").fillna(0.0)
        scores = ndtri((knots.rank().to_numpy().T - 0.5) / len(KNOTS))
        used = np.sort(np.argsort(-scores.var(axis=1), kind="stable")[:MAX_MEASURES])
        return cls(used, knots.to_numpy().T[used], scores[used])

    def scored(self, values: Floats) -> Floats:
        each = zip(values.T[self.measures], self.knots, self.scores, strict=True)
        return np.column_stack([np.interp(*column) for column in each])


class Grouping(NamedTuple):
    """Each cluster is one piece or several, and each piece is in one group."""

    clusters: Ints  # of each piece
    groups: Ints  # likewise
    centres: Floats | None = None  # (pieces, measures), if any cluster is cut
    scale: NormalScale | None = None

    @classmethod
    def of_clusters(cls, groups: Ints) -> Self:
        return cls(np.arange(len(groups)), groups)

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def places(self, layout: Layout, rows: Rows, of_clusters: Floats) -> Compact:
        """(rows, clusters): the group of each row, if it is in that cluster.

        `of_clusters` has the rows' probabilities of the clusters.
        """
        groups = self.groups.astype(np.min_scalar_type(self.n_groups))
        if self.scale is None or self.centres is None:
            return np.broadcast_to(groups, (len(rows.x), len(groups)))
        pieces = [np.flatnonzero(self.clusters == c) for c in range(self.clusters.max() + 1)]
        scores = map(self.scale.scored, _measured(layout, rows))
        distances = np.vstack([_distances(z, self.centres) for z in scores])
        found = np.column_stack([own[distances[:, own].argmin(axis=1)] for own in pieces])
        plausible = of_clusters >= PLAUSIBLE
        nearest = np.where(plausible[:, self.clusters], distances, np.inf).argmin(axis=1)
        return groups[np.where(plausible, nearest[:, None], found)]

    def pooled(self, places: Compact, probabilities: Floats) -> Floats:
        """(rows, groups): probabilities of the groups, from those of the clusters."""
        found, rows = np.zeros((len(places), self.n_groups)), np.arange(len(places))
        for groups, of_cluster in zip(places.T, probabilities.T, strict=True):
            found[rows, groups] += of_cluster
        return found


def _measures_of_shard(
    model: MixtureModel, rows: Rows, _: None, is_chosen: NDArray[np.bool_]
) -> tuple[None, list[Floats]]:
    return None, [*_measured(model.layout, model.layout.take(rows, np.flatnonzero(is_chosen)))]


def _plausible_of_shard(
    model: MixtureModel,
    rows: Rows,
    _: None,
    snapshots: list[Snapshot],
    k: int,
    is_chosen: NDArray[np.bool_],
) -> tuple[None, list[NDArray[np.bool_]]]:
    if not is_chosen.any():
        return None, []
    chosen = model.layout.take(rows, np.flatnonzero(is_chosen))
    return None, [_probabilities(model.layout, chosen, snapshots, k) >= PLAUSIBLE]


def _of_rows(
    shards: Shards, chosen: Ints, task: Callable[..., Any], *arguments: Any
) -> NDArray[Any]:
    """A task's lines for the `chosen` rows, which are distinct positions, in order."""
    is_chosen = np.zeros(sum(shards.sizes), bool)
    is_chosen[chosen] = True
    by_shard = on_each_shard(shards, task, *arguments, by_row=[is_chosen])
    return np.vstack([chunk for of_shard in by_shard for chunk in of_shard])


def mean_scores(layout: Layout, shards: Shards, labels: Ints) -> Floats | None:
    """(clusters, measures): their mean normal scores, by which alike ones are joined.

    Counts have none, as most of their shares are ties at zero; nor have very wide tables.
    """
    if layout.n_sparse or sum(part.width for part in layout.parts) > MAX_MEASURES:
        return None
    overall = spaced_indices(len(labels), SCALED_ROWS)
    members = (np.flatnonzero(labels == c) for c in range(labels.max() + 1))
    each = [own[spaced_indices(len(own), MIN_ROWS)] for own in members]
    chosen = np.unique(np.concatenate([overall, *each]))
    values = _of_rows(shards, chosen, _measures_of_shard)
    z = NormalScale.of(values[np.searchsorted(chosen, overall)]).scored(values)
    return pd.DataFrame(z).groupby(labels[chosen]).mean().fillna(0.0).to_numpy()


def _places_of_shard(
    model: MixtureModel, rows: Rows, _: None, grouping: Grouping, snapshots: list[Snapshot]
) -> tuple[None, Compact]:
    of_clusters = _probabilities(model.layout, rows, snapshots, int(grouping.clusters.max()) + 1)
    return None, grouping.places(model.layout, rows, of_clusters)


def places_in(shards: Shards, grouping: Grouping, snapshots: list[Snapshot]) -> Compact:
    """`Grouping.places` of the rows, wherever they are."""
    return np.vstack(on_each_shard(shards, _places_of_shard, grouping, snapshots))


class _Cut(NamedTuple):
    centres: Floats
    residual: float  # the weighted sum of squared distances from them


def _cut(z: Floats, weights: Floats, n_pieces: int) -> _Cut:
    from sklearn.cluster import KMeans  # slow to import

    if len(np.unique(z, axis=0)) < n_pieces:
        return _Cut(np.zeros((1, z.shape[1])), np.inf if n_pieces > 1 else 0.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = KMeans(n_pieces, n_init=N_STARTS, random_state=0).fit(z, sample_weight=weights)
    return _Cut(fitted.cluster_centers_, fitted.inertia_)


def _cuts(z: Floats, labels: Ints, weights: Floats, n_clusters: int, k: int) -> list[_Cut]:
    """Each cluster's pieces. Each further one goes to the cluster in which it explains most."""
    members = [(z[labels == c], weights[labels == c]) for c in range(n_clusters)]
    now, further = ([_cut(*own, n_pieces) for own in members] for n_pieces in (1, 2))
    for _ in range(k - n_clusters):
        gains = [
            before.residual - after.residual for before, after in zip(now, further, strict=True)
        ]
        if gains[c := int(np.argmax(gains))] == -np.inf:
            break
        now[c], further[c] = further[c], _cut(*members[c], len(further[c].centres) + 1)
    return now


def _settled(z: Floats, weights: Floats, centres: Floats, is_open: NDArray[np.bool_]) -> Floats:
    """The centres after k-means over all pieces, in which a row may join those `is_open` to it."""
    centres, before = centres.copy(), None
    for _ in range(MAX_STEPS):
        nearest = np.where(is_open, _distances(z, centres), np.inf).argmin(axis=1)
        if before is not None and (nearest == before).all():
            break
        members = (nearest == np.arange(len(centres))[:, None]) * weights
        masses = members.sum(axis=1, keepdims=True)
        np.divide(members @ z, masses, out=centres, where=masses > 0)
        before = nearest
    return centres


def divided(
    layout: Layout, shards: Shards, snapshots: list[Snapshot], labels: Ints, weights: Floats, k: int
) -> Grouping:
    """The clusters in k pieces, the heaviest first; or in fewer, if too few rows differ."""
    n_clusters, counted = int(labels.max()) + 1, np.flatnonzero(weights)
    most = np.clip(MAX_CELLS // sum(part.width for part in layout.parts), MIN_ROWS, MAX_ROWS)
    chosen = counted[spaced_indices(len(counted), most)]
    values = _of_rows(shards, chosen, _measures_of_shard)
    scale = NormalScale.of(values)
    z = pd.DataFrame(scale.scored(values))
    z = z.fillna(z.groupby(labels[chosen]).transform("mean")).fillna(0.0)
    is_open = _of_rows(shards, chosen, _plausible_of_shard, snapshots, n_clusters)
    is_open[np.arange(len(chosen)), labels[chosen]] = True
    with threadpool_limits(1):  # sums over threads would differ from run to run
        cuts = _cuts(z.to_numpy(), labels[chosen], weights[chosen], n_clusters, k)
        clusters = np.repeat(np.arange(n_clusters), [len(cut.centres) for cut in cuts])
        centres = np.vstack([cut.centres for cut in cuts])
        centres = _settled(z.to_numpy(), weights[chosen], centres, is_open[:, clusters])
    each_alone = Grouping(clusters, np.arange(len(clusters)), centres, scale)
    pieces = places_in(shards, each_alone, snapshots)
    own = pieces[np.arange(len(labels)), labels]
    kept = np.unique(own)
    order = np.argsort(-np.bincount(own, weights)[kept], kind="stable")
    # A cluster whose rows all went to its neighbours' pieces shares one of those.
    emptied = np.setdiff1d(clusters, clusters[kept])
    shared = own[np.unique(labels, return_index=True)[1][emptied]]
    listed = np.append(kept, shared)
    groups = np.argsort(order)[np.searchsorted(kept, listed)]
    return Grouping(np.append(clusters[kept], emptied), groups, centres[listed], scale)
