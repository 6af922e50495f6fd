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


def cut_linkage(merges: Floats, n_groups: int, sizes: Floats | None = None) -> NDArray[np.int64]:
    """Each part's group among `n_groups`, or among all if the parts are fewer.

    Groups are numbered from the largest if the parts have `sizes`, and else by their first parts.
    """
    k = len(merges) + 1
    top = np.arange(2 * k - 1)
    for step in reversed(range(k - min(k, n_groups))):
        top[merges[step, :2].astype(np.int64)] = top[k + step]
    _, first, group = np.unique(top[:k], return_index=True, return_inverse=True)
    keys = [first] if sizes is None else [first, -np.bincount(group, sizes)]
    return np.argsort(np.lexsort(keys))[group]
