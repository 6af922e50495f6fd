"""The steps for alpha, gamma and eta, and the likelihoods that they target.

The weights go by the table counts of Teh et al. (2006). Given the number m_k of tables that serve
topic k, and q_d ~ Beta(sum of alpha, n_d), the tokens' topics have the likelihood
prod_k alpha_k^m_k prod_d q_d^(sum of alpha).
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.compute.slice import log_density, slice_step
from latentia.compute.variates import draw_log_gamma
from latentia.models.topics.flat.state import GAMMA, UNSEEN, TopicTables

USUAL_TOTAL = 5.0  # the prior mean of the sum of alpha
TINY = 1e-300
POOLED_TOKENS = 64
USUAL_ETA, ETA_SPREAD = 0.05, 1.5  # log eta ~ N(log 0.05, 1.5^2)


@kernel(allocates=False)
def alpha_rate(n_topics: int) -> float:
    """With a fixed number of topics, each alpha_k is exponential with this rate."""
    return max(1.0, n_topics / USUAL_TOTAL)


@kernel(allocates=False)
def _draw_tables(rng: Generator, s: TopicTables, tables: NDArray[np.float64]) -> None:
    """The token that finds n others of its topic in its document opens a table with
    probability alpha_k / (alpha_k + n)."""
    for k in range(len(s.sizes)):
        tables[k] = 0.0
    for d in range(len(s.starts) - 1):
        topics = s.z[s.starts[d] : s.starts[d + 1]]
        for i in range(len(topics)):
            k = topics[i]
            tables[k] += rng.random() * (s.alpha[k] + s.in_document[k]) <= s.alpha[k]
            s.in_document[k] += 1.0
        for i in range(len(topics)):
            s.in_document[topics[i]] = 0.0


@kernel(allocates=False)
def _draw_exposure(rng: Generator, concentration: float, n: float) -> float:
    """-log q, for q ~ Beta(concentration, n)."""
    gap = draw_log_gamma(rng, n) - draw_log_gamma(rng, concentration)
    return max(gap, 0.0) + math.log1p(math.exp(-abs(gap)))


@kernel(allocates=False)
def _draw_exposures(rng: Generator, s: TopicTables) -> float:
    """The sum of -log q_d. One is the sum over i < n_d of Exponential(rate alpha + i).

    So the first tokens of all documents take one Gamma variable, as do the second, and so on.
    """
    total, exposure, reaching = s.priors[UNSEEN], 0.0, s.uniforms[:POOLED_TOKENS]
    for k in range(len(s.alpha)):
        total += s.alpha[k]
    for i in range(len(reaching)):
        reaching[i] = 0.0
    for d in range(len(s.starts) - 1):
        n = s.starts[d + 1] - s.starts[d]
        if n > 0:
            reaching[min(n, POOLED_TOKENS) - 1] += 1.0
        if n > POOLED_TOKENS:
            exposure += _draw_exposure(rng, total + POOLED_TOKENS, float(n - POOLED_TOKENS))
    documents = 0.0
    for i in range(len(reaching) - 1, -1, -1):
        documents += reaching[i]
        if documents > 0:
            exposure += rng.standard_gamma(documents) / (total + i)
    return exposure


@kernel(allocates=False)
def draw_usage(rng: Generator, s: TopicTables, learn_alpha: bool) -> float:
    """Put each topic's m_k in `weights`, and return the sum of -log q_d if alpha needs it."""
    _draw_tables(rng, s, s.weights)
    return _draw_exposures(rng, s) if learn_alpha else 0.0


@kernel(allocates=False)
def finite_weights_given(
    rng: Generator, alpha: NDArray[np.float64], tables: NDArray[np.float64], exposure: float
) -> None:
    rate = alpha_rate(len(alpha)) + exposure
    for k in range(len(alpha)):
        alpha[k] = rng.standard_gamma(1.0 + tables[k]) / rate


@kernel(allocates=False)
def process_weights_given(
    rng: Generator,
    alpha: NDArray[np.float64],
    priors: NDArray[np.float64],
    tables: NDArray[np.float64],
    exposure: float,
    learn_alpha: bool,
    learn_gamma: bool,
) -> None:
    """alpha_k = alpha beta_k, with (beta_1 .. beta_K, unseen) ~ Dirichlet(m_1 .. m_K, gamma).

    alpha and gamma are drawn first, with beta summed out. Empty topics lose their slots.
    """
    whole, n_tables, n_topics = priors[UNSEEN], 0.0, 0.0
    for k in range(len(alpha)):
        whole += alpha[k]
        n_tables += tables[k]
        n_topics += tables[k] > 0
    if learn_alpha:
        whole = rng.standard_gamma(1.0 + n_tables) / (1 / USUAL_TOTAL + exposure)
    if learn_gamma:
        rate = 1.0 + _draw_exposure(rng, priors[GAMMA], n_tables)
        priors[GAMMA] = rng.standard_gamma(1.0 + n_topics) / rate
    unseen = total = max(TINY, rng.standard_gamma(priors[GAMMA]))
    for k in range(len(alpha)):
        alpha[k] = rng.standard_gamma(tables[k]) if tables[k] else 0.0
        total += alpha[k]
    for k in range(len(alpha)):
        alpha[k] *= whole / total
    priors[UNSEEN] = unseen * whole / total


class TopicWordCounts(NamedTuple):
    """All that the words say about eta."""

    values: NDArray[np.int64]  # the distinct n_wk above zero
    repeats: NDArray[np.int64]  # how often each occurs
    sizes: NDArray[np.float64]
    n_words: int
    least_eta: float

    @classmethod
    def of(cls, cells: NDArray[np.integer], sizes: NDArray[np.float64], n_words: int) -> Self:
        histogram = np.bincount(cells)
        values = np.flatnonzero(histogram[1:]) + 1
        return cls(values, histogram[values], sizes, n_words, 0.0)


@kernel(allocates=False)
def _tally(s: TopicTables, histogram: NDArray[np.int64]) -> None:
    for w in range(len(s.row_length)):
        for j in range(s.row_start[w], s.row_start[w] + s.row_length[w]):
            histogram[s.entries[j].count] += 1


def tally(s: TopicTables, highest_frequency: int, least_eta: float = 0.0) -> TopicWordCounts:
    histogram = np.zeros(highest_frequency + 1, np.int64)
    _tally(s, histogram)
    values = np.flatnonzero(histogram)
    return TopicWordCounts(values, histogram[values], s.sizes, len(s.row_length), least_eta)


@kernel(allocates=False)
def log_words(counts: TopicWordCounts, eta: float) -> float:
    total, v_eta = 0.0, counts.n_words * eta
    for i in range(len(counts.values)):
        total += counts.repeats[i] * (math.lgamma(counts.values[i] + eta) - math.lgamma(eta))
    for size in counts.sizes:
        total -= math.lgamma(size + v_eta) - math.lgamma(v_eta)
    return total


@kernel(allocates=False)
def log_eta_prior(log_eta: float) -> float:
    return -0.5 * ((log_eta - math.log(USUAL_ETA)) / ETA_SPREAD) ** 2


@implements(log_density, TopicWordCounts)
@kernel(allocates=False)
def _log_eta_posterior(counts: TopicWordCounts, log_eta: float) -> float:
    if math.exp(log_eta) < counts.least_eta:
        return -math.inf
    return log_words(counts, math.exp(log_eta)) + log_eta_prior(log_eta)


@kernel(allocates=False)
def draw_eta(rng: Generator, counts: TopicWordCounts, eta: float) -> float:
    cells = 0
    for repeats in counts.repeats:
        cells += repeats
    width = 5 / math.sqrt(max(cells, 1))  # a few posterior deviations
    return math.exp(slice_step(rng, counts, math.log(eta), width))


@kernel(allocates=False)
def log_assignments(s: TopicTables) -> float:
    """The product of each token's probability in its document's urn."""
    alpha = s.priors[UNSEEN]
    for k in range(len(s.alpha)):
        alpha += s.alpha[k]
    total, product = 0.0, 1.0
    for d in range(len(s.starts) - 1):
        topics = s.z[s.starts[d] : s.starts[d + 1]]
        for i in range(len(topics)):
            product *= (s.in_document[topics[i]] + s.alpha[topics[i]]) / (alpha + i)
            s.in_document[topics[i]] += 1.0
            if product < 1e-100:  # one logarithm serves many tokens
                total, product = total + math.log(product), 1.0
        for i in range(len(topics)):
            s.in_document[topics[i]] = 0.0
    return total + math.log(product)
