"""Unseen documents under known topics, flat or a tree. `phi[i, k]` is P(word i | topic k)."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import logsumexp

from latentia.compute.compiled import kernel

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

    @classmethod
    def flat(cls, topics: ArrayLike, alpha: ArrayLike) -> Self:
        """LDA is one path through all the topics."""
        rows = np.asarray(topics, dtype=np.float64)
        weights = np.full(len(rows), alpha, dtype=np.float64)
        return cls(rows, np.arange(len(rows))[None], np.zeros(1), weights)


def _documents(
    counts: sparse.csr_array, model: TopicSet
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.int32]]]:
    """For each document, (its distinct words, topics) probabilities and the words' counts."""
    by_word = np.ascontiguousarray(model.topics.T, dtype=np.float64)
    for start, end in zip(counts.indptr[:-1], counts.indptr[1:], strict=True):
        yield by_word[counts.indices[start:end]], counts.data[start:end]


def path_log_joints(
    counts: sparse.csr_array, model: TopicSet, particles: int = PARTICLES, seed: int = 0
) -> NDArray[np.float64]:
    """(documents, paths): log p(path) + log p(the document's words in sequence | path).

    Every document starts from the same seed, so its score does not depend on the others.
    """
    alpha = np.array(model.alpha, dtype=np.float64)
    joints = np.zeros((counts.shape[0], len(model.paths)))
    for joint, (phi, repeats) in zip(joints, _documents(counts, model), strict=True):
        rng = np.random.default_rng(seed)
        tokens = rng.permutation(np.repeat(np.arange(len(repeats)), repeats))
        for n in (SCOUTS, particles) if len(joint) > 1 else (particles,):
            urns, weights = np.empty((2, n, len(alpha))), np.empty(n)
            for p in np.flatnonzero(joint >= joint.max() - WORTH_A_LOOK):
                on_path = phi.take(model.paths[p], axis=1)
                log_p = filter_tokens(rng, on_path, alpha, tokens, urns, weights)
                joint[p] = model.log_prior[p] + log_p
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
    for d, (phi, repeats) in enumerate(_documents(counts, model)):
        on_path = phi.take(model.paths[0 if taken is None else taken[d]], axis=1)
        fold_in(on_path, alpha, repeats.astype(np.float64), np.zeros_like(on_path), urns[d])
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
    urns: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> float:
    """The log of an unbiased estimate of p(tokens | phi, alpha), by a particle filter.

    A particle is an urn alpha_k + n_k, and gives the next token the probability
    sum_k phi_wk (alpha_k + n_k) / sum_k (alpha_k + n_k). Particles are resampled systematically,
    then draw the token's topic from the pairwise independent uniforms (u + r stride) mod 1.
    `urns` is scratch space of shape (2, particles, topics).
    """
    n_particles, n_topics = urns.shape[1], urns.shape[2]
    mass = 0.0
    for k in range(n_topics):
        mass += alpha[k]
        for r in range(n_particles):
            urns[0, r, k] = alpha[k]
    log_p = 0.0
    for t in range(len(tokens)):
        w, old, new = tokens[t], t & 1, 1 - (t & 1)
        total = 0.0
        for r in range(n_particles):
            weight = 0.0
            for k in range(n_topics):
                weight += phi[w, k] * urns[old, r, k]
            weights[r] = weight
            total += weight
        if not total > 0:
            return -math.inf
        log_p += math.log(total / (n_particles * (mass + t)))
        step = total / n_particles
        point, parent = rng.random() * step, 0
        uniform, stride = rng.random(), rng.random()
        for r in range(n_particles):
            while point >= weights[parent] and parent < n_particles - 1:
                point -= weights[parent]
                parent += 1
            for k in range(n_topics):
                urns[new, r, k] = urns[old, parent, k]
            uniform = uniform + stride - (uniform + stride >= 1.0)
            left, chosen = uniform * weights[parent], n_topics - 1
            for k in range(n_topics - 1):
                left -= phi[w, k] * urns[old, parent, k]
                if left < 0:
                    chosen = k
                    break
            urns[new, r, chosen] += 1.0
            point += step
    return log_p


@kernel(allocates=False, vectorise=True)
def fold_in(
    phi: NDArray[np.float64],
    alpha: NDArray[np.float64],
    repeats: NDArray[np.float64],
    shares: NDArray[np.float64],
    urn: NDArray[np.float64],
) -> None:
    """Set `urn` to alpha_k + E n_k, by the collapsed mean-field update of Asuncion et al. (2009).

    shares[i, k], which starts at zero, is the probability that a token of word i has topic k.
    """
    n_words, n_topics = phi.shape
    for k in range(n_topics):
        urn[k] = alpha[k]
    for sweep in range(FOLD_IN_ROUNDS):
        change = 0.0
        for i in range(n_words):
            total = 0.0
            for k in range(n_topics):
                total += phi[i, k] * max(urn[k] - shares[i, k], alpha[k])
            if not total > 0:
                continue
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
