"""A chain's topics, averaged over a few sweeps, and what they say of unseen documents."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma, expit, logsumexp, roots_sh_legendre

from latentia.inference.halting import out_of_time
from latentia.inference.sampler import State
from latentia.models.topics.flat.model import Options, SourceWeights, Tallies
from latentia.models.topics.heldout import TopicSet, level_counts

NODES = 5


class SettledTopics(NamedTuple):
    """Seeded topics come first, and then the largest."""

    counts: sparse.csr_array  # (topics, words): mean n_wk
    alpha: NDArray[np.float64]
    eta: float
    unseen: float  # the prior weight of all other topics together
    concentration: float = math.inf
    background: NDArray[np.float64] | None = None  # as in a TopicSet

    def probabilities(self) -> NDArray[np.float64]:
        smoothed = self.counts.toarray().astype(np.float64) + self.eta
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    def with_unseen(self) -> TopicSet:
        """Any unseen topics act as one more, in which all words are alike."""
        topics, alpha = self.probabilities(), self.alpha
        if self.unseen:
            topics = np.vstack([topics, np.full(topics.shape[1], 1 / topics.shape[1])])
            alpha = np.append(alpha, self.unseen)
        return TopicSet.flat(topics, alpha)._replace(
            concentration=self.concentration, background=self.background
        )


class TalliedChain(Protocol):
    options: Options
    n_seeded: int

    def redraw_tokens(self) -> None: ...
    def tallies(self) -> Tallies: ...
    def state(self) -> State: ...


def settle(chain: TalliedChain, sweeps: int) -> tuple[SettledTopics, sparse.csr_array]:
    """A newly opened chain's topics, and mean n_dk, over its position and the next sweeps.

    Only tokens move, so that each topic keeps its label.
    """
    state, (words, documents, general), done = chain.state(), chain.tallies(), 1
    alpha, eta, unseen = state["alpha"], state["eta"], state["unseen"]
    # New topics may take more slots, and are left out.
    words, documents, general = words[:, : len(alpha)], documents[:, : len(alpha)], general.copy()
    documents.sum_duplicates()
    while done <= sweeps and not out_of_time():
        chain.redraw_tokens()
        later, done = chain.tallies(), done + 1
        words += later.words[:, : len(alpha)]
        documents += later.documents[:, : len(alpha)]
        general += later.background
    order = seeded_then_largest(words.sum(axis=0), chain.n_seeded)
    counts = (words.T.tocsr()[order] / done).astype(np.float32)
    topics, documents = SettledTopics(counts, alpha[order], eta, unseen), documents[:, order]
    documents.data /= done
    if not chain.options.classic:
        c, share, background_eta = SourceWeights.of(state)
        mean = general / done + background_eta
        if chain.options.n_topics is None:  # one draw of the unseen weight can be 1e-20
            weight, gamma = topics.alpha[documents.indices], state["gamma"]
            n_tables = weight @ (digamma(weight + documents.data) - digamma(weight))
            topics = topics._replace(unseen=(alpha.sum() + unseen) * gamma / (gamma + n_tables))
        topics = topics._replace(concentration=c, background=share * mean / mean.sum())
    return topics, documents


def seeded_then_largest(sizes: NDArray[np.floating], n_seeded: int) -> NDArray[np.int64]:
    return np.append(np.arange(n_seeded), n_seeded + np.argsort(-sizes[n_seeded:], kind="stable"))


def novelty(counts: sparse.csr_array, chain: SettledTopics) -> NDArray[np.float64]:
    """The probability that a document has a token from a topic not seen so far.

    Further columns of `counts` hold words that are not in the vocabulary. The unseen topics'
    weight u is too small for any estimator to stumble on them, so it is raised to u + 1. That
    multiplies the probability of n such tokens by (u + n) / u, which is then undone:

        odds = integral from 0 to 1 of u s^(u - 1) (Z(s) - 1) ds,    d log Z / ds = E_s[n] / s.

    Here s scales the unseen topics' word probabilities, Z(0) = 1, and E_s[n] is the mean field's.
    """
    if not chain.unseen:
        return np.zeros(counts.shape[0])
    sizes = np.append(chain.counts.sum(axis=1), 0.0)
    unused_word = chain.eta / (sizes + chain.counts.shape[1] * chain.eta)
    n_unknown = counts.shape[1] - chain.counts.shape[1]
    topics = np.column_stack([chain.with_unseen().topics, *[unused_word] * n_unknown])
    raised = TopicSet.flat(topics, np.append(chain.alpha, chain.unseen + 1))
    if chain.background is not None:
        background = np.append(chain.background, np.full(n_unknown, chain.background.min()))
        background *= chain.background.sum() / background.sum()
        raised = raised._replace(concentration=chain.concentration, background=background)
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
