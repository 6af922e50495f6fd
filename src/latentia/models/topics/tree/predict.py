"""A sampled tree as the distribution of the next document."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from latentia.data.corpus import token_arrays
from latentia.data.passages import Passages
from latentia.inference.sampler import State
from latentia.models.topics.heldout import TopicSet
from latentia.models.topics.tree.diffusion import infer_means
from latentia.models.topics.tree.state import TreeState


class CountedTree(NamedTuple):
    """A chain's tree, without its documents' words."""

    counts: sparse.csr_array  # (nodes, words)
    paths: NDArray[np.integer]
    alpha: NDArray[np.float64]
    eta: NDArray[np.float64]
    gamma: float
    concentration: float = math.inf

    @classmethod
    def of(cls, counts: sparse.csr_array, state: State) -> Self:
        (words, starts), paths = token_arrays(counts), state["paths"]
        nodes = paths[np.repeat(np.arange(len(paths)), np.diff(starts)), state["levels"]]
        shape = (paths.max() + 1, counts.shape[1])
        by_node = sparse.csr_array((np.ones_like(words), (nodes, words)), shape)
        c = state.get("repeat_concentration", math.inf)
        return cls(by_node, paths, state["alpha"], state["eta"], state["gamma"], c)

    def next_document(self) -> TopicSet:
        topics = mean_topics(self.counts.toarray(), self.paths, self.eta)
        sizes = np.bincount(self.paths.ravel())
        found = topic_set(topics, parents_of(self.paths), sizes, self.alpha, self.gamma)
        return found._replace(concentration=self.concentration)


class NodeMeans(NamedTuple):
    """Where a tree expects the next document's embedding, for each path of its `topic_set`."""

    means: NDArray[np.float64]  # (nodes, dimensions)
    variances: NDArray[np.float64]  # (nodes,): about a leaf, or in a new branch below an inner node

    @classmethod
    def of(cls, tree: TreeState, paths: NDArray[np.int64]) -> Self:
        """`paths` are the tree's own, with the nodes numbered as they are to be in the result."""
        infer_means(tree)
        e, slots = tree.diffusion, np.zeros(paths.max() + 1, dtype=np.int64)
        slots[paths] = tree.paths
        further = e.spreads.sum() - e.spreads.cumsum()[levels_of(paths)]
        return cls(e.means[slots], e.noise[0] * (1 + e.variances[slots] + further))

    def log_densities(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(documents, nodes). A missing embedding has 0."""
        distances = cdist(points, self.means, "sqeuclidean") / self.variances
        return np.nan_to_num(
            -(distances + points.shape[1] * np.log(2 * np.pi * self.variances)) / 2
        )


class Placement(NamedTuple):
    """Where the best tree puts each passage of some new documents."""

    counts: sparse.csr_array  # (rows, words)
    passages: Passages
    chances: NDArray[np.float64]  # (rows, nodes): of ending at a leaf, or leaving at an inner node
    paths: NDArray[np.int64]  # (rows, depth): the likeliest of those that exist
    novelty: NDArray[np.float64]  # (rows,): the probability of any other


def parents_of(paths: NDArray[np.integer]) -> NDArray[np.int64]:
    """For nodes numbered from 0 without gaps. The root's parent is -1."""
    parents = np.full(paths.max() + 1, -1, dtype=np.int64)
    parents[paths[:, 1:]] = paths[:, :-1]
    return parents


def levels_of(paths: NDArray[np.integer]) -> NDArray[np.int64]:
    levels = np.zeros(paths.max() + 1, dtype=np.int64)
    levels[paths] = np.arange(paths.shape[1])
    return levels


def mean_topics(
    counts: NDArray[np.number], paths: NDArray[np.integer], eta: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(n_kw + eta_l) / (n_k + V eta_l), from (nodes, words) counts."""
    topics = counts + eta[levels_of(paths), None]
    return topics / topics.sum(axis=1, keepdims=True)


def topic_set(
    topics: NDArray[np.float64],
    parents: NDArray[np.int64],
    sizes: NDArray[np.integer],
    alpha: NDArray[np.float64],
    gamma: float,
) -> TopicSet:
    """Path k ends at leaf k, or leaves the tree at inner node k. Parents precede their children.

    Nodes that do not exist yet share one more topic, the prior's mean, which is uniform.
    """
    n_nodes, n_words = topics.shape
    paths = np.full((n_nodes, len(alpha)), n_nodes)
    levels, log_prior = np.zeros(n_nodes, dtype=np.int64), np.zeros(n_nodes)
    paths[0, 0] = 0
    for node, parent in enumerate(parents[1:], start=1):
        levels[node], paths[node] = levels[parent] + 1, paths[parent]
        paths[node, levels[node]] = node
        log_prior[node] = log_prior[parent] + np.log(sizes[node] / (sizes[parent] + gamma))
    log_prior += np.where(levels < len(alpha) - 1, np.log(gamma / (sizes + gamma)), 0.0)
    return TopicSet(np.vstack([topics, np.full(n_words, 1 / n_words)]), paths, log_prior, alpha)
