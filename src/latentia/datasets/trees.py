"""Documents drawn from a known tree of topics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.options import as_generator, check_positive, check_whole


def make_topic_tree(
    n_documents: int = 300,
    *,
    branches: Sequence[int] = (3, 3),
    n_words: int = 500,
    length: int = 100,
    eta: float = 0.05,
    alpha: float = 10.0,
    random_state: Any = None,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Make documents from a planted tree of topics.

    Each document follows one path, and every path is equally likely. The tree's depth is
    `len(branches) + 1`.

    Parameters
    ----------
    n_documents : int, default=300
        The number of documents.
    branches : sequence of int, default=(3, 3)
        The number of children of every node at each level, beginning with the root.
    n_words : int, default=500
        The size of the vocabulary.
    length : int, default=100
        The number of words in each document.
    eta : float, default=0.05
        Each topic's word probabilities are Dirichlet(eta).
    alpha : float, default=10.0
        Each document's weights over its levels are Dirichlet(alpha).
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    counts : ndarray of int of shape (n_documents, n_words)
        How often each document has each word.
    paths : ndarray of int of shape (n_documents, depth)
        Each document's node at each level. Nodes are numbered level by level.
    topics : ndarray of shape (n_nodes, n_words)
        Each node's word probabilities.
    """
    for name, value in {"n_documents": n_documents, "n_words": n_words, "length": length}.items():
        check_whole(name, value)
    for width in branches:
        check_whole("Each entry of branches", width)
    check_positive("eta", eta)
    check_positive("alpha", alpha)
    widths = np.cumprod([1.0, *branches])
    require_memory(24.0 * (n_documents + widths.sum()) * n_words, "this corpus")
    widths = widths.astype(np.int64)

    rng = as_generator(random_state)
    leaves = rng.integers(widths[-1], size=(n_documents, 1))
    paths = leaves // (widths[-1] // widths) + np.cumsum(widths) - widths
    topics = rng.dirichlet(np.full(n_words, eta), widths.sum())
    weights = rng.dirichlet(np.full(len(widths), alpha), n_documents)
    by_level = rng.multinomial(length, weights)
    counts = sum(rng.multinomial(n, topics[at]) for n, at in zip(by_level.T, paths.T, strict=True))
    return np.asarray(counts), paths, topics
