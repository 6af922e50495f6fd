"""A tree over the parts of an answer, as a SciPy linkage matrix, and the groups cut from it."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

Floats = NDArray[np.float64]


def ward_linkage(centres: Floats, sizes: Floats) -> Floats:
    """(parts - 1, 4): Ward's (1963) tree of parts that hold `sizes` rows each.

    Each merge adds least to the rows' squared distances from their group's centre. So small parts
    join early, and do not take up the groups of a cut.
    """
    k, n = len(centres), np.array(sizes, dtype=np.float64)
    cost = squareform(pdist(centres, "sqeuclidean")) * np.outer(n, n) / np.add.outer(n, n)
    np.fill_diagonal(cost, np.inf)
    node, leaves, merges = np.arange(k), np.ones(k), np.zeros((k - 1, 4))
    for step in range(k - 1):
        a, b = divmod(int(cost.argmin()), k)
        least, leaves[a] = cost[a, b], leaves[a] + leaves[b]
        merges[step] = *sorted((node[a], node[b])), np.sqrt(2 * max(least, 0)), leaves[a]
        joined = ((n + n[a]) * cost[a] + (n + n[b]) * cost[b] - n * least) / (n + n[a] + n[b])
        cost[a], cost[:, a], cost[b], cost[:, b] = joined, joined, np.inf, np.inf
        node[a], n[a] = k + step, n[a] + n[b]
    return merges


def cut_linkage(merges: Floats, sizes: Floats, n_groups: int) -> NDArray[np.int64]:
    """Each part's group among `n_groups`, or among all if the parts are fewer. 0 is the largest."""
    k = len(sizes)
    group = np.arange(k)
    for step, pair in enumerate(merges[: max(0, k - n_groups), :2]):
        group[np.isin(group, pair)] = k + step
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    return np.argsort(np.lexsort((first, -np.bincount(group, sizes))))[group]
