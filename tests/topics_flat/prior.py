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


def draw_fresh(rng, length, concentration):
    """For each token of an urn, the token that it copies, or itself."""
    points = rng.random(length) * (np.arange(length) + concentration)
    origins = np.minimum(points, np.arange(length)).astype(int)
    for i in range(length):
        origins[i] = origins[origins[i]]
    return origins


def draw_origins(rng, lengths, concentration):
    starts = np.cumsum(lengths) - lengths
    each = (s + draw_fresh(rng, n, concentration) for s, n in zip(starts, lengths, strict=True))
    return np.concatenate(list(each))


def laid_out(lengths, words, n_words):
    """The counts, and the order in which the sampler lays their tokens out."""
    document = np.repeat(np.arange(len(lengths)), lengths)
    counts = np.zeros((len(lengths), n_words), np.int32)
    np.add.at(counts, (document, words), 1)
    return sparse.csr_array(counts), np.lexsort((words, document))


def draw_urn_prior(rng, lengths, n_topics, n_words):
    """Counts and a state of the default model, in which some token must be a topic's."""
    while True:
        values = {
            "eta": rng.lognormal(np.log(0.05), 1.5),
            "background_eta": rng.lognormal(np.log(0.05), 1.5),
            "background_share": rng.random(),
            "repeat_concentration": rng.lognormal(np.log(300), 2),
            "gamma": 1.0 if n_topics else rng.exponential(),
            "alpha": rng.exponential(min(1, 5 / (n_topics or 1)), n_topics or 0),
            "unseen": 0.0 if n_topics else rng.exponential(5),
        }
        if drawn := draw_urn_documents(rng, values, lengths, n_words):
            return drawn


def draw_urn_documents(rng, values, lengths, n_words):
    """Counts and a state, given the hyperparameters and weights; or None, if no topic is used."""
    alpha, grows = values["alpha"], values["unseen"] > 0
    if grows:
        sticks = np.append(rng.beta(1, values["gamma"], 199), 1)
        alpha = np.append(
            alpha, values["unseen"] * sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
        )
    origins = draw_origins(rng, lengths, values["repeat_concentration"])
    n, document = len(origins), np.repeat(np.arange(len(lengths)), lengths)
    sources = np.where(origins < np.arange(n), 2, rng.random(n) < values["background_share"])
    if not (topical := sources == 0).any():
        return None
    z, words = np.full(n, -1), np.zeros(n, int)
    per_document = np.bincount(document[topical], minlength=len(lengths))
    z[topical] = np.concatenate([urn_draws(rng, alpha, m) for m in per_document])
    for k in np.unique(z[sources < 2]):
        own, eta = (z == k) & (sources < 2), values["eta" if k >= 0 else "background_eta"]
        words[own] = urn_draws(rng, np.full(n_words, eta), own.sum())
    counts, order = laid_out(lengths, words[origins], n_words)
    used = np.unique(z[topical]) if grows else np.arange(len(alpha))
    return counts, values | {
        "sources": sources[order].astype(np.uint8),
        "z": np.searchsorted(used, z[order][topical[order]]),
        "alpha": alpha[used],
        "unseen": max(np.delete(alpha, used).sum(), 1e-300) * grows,
    }
