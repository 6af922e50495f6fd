"""One tree from many draws: its nodes' words and documents, and how often the nodes recur."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.preprocessing import normalize

from latentia.compute.compiled import kernel
from latentia.compute.integers import uint64
from latentia.inference.halting import out_of_time
from latentia.inference.hierarchy import ward_linkage
from latentia.inference.summaries import spaced_indices
from latentia.models.topics.tree.start import WORDS_BESIDE_EMBEDDINGS
from latentia.models.topics.tree.state import TreeState
from latentia.models.topics.tree.sweep import draw_all_levels

MAX_COMPARED = 48  # draws
MIN_OVERLAP = 0.5
MAX_POOLED, POOLED_A_CHAIN = 160, 10  # draws
MAX_LINKED = 2000  # documents
TOGETHER = 0.35  # groups are joined if their documents share a node in this share of the draws
FRAGMENT = 0.2  # a group this much smaller than the nodes that its documents sit in is no node
REASSIGNMENTS, RESTLESS_SHARE = 20, 0.002  # all move at once, so a few may trade places for ever

Paths = NDArray[np.integer]
Indices = NDArray[np.int64]
SETTLING_SWEEPS, AVERAGED_SWEEPS = 30, 20
AVERAGED_TOKENS, LEAST_EFFORT = 300_000, 0.2  # more tokens take fewer, down to this share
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


@kernel
def _closest_groups(nodes: Indices, groups: Indices, by_group: Indices) -> Indices:
    """For each document, the group whose other documents most often share its node.

    `nodes` is (documents, draws), with no number in two draws. `by_group` lists the documents that
    have a group, group after group.
    """
    n_documents, n_draws = nodes.shape
    n_groups, starts = groups[by_group[-1]] + 1, np.zeros(nodes.max() + 2, np.int64)
    for d in by_group:
        for node in nodes[d]:
            starts[node + 1] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    # Each node lists the groups of its documents, and how many it has of each.
    ends, listed = starts.copy(), np.zeros((starts[-1], 2), np.int64)
    sizes, fullness, shared = np.zeros(n_groups), np.zeros(n_groups), np.zeros(n_groups)
    for d in by_group:
        g = groups[d]
        sizes[g] += 1
        for node in nodes[d]:
            ends[node] += ends[node] == starts[node] or listed[ends[node] - 1, 0] != g
            listed[ends[node] - 1, 0] = g
            listed[ends[node] - 1, 1] += 1
            fullness[g] += (starts[node + 1] - starts[node]) / n_draws
    for g in range(n_groups):  # its size, over the mean size of its documents' nodes
        fullness[g] = sizes[g] ** 2 / fullness[g]
    least, closest = min(FRAGMENT, fullness.max()), np.zeros(n_documents, np.int64)
    for d in range(n_documents):
        for node in nodes[d]:
            for entry in range(uint64(starts[node]), uint64(ends[node])):
                shared[uint64(listed[entry, 0])] += listed[entry, 1]
        best = 0.0
        for g in range(n_groups):
            if shared[g] == 0:
                continue
            is_home, is_node = groups[d] == g, fullness[g] >= least
            closeness = is_node * (shared[g] / n_draws - is_home) / max(sizes[g] - is_home, 1.0)
            if is_home:  # a lone document stays so, unless it has company in enough of the draws
                closeness += TOGETHER * (is_node and sizes[g] == 1) + 1e-9
            if closeness > 0 and closeness >= best:
                closest[d], best = g, closeness
            shared[g] = 0.0
    return closest


def _reassigned(labels: Paths, groups: Indices) -> Indices:
    """From (draws, documents) labels, move all documents to their closest groups until few move.

    A document that has no group yet has -1.
    """
    keys = labels.T.astype(np.int64) * len(labels) + np.arange(len(labels))
    nodes = np.unique(keys.ravel(), return_inverse=True)[1].reshape(keys.shape)
    for _ in range(REASSIGNMENTS):
        placed = np.flatnonzero(groups >= 0)
        before = np.where(groups >= 0, np.searchsorted(np.unique(groups[placed]), groups), -1)
        groups = _closest_groups(nodes, before, placed[np.argsort(before[placed], kind="stable")])
        if np.mean(before != groups) <= RESTLESS_SHARE or out_of_time():
            break
    return groups


def _consensus_groups(labels: Paths) -> Paths:
    """One partition from (draws, documents) labels: by average linkage, then `_reassigned`."""
    if (labels == labels[:, :1]).all():
        return np.zeros(labels.shape[1], np.int64)
    linked, groups = spaced_indices(labels.shape[1], MAX_LINKED), np.full(labels.shape[1], -1)
    merges = linkage(pdist(labels[:, linked].T, "hamming"), "average")
    groups[linked] = fcluster(merges, 1 - TOGETHER, "distance")
    return groups - 1 if out_of_time() and groups.min() > 0 else _reassigned(labels, groups)


def consensus_paths(draws: list[Paths]) -> Paths:
    """A tree in which documents share a node if they often do in the draws, level by level."""
    pooled = np.array([draws[i] for i in spaced_indices(len(draws), MAX_POOLED)])
    paths = np.zeros(draws[0].shape, np.int64)
    for level in range(1, pooled.shape[-1]):
        for parent in np.unique(paths[:, level - 1]):
            below = np.flatnonzero(paths[:, level - 1] == parent)
            paths[below, level] = paths.max() + 1 + _consensus_groups(pooled[:, below, level])
    return paths


def stability(paths: Paths, chains: list[list[Paths]], n_teams: int) -> NDArray[np.float64]:
    """Each node's best Jaccard overlap with one in the consensus of a team of chains, on average.

    A mean over a third of the chains differs from the mean over all of them by as much as another
    run's would. So three teams tell how well a consensus of all the chains would recur.
    """
    sizes, overlaps = np.bincount(paths.ravel()), []
    for team in filter(None, (chains[first::n_teams] for first in range(n_teams))):
        own = consensus_paths([c[i] for c in team for i in spaced_indices(len(c), POOLED_A_CHAIN)])
        a, b, together = _shared(paths.ravel(), own.ravel())
        overlaps.append(best := np.zeros(len(sizes)))
        np.maximum.at(best, a, together / (sizes[a] + np.bincount(own.ravel())[b] - together))
    return np.mean(overlaps, axis=0)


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
    effort = np.clip(AVERAGED_TOKENS / max(1, len(tree.words)), LEAST_EFFORT, 1.0)
    settling, averaged = round(effort * SETTLING_SWEEPS), round(effort * AVERAGED_SWEEPS)
    if out_of_time():
        settling, averaged = 2, 1
    for i in range(settling + averaged):
        draw_all_levels(rng, tree)
        if i >= settling:
            by_word += tree.counts
            by_level += tree.usage
    slots = np.zeros(paths.max() + 1, dtype=np.int64)
    slots[paths] = tree.paths
    return by_word.T[slots] / averaged, by_level / averaged


def typicality(
    counts: sparse.csr_array,
    nodes: NDArray[np.int64],
    topics: NDArray[np.float64],
    points: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]:
    """How near each document lies to its node's topic, by the cosine of square roots.

    The cosine of a document's embedding with the mean of the node's is added, if it has one.
    """
    owner = np.repeat(np.arange(len(nodes)), np.diff(counts.indptr))
    norms = np.sqrt(np.maximum(counts.sum(axis=1), 1))
    products = np.sqrt(counts.data * topics[nodes[owner], counts.indices])
    cosines = np.bincount(owner, products, minlength=len(nodes)) / norms
    if points is not None:
        known, sums = np.nan_to_num(points), np.zeros((len(topics), points.shape[1]))
        np.add.at(sums, nodes, known)
        cosines += (normalize(known) * normalize(sums)[nodes]).sum(axis=1)
    return cosines


def typical_documents(
    counts: sparse.csr_array,
    paths: NDArray[np.int64],
    topics: NDArray[np.float64],
    points: NDArray[np.float64] | None = None,
) -> list[list[int]]:
    """Each node's documents of the highest `typicality`."""
    typical: list[list[int]] = [[] for _ in topics]
    for nodes in paths.T:
        cosines = typicality(counts, nodes, topics, points)
        for d in np.argsort(-cosines, kind="stable").tolist():
            if len(found := typical[nodes[d]]) < N_TYPICAL:
                found.append(d)
    return typical


def branch_linkage(
    words: NDArray[np.float64],
    rarity: NDArray[np.float64],
    means: NDArray[np.float64] | None,
    sizes: NDArray[np.int64],
) -> NDArray[np.float64]:
    """Ward's tree over branches, from their (branches, words) shares and any mean embeddings."""
    centres = normalize(np.sqrt(words) * rarity)
    if means is not None:
        centres = np.hstack([WORDS_BESIDE_EMBEDDINGS * centres, normalize(means)])
    return ward_linkage(centres, sizes.astype(np.float64))
