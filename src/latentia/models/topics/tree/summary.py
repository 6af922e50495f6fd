"""One tree from many draws: its nodes' words and documents, and how often the nodes recur."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.inference.summaries import spaced_indices
from latentia.models.topics.tree.state import TreeState
from latentia.models.topics.tree.sweep import draw_all_levels

MAX_COMPARED = 48  # draws
MIN_OVERLAP = 0.5

Paths = NDArray[np.integer]
SETTLING_SWEEPS, AVERAGED_SWEEPS = 30, 20
N_TYPICAL = 3


def _shared(a: Paths, b: Paths) -> tuple[Paths, Paths, Paths]:
    """The pairs of labels that occur together, and how often."""
    width = int(b.max()) + 1
    pairs, together = np.unique(a.astype(np.int64) * width + b, return_counts=True)
    return pairs // width, pairs % width, together


def _adjusted_rand(a: Paths, b: Paths) -> float:
    """scikit-learn's spends a millisecond on checks, and this runs thousands of times."""
    both, in_a, in_b, in_all = (
        float(sizes @ (sizes - 1.0))
        for sizes in (_shared(a, b)[2], np.bincount(a), np.bincount(b), np.array([len(a)]))
    )
    if in_a == in_b == both:
        return 1.0
    chance = in_a * in_b / in_all
    return (both - chance) / ((in_a + in_b) / 2 - chance)


def most_central(draws: list[Paths]) -> int:
    """The draw whose adjusted Rand index with the others, summed over levels, is highest."""
    compared = spaced_indices(len(draws), MAX_COMPARED)
    agreement = np.zeros(len(compared))
    for i, j in zip(*np.triu_indices(len(compared), 1), strict=True):
        levels = zip(draws[compared[i]].T[1:], draws[compared[j]].T[1:], strict=True)
        agreement[[i, j]] += sum(_adjusted_rand(a, b) for a, b in levels)
    return int(compared[agreement.argmax()])


def in_reading_order(paths: Paths) -> NDArray[np.int64]:
    """Number the nodes depth first, larger siblings before smaller."""
    sizes = np.bincount(paths.ravel())
    keys = [key for nodes in paths.T[::-1] for key in (nodes, -sizes[nodes])]
    nodes, first_seen = np.unique(paths[np.lexsort(keys)], return_index=True)
    numbers = np.zeros(len(sizes), dtype=np.int64)
    numbers[nodes[first_seen.argsort()]] = np.arange(len(nodes))
    return numbers[paths]


def recurs(paths: Paths, other: Paths) -> NDArray[np.bool_]:
    """For each node: has `other` one at its level with at least half of their joint documents?"""
    mine, theirs = np.bincount(paths.ravel()), np.bincount(other.ravel())
    a, b, together = _shared(paths.ravel(), other.ravel())
    found = np.zeros(len(mine), dtype=bool)
    found[a[together >= MIN_OVERLAP * (mine[a] + theirs[b] - together)]] = True
    return found


def mean_counts(
    rng: Generator, tree: TreeState, paths: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Tokens by (node, word) and by (document, level), averaged over levels given the paths.

    `paths` are the tree's own, with the nodes numbered as they are to be in the result.
    """
    by_word, by_level = np.zeros(tree.counts.shape), np.zeros(tree.usage.shape)
    for i in range(SETTLING_SWEEPS + AVERAGED_SWEEPS):
        draw_all_levels(rng, tree)
        if i >= SETTLING_SWEEPS:
            by_word += tree.counts
            by_level += tree.usage
    slots = np.zeros(paths.max() + 1, dtype=np.int64)
    slots[paths] = tree.paths
    return by_word.T[slots] / AVERAGED_SWEEPS, by_level / AVERAGED_SWEEPS


def typical_documents(
    counts: sparse.csr_array, paths: NDArray[np.int64], topics: NDArray[np.float64]
) -> list[list[int]]:
    """Each node's documents that lie nearest its topic, by the cosine of square roots."""
    owner = np.repeat(np.arange(len(paths)), np.diff(counts.indptr))
    norms = np.sqrt(np.maximum(counts.sum(axis=1), 1))
    typical: list[list[int]] = [[] for _ in topics]
    for nodes in paths.T:
        products = np.sqrt(counts.data * topics[nodes[owner], counts.indices])
        cosines = np.bincount(owner, products, minlength=len(paths)) / norms
        for d in np.argsort(-cosines, kind="stable").tolist():
            if len(found := typical[nodes[d]]) < N_TYPICAL:
                found.append(d)
    return typical
