"""Unseen documents under known topics: flat or a tree, ours or another tool's."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import logsumexp

from latentia.models.topics.heldout_kernels import filter_tokens, fold_in

PARTICLES = 100
SCOUTS = 2  # particles that look at every path
WORTH_A_LOOK = 12.0  # paths this many nats below the scouts' best keep the scouts' estimate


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
