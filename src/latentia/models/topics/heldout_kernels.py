"""Inference for one document when the topics are known. `phi[i, k]` is P(word i | topic k)."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from latentia.compute.compiled import kernel

FOLD_IN_ROUNDS = 100
FOLD_IN_TOLERANCE = 1e-3  # in tokens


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
