"""log p(words | z, eta) and log p(z | alpha), and the slice step for eta."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import implements, kernel
from latentia.inference.slice import log_density, slice_step
from latentia.models.topics.flat.tables import COUNT, UNSEEN, TopicTables

USUAL_ETA, ETA_SPREAD = 0.05, 1.5  # log eta ~ N(log 0.05, 1.5^2)


class TopicWordCounts(NamedTuple):
    """All that the words say about eta."""

    values: NDArray[np.int64]  # the distinct n_wk above zero
    repeats: NDArray[np.int64]  # how often each occurs
    sizes: NDArray[np.float64]
    n_words: int
    least_eta: float


@kernel(allocates=False)
def _tally(s: TopicTables, histogram: NDArray[np.int64]) -> None:
    for w in range(len(s.row_length)):
        for j in range(s.row_start[w], s.row_start[w] + s.row_length[w]):
            histogram[s.entries[j, COUNT]] += 1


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
    width = 5 / math.sqrt(cells)  # a few posterior deviations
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
