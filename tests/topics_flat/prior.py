"""Draws from LDA's prior, with every hyperparameter learned, written apart from the sampler."""

import numpy as np
from scipy import sparse


def draw_prior(rng, lengths, n_topics):
    """A chain's state for documents of these lengths. None lets the topics' number vary."""
    eta = 0.0
    while eta <= (0.0 if n_topics else 0.1):
        eta = rng.lognormal(np.log(0.05), 1.5)
    if n_topics:
        gamma, alpha = 1.0, rng.exponential(min(1, 5 / n_topics), n_topics)
    else:
        gamma = rng.exponential()
        sticks = np.append(rng.beta(1, gamma, 199), 1)
        alpha = rng.exponential(5) * sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
    z = np.concatenate([urn_draws(rng, alpha, n) for n in lengths])
    used = np.arange(n_topics) if n_topics else np.unique(z)
    unseen = np.delete(alpha, used).sum()
    z = np.searchsorted(used, z)
    return {"z": z, "alpha": alpha[used], "unseen": unseen, "eta": eta, "gamma": gamma}


def urn_draws(rng, weights, n):
    """Draws from a Dirichlet-distributed vector, which is summed out and so cannot underflow."""
    edges, drawn = np.cumsum(weights), []
    for i, point in enumerate(rng.random(n)):
        point *= edges[-1] + i
        drawn.append(drawn[int(point)] if point < i else int(edges.searchsorted(point - i)))
    return np.array(drawn, dtype=int)


def draw_words(rng, state, lengths, n_words):
    """The counts, and the state with its tokens in the order in which the sampler lays them out."""
    z, words = state["z"], np.zeros(len(state["z"]), int)
    for k in np.unique(z):
        words[z == k] = urn_draws(rng, np.full(n_words, state["eta"]), (z == k).sum())
    document = np.repeat(np.arange(len(lengths)), lengths)
    counts = np.zeros((len(lengths), n_words), np.int32)
    np.add.at(counts, (document, words), 1)
    order = np.lexsort((rng.random(len(z)), words, document))
    return sparse.csr_array(counts), state | {"z": z[order]}
