"""Rough trees, made by clustering documents from the root down, or leaves from the bottom up."""

from itertools import combinations

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import kmeans_plusplus
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

DIMENSIONS = 40
RESTARTS, ROUNDS = 3, 12  # of k-means
MOST_LEAVES = 3000  # of a dendrogram, whose cost is quadratic
SMALLEST_BRANCH = 6  # documents, on average


def embed(counts: sparse.csr_array, rng: Generator) -> NDArray[np.float64]:
    """Documents as unit vectors, by latent semantic analysis of tf-idf weights."""
    spread = np.bincount(counts.indices, minlength=counts.shape[1])
    rarity = np.log((counts.shape[0] + 1) / (spread + 0.5)) * (spread > 1)
    weights = np.sqrt(counts.data) * rarity[counts.indices]
    rows = normalize(sparse.csr_array((weights, counts.indices, counts.indptr), counts.shape))
    rank = min(DIMENSIONS, *counts.shape)
    left, values, _ = randomized_svd(rows, rank, n_iter=3, random_state=rng.integers(2**31))
    return normalize(left * values)


def _k_means(points: NDArray[np.float64], k: int, rng: Generator) -> NDArray[np.int64]:
    """scikit-learn's own would start threads inside a chain's thread."""
    tries = []
    for _ in range(RESTARTS):
        centres = kmeans_plusplus(points, k, random_state=rng.integers(2**31))[0]
        for _ in range(ROUNDS):
            closeness = points @ centres.T - (centres**2).sum(axis=1) / 2
            members = np.eye(k)[closeness.argmax(axis=1)]
            centres = members.T @ points / np.maximum(members.sum(axis=0), 1)[:, None]
        tries.append(closeness)
    return max(tries, key=lambda closeness: closeness.max(axis=1).sum()).argmax(axis=1)


def top_down_paths(
    points: NDArray[np.float64], widths: list[int], rng: Generator
) -> NDArray[np.int64]:
    """Each node at level l gets up to widths[l] children."""
    paths = np.zeros((len(points), len(widths) + 1), dtype=np.int64)
    groups = [np.arange(len(points))]
    for level, width in enumerate(widths, start=1):
        below = []
        for members in groups:
            if (k := min(width, len(members) // SMALLEST_BRANCH)) > 1:
                paths[members, level] = _k_means(points[members], k, rng)
            labels = paths[members, level]
            below += [members[labels == label] for label in np.unique(labels)]
        groups = below
    return paths


def bottom_up_paths(
    points: NDArray[np.float64], paths: NDArray[np.integer]
) -> list[NDArray[np.int64]]:
    """The same leaves under other ancestors: their dendrogram, cut at its widest gaps."""
    depth, leaves = paths.shape[1], np.unique(paths[:, -1], return_inverse=True)[1]
    centres = np.zeros((leaves.max() + 1, points.shape[1]))
    if depth < 3 or not 3 <= len(centres) <= MOST_LEAVES:
        return []
    np.add.at(centres, leaves, points)
    merges = linkage(pdist(normalize(centres), "sqeuclidean"), "average")
    gaps = np.diff(merges[:, 2])
    heights = np.sort(merges[np.argsort(-gaps)[: depth - 1], 2])[::-1]  # one more than is needed
    cuts = [fcluster(merges, height, "distance")[leaves] for height in heights]
    return [
        np.column_stack([0 * leaves, *above, leaves]) for above in combinations(cuts, depth - 2)
    ]
