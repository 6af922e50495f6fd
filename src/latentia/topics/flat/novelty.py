"""The probability that a document has a token from a topic not seen so far.

The unseen topics' weight u is too small for any estimator to stumble on them. So it is raised to
u + 1, which multiplies the probability of n >= 1 such tokens by (u + n) / u. In that model

    -log P(n = 0) = integral over s from 0 to 1 of E_s[n] / s,

where s scales the unseen topics' word probabilities. E_s[n] comes from the mean field.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, roots_sh_legendre

from latentia.topics.flat.settled import SettledTopics
from latentia.topics.heldout import TopicSet, level_counts

NODES = 4


def novelty(counts: sparse.csr_array, chain: SettledTopics) -> NDArray[np.float64]:
    """The last column of `counts` holds the words that are not in the vocabulary."""
    if not chain.unseen:
        return np.zeros(counts.shape[0])
    sizes = np.append(chain.counts.sum(axis=1), 0.0)
    unused_word = chain.eta / (sizes + chain.counts.shape[1] * chain.eta)
    topics = np.column_stack([chain.with_unseen().topics, unused_word])
    raised = TopicSet.flat(topics, np.append(chain.alpha, chain.unseen + 1))
    surprise = np.zeros(counts.shape[0])
    for scale, weight in zip(*roots_sh_legendre(NODES), strict=True):
        raised.topics[-1] = scale * unused_word[-1]
        expected = level_counts(counts, raised)[:, -1]
        surprise += weight * expected / scale
    some = np.maximum(-np.expm1(-surprise), np.finfo(float).tiny)
    given_some = np.maximum(1.0, expected / scale / some)
    log_odds = np.log(some) + surprise + np.log(chain.unseen) - np.log(chain.unseen + given_some)
    return np.where(surprise > 0, expit(log_odds), 0.0)
