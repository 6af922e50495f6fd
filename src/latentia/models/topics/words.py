"""A topic's top words, and how well they go together."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def top_word_ids(topics: NDArray[np.floating], n: int) -> NDArray[np.int64]:
    """(topics, n): the likeliest words first."""
    return np.argsort(-topics, axis=1, kind="stable")[:, :n]


def npmi(counts: sparse.csr_array, top: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each topic's mean, over pairs of its `top` words, of log(p_ij / p_i p_j) / -log p_ij.

    Probabilities are shares of documents. Words that never meet score -1, and independent words 0.
    """
    present = sparse.csc_array(counts > 0, dtype=np.float64)
    i, j = np.triu_indices(top.shape[1], 1)
    scores = np.zeros(len(top))
    for k, words in enumerate(top if len(i) else ()):
        p = (present[:, words].T @ present[:, words]).toarray() / counts.shape[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(p[i, j] / (p[i, i] * p[j, j])) / -np.log(p[i, j])
        scores[k] = np.select([p[i, j] == 0, p[i, j] == 1], [-1.0, 1.0], pairs).mean()
    return scores
