"""A chain's topics, averaged over a few sweeps, and what they say of unseen documents."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logsumexp, roots_sh_legendre
from sklearn.metrics.pairwise import cosine_similarity

from latentia.models.topics.flat.sampler import FlatChain
from latentia.models.topics.flat.state import ETA, UNSEEN, word_counts
from latentia.models.topics.heldout import TopicSet, level_counts

SAME_TOPIC = 0.7  # the cosine between two topics' counts of words
NODES = 5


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


def novelty(counts: sparse.csr_array, chain: SettledTopics) -> NDArray[np.float64]:
    """The probability that a document has a token from a topic not seen so far.

    The last column of `counts` holds the words that are not in the vocabulary. The unseen topics'
    weight u is too small for any estimator to stumble on them, so it is raised to u + 1. That
    multiplies the probability of n such tokens by (u + n) / u, which is then undone:

        odds = integral from 0 to 1 of u s^(u - 1) (Z(s) - 1) ds,    d log Z / ds = E_s[n] / s.

    Here s scales the unseen topics' word probabilities, Z(0) = 1, and E_s[n] is the mean field's.
    """
    if not chain.unseen:
        return np.zeros(counts.shape[0])
    sizes = np.append(chain.counts.sum(axis=1), 0.0)
    unused_word = chain.eta / (sizes + chain.counts.shape[1] * chain.eta)
    topics = np.column_stack([chain.with_unseen().topics, unused_word])
    raised = TopicSet.flat(topics, np.append(chain.alpha, chain.unseen + 1))
    roots, weights = roots_sh_legendre(NODES)  # of t, where s = t^2: most happens at small s
    slopes = []
    for t in roots:
        raised.topics[-1] = t**2 * unused_word[-1]
        slopes.append(2 * level_counts(counts, raised)[:, -1] / t)
    integral = polynomial.polyint(polynomial.polyfit(roots, slopes, NODES - 1))
    log_z = np.maximum(0.0, polynomial.polyval(roots, integral))
    with np.errstate(divide="ignore"):
        terms = log_z + np.log(-np.expm1(-log_z)) + (2 * chain.unseen - 1) * np.log(roots)
        return expit(logsumexp(terms + np.log(2 * chain.unseen * weights), axis=1))
