"""The probability that a document has a token from a topic not seen so far.

The unseen topics' weight u is too small for any estimator to stumble on them, so it is raised to
u + 1. That multiplies the probability of n such tokens by (u + n) / u, which is then undone:

    odds = integral from 0 to 1 of u s^(u - 1) (Z(s) - 1) ds,    d log Z / ds = E_s[n] / s.

Here s scales the unseen topics' word probabilities, Z(0) = 1, and E_s[n] comes from the mean field.
"""

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logsumexp, roots_sh_legendre

from latentia.models.topics.flat.settled import SettledTopics
from latentia.models.topics.heldout import TopicSet, level_counts

NODES = 5


def novelty(counts: sparse.csr_array, chain: SettledTopics) -> NDArray[np.float64]:
    """The last column of `counts` holds the words that are not in the vocabulary."""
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
