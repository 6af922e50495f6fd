"""What the nodes of one tree are about: their words, and their most typical documents."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from latentia.models.topics.tree.state import TreeState
from latentia.models.topics.tree.sweep import draw_all_levels

SETTLING_SWEEPS, AVERAGED_SWEEPS = 30, 20
N_TYPICAL = 3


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
