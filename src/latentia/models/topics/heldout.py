"""Unseen documents under known topics, flat or a tree.

`phi[i, k]` is P(word i | topic k), times the share of fresh tokens that topics give rise to.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import logsumexp, softmax

from latentia.compute.compiled import kernel
from latentia.models.topics.repeats import count_earlier

PARTICLES = 100
SCOUTS = 2  # particles that look at every path
WORTH_A_LOOK = 12.0  # paths this many nats below the scouts' best keep the scouts' estimate
FOLD_IN_ROUNDS = 100
FOLD_IN_TOLERANCE = 1e-3  # in tokens


class TopicSet(NamedTuple):
    """A document takes a path, weights over its levels, then each word from a level's topic."""

    topics: NDArray[np.float64]  # (topics, words); rows sum to 1
    paths: NDArray[np.int64]  # (paths, levels): rows of `topics`
    log_prior: NDArray[np.float64]  # (paths,)
    alpha: NDArray[np.float64]  # (levels,): the weights are Dirichlet(alpha)
    concentration: float = math.inf  # of a document's urn; if infinite, no token is a copy
    background: NDArray[np.float64] | None = None  # (words,): sums to the background's share

    @property
    def topical_share(self) -> float:
        return 1.0 if self.background is None else 1.0 - float(self.background.sum())

    def sample(self, rng: Generator, length: int) -> NDArray[np.int64]:
        """The words of a new document."""
        path = rng.choice(self.paths, p=softmax(self.log_prior))
        chances = self.topical_share * rng.dirichlet(self.alpha) @ self.topics[path]
        chances += 0.0 if self.background is None else self.background
        words = rng.choice(len(chances), length, p=chances / chances.sum())
        earlier = rng.random(length) * (np.arange(length) + self.concentration)
        for i in np.flatnonzero(earlier < np.arange(length)):
            words[i] = words[int(earlier[i])]
        return words

    @classmethod
    def flat(cls, topics: ArrayLike, alpha: ArrayLike) -> Self:
        """LDA is one path through all the topics."""
        rows = np.asarray(topics, dtype=np.float64)
        weights = np.full(len(rows), alpha, dtype=np.float64)
        return cls(rows, np.arange(len(rows))[None], np.zeros(1), weights)


def _documents(
    counts: sparse.csr_array, model: TopicSet
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int32]]]:
    """For each document's distinct words: `phi`, the background's part, and their counts."""
    by_word = np.ascontiguousarray(model.topical_share * model.topics.T, dtype=np.float64)
    general = np.zeros(len(by_word)) if model.background is None else model.background
    for start, end in zip(counts.indptr[:-1], counts.indptr[1:], strict=True):
        words = counts.indices[start:end]
        yield by_word[words], general[words], counts.data[start:end]


def path_log_joints(
    counts: sparse.csr_array,
    model: TopicSet,
    particles: int = PARTICLES,
    seed: int = 0,
    log_besides: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]:
    """(documents, paths): log p(path) + log p(the document's words in sequence | path).

    `log_besides`, of the same shape, is added: what else a path explains, such as an embedding.
    Every document starts from the same seed, so its score does not depend on the others.
    """
    alpha = np.array(model.alpha, dtype=np.float64)
    joints = np.zeros((counts.shape[0], len(model.paths)))
    for d, (phi, general, repeats) in enumerate(_documents(counts, model)):
        joint, log_prior = (
            joints[d],
            model.log_prior + (0 if log_besides is None else log_besides[d]),
        )
        rng = np.random.default_rng(seed)
        tokens = rng.permutation(np.repeat(np.arange(len(repeats)), repeats))
        earlier = np.empty(len(tokens))
        earlier[np.argsort(tokens, kind="stable")] = count_earlier(repeats)
        others = general[tokens] + earlier / model.concentration
        log_norm = np.log1p(np.arange(len(tokens)) / model.concentration).sum()
        for n in (SCOUTS, particles) if len(joint) > 1 else (particles,):
            urns, weights = np.empty((2, n, len(alpha) + 1)), np.empty(n)
            for p in np.flatnonzero(joint >= joint.max() - WORTH_A_LOOK):
                on_path = phi.take(model.paths[p], axis=1)
                log_p = filter_tokens(rng, on_path, alpha, tokens, others, urns, weights)
                joint[p] = log_prior[p] + log_p - log_norm
    return joints


def log_likelihoods(
    counts: sparse.csr_array, model: TopicSet, particles: int = PARTICLES, seed: int = 0
) -> NDArray[np.float64]:
    """log p(words) of each document, with its path, weights and assignments summed out."""
    return logsumexp(path_log_joints(counts, model, particles, seed), axis=1)


def perplexity(counts: sparse.csr_array, model: TopicSet) -> float:
    return float(np.exp(-log_likelihoods(counts, model).sum() / counts.sum()))


def level_counts(
    counts: sparse.csr_array, model: TopicSet, taken: NDArray[np.integer] | None = None
) -> NDArray[np.float64]:
    """(documents, levels): the expected number of tokens, given the path that each has `taken`."""
    alpha = np.array(model.alpha, dtype=np.float64)
    urns = np.empty((counts.shape[0], len(alpha)))
    for d, (phi, general, repeats) in enumerate(_documents(counts, model)):
        on_path = phi.take(model.paths[0 if taken is None else taken[d]], axis=1)
        shares, c = np.zeros_like(on_path), model.concentration
        fold_in(on_path, general, alpha, c, repeats.astype(np.float64), shares, urns[d])
    return np.maximum(urns - alpha, 0.0)


def level_weights(
    counts: sparse.csr_array, model: TopicSet, taken: NDArray[np.integer] | None = None
) -> NDArray[np.float64]:
    """(documents, levels): the mean weights of each document, given the path it has `taken`."""
    urns = level_counts(counts, model, taken) + model.alpha
    return urns / urns.sum(axis=1, keepdims=True)


@kernel(allocates=False, vectorise=True)
def filter_tokens(
    rng: Generator,
    phi: NDArray[np.float64],
    alpha: NDArray[np.float64],
    tokens: NDArray[np.int64],
    others: NDArray[np.float64],
    urns: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> float:
    """The log of an unbiased estimate of p(tokens | phi, alpha), by a particle filter.

    A particle is an urn alpha_k + n_k, and gives token t the weight others_t, as a copy or from the
    background, plus sum_k phi_wk (alpha_k + n_k) / sum_k (alpha_k + n_k). Particles are resampled
    systematically, then draw the token's source from the pairwise independent uniforms
    (u + r stride) mod 1. `urns` is scratch space, (2, particles, topics + 1) with the sums.
    """
    n_particles, n_topics = urns.shape[1], len(alpha)
    for r in range(n_particles):
        urns[0, r, n_topics] = 0.0
        for k in range(n_topics):
            urns[0, r, k] = alpha[k]
            urns[0, r, n_topics] += alpha[k]
    log_p = 0.0
    for t in range(len(tokens)):
        w, old, new = tokens[t], t & 1, 1 - (t & 1)
        total = 0.0
        for r in range(n_particles):
            weight = 0.0
            for k in range(n_topics):
                weight += phi[w, k] * urns[old, r, k]
            weights[r] = weight / urns[old, r, n_topics] + others[t]
            total += weights[r]
        if not total > 0:
            return -math.inf
        log_p += math.log(total / n_particles)
        step = total / n_particles
        point, parent = rng.random() * step, 0
        uniform, stride = rng.random(), rng.random()
        for r in range(n_particles):
            while point >= weights[parent] and parent < n_particles - 1:
                point -= weights[parent]
                parent += 1
            for k in range(n_topics + 1):
                urns[new, r, k] = urns[old, parent, k]
            uniform = uniform + stride - (uniform + stride >= 1.0)
            point += step
            left = (uniform * weights[parent] - others[t]) * urns[old, parent, n_topics]
            if left < 0:
                continue
            chosen = n_topics - 1
            for k in range(n_topics - 1):
                left -= phi[w, k] * urns[old, parent, k]
                if left < 0:
                    chosen = k
                    break
            urns[new, r, chosen] += 1.0
            urns[new, r, n_topics] += 1.0
    return log_p


@kernel(allocates=False, vectorise=True)
def fold_in(
    phi: NDArray[np.float64],
    general: NDArray[np.float64],
    alpha: NDArray[np.float64],
    concentration: float,
    repeats: NDArray[np.float64],
    shares: NDArray[np.float64],
    urn: NDArray[np.float64],
) -> None:
    """Set `urn` to alpha_k + E n_k, by the collapsed mean-field update of Asuncion et al. (2009).

    shares[i, k], which starts at zero, is the probability that a token of word i has topic k.
    Of n tokens, each fresh with weight x and a copy with weight j, about
    1 + x log((x + n - 1/2) / (x + 1/2)) are fresh.
    """
    n_words, n_topics = phi.shape
    for k in range(n_topics):
        urn[k] = alpha[k]
    for sweep in range(FOLD_IN_ROUNDS):
        change = 0.0
        for i in range(n_words):
            total, mass = 0.0, 0.0
            for k in range(n_topics):
                others = max(urn[k] - shares[i, k], alpha[k])
                total, mass = total + phi[i, k] * others, mass + others
            total += general[i] * mass
            if not total > 0:
                continue
            if repeats[i] > 1 and concentration < math.inf:
                x = concentration * total / mass
                total *= repeats[i] / (1 + x * math.log1p((repeats[i] - 1) / (x + 0.5)))
            # Updates wait in the first round, so that the order of the words has no say.
            step = repeats[i] if sweep else 0.0
            for k in range(n_topics):
                share = phi[i, k] * max(urn[k] - shares[i, k], alpha[k]) / total
                change += abs(share - shares[i, k]) * repeats[i]
                urn[k] += step * (share - shares[i, k])
                shares[i, k] = share
        if sweep == 0:
            for i in range(n_words):
                for k in range(n_topics):
                    urn[k] += repeats[i] * shares[i, k]
        elif change < FOLD_IN_TOLERANCE:
            break
