"""Split one topic or merge two, under the hierarchical Dirichlet process.

Two tokens are chosen without looking at z. If they share a topic, its weight is cut at a uniform
point u and its tokens are dealt between the halves in turn, each with its Gibbs probability given
those before it (Dahl's sequential allocation). The split's Metropolis-Hastings ratio is

    gamma / (u (1 - u))  prod_t (p_t(first half) + p_t(second half)) / p_t(whole),

where each of the two chosen tokens counts only its own half. A merge has the inverse ratio.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.core.compiled import kernel
from latentia.core.variates import accept, draw_index, shuffle
from latentia.topics.flat.gibbs import free_slot
from latentia.topics.flat.tables import ETA, GAMMA, Tokens, TopicTables


class TopicHalves(NamedTuple):
    """Scratch space."""

    members: NDArray[np.uint32]  # the tokens of one document that are in play
    second: NDArray[np.uint32]  # the tokens dealt to the second half
    by_word: NDArray[np.float64]  # (words, 2)
    word_start: NDArray[np.int64]  # where each word begins in Tokens.by_word


def halves_for(tokens: Tokens) -> TopicHalves:
    return TopicHalves(
        np.empty(np.diff(tokens.starts).max(), np.uint32),
        np.empty(len(tokens.words), np.uint32),
        np.empty((len(tokens.frequencies), 2)),
        np.cumsum(tokens.frequencies) - tokens.frequencies,
    )


@kernel(allocates=False)
def _document_of(starts: NDArray[np.int64], token: int) -> int:
    d = 0
    while starts[d + 1] <= token:
        d += 1
    return d


@kernel(allocates=False)
def _deal(
    rng: Generator, s: TopicTables, h: TopicHalves, i: int, j: int, first: float, second: float
) -> tuple[float, int]:
    """The log of the product over tokens, and how many are listed in `h.second`.

    `first` and `second` are the halves' weights. Tokens of two topics keep the sides they have.
    """
    a, b, eta, n_documents = s.z[i], s.z[j], s.priors[ETA], len(s.starts) - 1
    v_eta, home_i, home_j = (
        len(h.by_word) * eta,
        _document_of(s.starts, i),
        _document_of(s.starts, j),
    )
    for w in range(len(h.by_word)):
        h.by_word[w, 0], h.by_word[w, 1] = 0.0, 0.0
    h.by_word[s.words[i], 0], h.by_word[s.words[j], 1] = 1.0, 1.0
    whole, size_0, size_1 = first + second, 1.0, 1.0
    log_ratio = math.log(first * second / (whole * (whole + (home_i == home_j))))
    log_ratio += math.log(eta * (1.0 + v_eta) / (v_eta * (eta + (s.words[i] == s.words[j]))))
    h.second[0], n_second, product = j, 1, 1.0
    for turn in range(n_documents):
        d, n = (home_i + turn) % n_documents, np.int64(0)
        for t in range(s.starts[d], s.starts[d + 1]):
            k = s.z[np.uint64(t)]
            if ((k == a) | (k == b)) and t != i and t != j:
                h.members[n] = t
                n += 1
        shuffle(rng, h.members, n)
        urn_0, urn_1 = first + (d == home_i), second + (d == home_j)
        for token in h.members[:n]:
            w = s.words[token]
            word_0, word_1 = h.by_word[w, 0], h.by_word[w, 1]
            p_0 = urn_0 * (word_0 + eta) / (size_0 + v_eta)
            p_1 = urn_1 * (word_1 + eta) / (size_1 + v_eta)
            p_whole = (urn_0 + urn_1) * (word_0 + word_1 + eta) / (size_0 + size_1 + v_eta)
            product *= (p_0 + p_1) / p_whole
            if not 1e-100 < product < 1e100:  # one logarithm serves many tokens
                log_ratio, product = log_ratio + math.log(product), 1.0
            if (rng.random() * (p_0 + p_1) < p_1) if a == b else (s.z[token] == b):
                urn_1, size_1, h.by_word[w, 1] = urn_1 + 1.0, size_1 + 1.0, word_1 + 1.0
                h.second[n_second] = token
                n_second += 1
            else:
                urn_0, size_0, h.by_word[w, 0] = urn_0 + 1.0, size_0 + 1.0, word_0 + 1.0
    return log_ratio + math.log(product), n_second


@kernel(allocates=False)
def split_or_merge(rng: Generator, s: TopicTables, tokens: Tokens, h: TopicHalves) -> bool:
    """Try once, and say whether z changed: then the tables need a recount. Needs a free slot."""
    i = draw_index(rng, len(s.z))
    # Topics that ought to be one share words or documents.
    if rng.random() < 0.5:
        w = s.words[i]
        j = np.int64(tokens.by_word[h.word_start[w] + draw_index(rng, tokens.frequencies[w])])
    else:
        d = _document_of(s.starts, i)
        j = s.starts[d] + draw_index(rng, s.starts[d + 1] - s.starts[d])
    if i == j:
        return False
    a, b = s.z[i], s.z[j]
    first, second = s.alpha[a], s.alpha[b]
    if a == b:
        first *= rng.random()
        second -= first
    log_split, n_second = _deal(rng, s, h, i, j, first, second)
    log_split += math.log(s.priors[GAMMA] * (first + second) ** 2 / (first * second))
    if not accept(rng, log_split if a == b else -log_split):
        return False
    if a == b:
        target = free_slot(s)
        s.alpha[a], s.alpha[target] = first, second
    else:
        target = np.int64(a)
        s.alpha[a], s.alpha[b] = first + second, 0.0
    for token in h.second[:n_second]:
        s.z[token] = target
    return True
