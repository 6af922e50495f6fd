"""Draws from hierarchical LDA's prior, with every hyperparameter learned."""

import numpy as np

from latentia.models.topics.tree.hyperparameters import ALPHA_PRIOR, ETA_PRIOR, GAMMA_PRIOR
from latentia.models.topics.tree.state import Tokens
from latentia.priors import NestedCRP
from tests.topics_flat.prior import draw_origins, laid_out, urn_draws


def draw_prior(rng, n_documents, length, depth):
    """A chain's state."""
    gamma = rng.standard_gamma(GAMMA_PRIOR[0]) / GAMMA_PRIOR[1]
    alpha, eta = (rng.standard_gamma(a, depth) / b for a, b in (ALPHA_PRIOR, ETA_PRIOR))
    paths = NestedCRP(gamma, depth).sample(n_documents, rng)
    levels = np.concatenate([urn_draws(rng, alpha, length) for _ in paths])
    return {"gamma": gamma, "alpha": alpha, "eta": eta, "paths": paths, "levels": levels}


def draw_tokens(rng, state, n_words):
    paths, levels = state["paths"], state["levels"]
    length, words = len(levels) // len(paths), np.zeros(len(levels), np.uint32)
    nodes = paths[np.arange(len(levels)) // length, levels]
    for node, first in zip(*np.unique(nodes, return_index=True), strict=True):
        prior = np.full(n_words, state["eta"][levels[first]])
        words[nodes == node] = urn_draws(rng, prior, (nodes == node).sum())
    return Tokens(np.arange(len(paths) + 1) * length, words, n_words)


def draw_urn_documents(rng, values, lengths, n_words):
    """Counts and a state of the default model, given its paths and hyperparameters."""
    origins = draw_origins(rng, lengths, values["repeat_concentration"])
    fresh, document = (
        origins == np.arange(len(origins)),
        np.repeat(np.arange(len(lengths)), lengths),
    )
    levels, words = np.zeros((2, len(origins)), int)
    levels[fresh] = np.concatenate(
        [urn_draws(rng, values["alpha"], n) for n in np.bincount(document[fresh])]
    )
    nodes = np.where(fresh, values["paths"][document, levels], -1)
    for node in np.unique(nodes[fresh]):
        own = nodes == node
        words[own] = urn_draws(rng, np.full(n_words, values["eta"][levels[own][0]]), own.sum())
    counts, order = laid_out(lengths, words[origins], n_words)
    sources = np.where(fresh, 0, 2).astype(np.uint8)[order]
    return counts, values | {"sources": sources, "levels": levels[order][fresh[order]]}


def draw_urn_prior(rng, lengths, depth, n_words):
    values = draw_prior(rng, len(lengths), 1, depth)
    values["repeat_concentration"] = rng.lognormal(np.log(300), 2)
    return draw_urn_documents(rng, values, lengths, n_words)
