"""One tree from many draws, and how often each of its nodes recurs in them."""

import numpy as np
from numpy.typing import NDArray

MAX_COMPARED = 48  # draws
MIN_OVERLAP = 0.5

Paths = NDArray[np.integer]


def evenly_spaced(n: int, most: int) -> NDArray[np.int64]:
    """Indices below n, the last included."""
    return np.unique(np.linspace(n - 1, 0, min(n, most)).round().astype(np.int64))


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
    compared = evenly_spaced(len(draws), MAX_COMPARED)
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
