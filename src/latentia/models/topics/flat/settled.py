"""A chain's topics, averaged over a few sweeps, and whether other chains found them too."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from latentia.models.topics.flat.chain import FlatChain
from latentia.models.topics.flat.tables import ETA, UNSEEN, word_counts
from latentia.models.topics.heldout import TopicSet

SAME_TOPIC = 0.7  # the cosine between two topics' counts of words


class SettledTopics(NamedTuple):
    """The largest topic comes first."""

    counts: sparse.csr_array  # (topics, words): mean n_wk
    alpha: NDArray[np.float64]
    eta: float
    unseen: float  # the prior weight of all other topics together

    def probabilities(self) -> NDArray[np.float64]:
        smoothed = self.counts.toarray().astype(np.float64) + self.eta
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    def with_unseen(self) -> TopicSet:
        """Any unseen topics act as one more, in which all words are alike."""
        topics = self.probabilities()
        if not self.unseen:
            return TopicSet.flat(topics, self.alpha)
        uniform = np.full(topics.shape[1], 1 / topics.shape[1])
        return TopicSet.flat(np.vstack([topics, uniform]), np.append(self.alpha, self.unseen))


def settle(chain: FlatChain, n_topics: int, sweeps: int) -> tuple[SettledTopics, sparse.csr_array]:
    """The chain's first `n_topics` topics, and mean n_dk, over its position and the next sweeps.

    Only tokens move, so that each topic keeps its label.
    """
    starts = chain.tokens.starts
    document = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    s, ones = chain.tables, np.ones(len(document), np.int32)
    alpha, eta, unseen = s.alpha[:n_topics].copy(), float(s.priors[ETA]), float(s.priors[UNSEEN])
    words = sparse.csr_array((n_topics, len(s.row_length)))
    documents = sparse.csr_array((n_topics, len(starts) - 1))
    for sweep in range(sweeps + 1):
        if sweep:
            chain.redraw_tokens()
        s = chain.tables
        words += word_counts(s)[:n_topics]
        shape = (len(s.sizes), documents.shape[1])
        documents += sparse.csr_array((ones, (s.z.view(np.int32), document)), shape)[:n_topics]
    order = np.argsort(-words.sum(axis=1), kind="stable")
    counts = (words[order] / (sweeps + 1)).astype(np.float32)
    return SettledTopics(counts, alpha[order], eta, unseen), (documents[order] / (sweeps + 1)).T


def support(chains: list[SettledTopics]) -> NDArray[np.float64]:
    """For each topic of the first chain, the share of all chains that have one like it."""
    first, *others = (chain.counts for chain in chains)
    found = [cosine_similarity(first, other).max(axis=1) >= SAME_TOPIC for other in others]
    return np.mean([np.ones(first.shape[0]), *found], axis=0)
