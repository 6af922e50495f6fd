"""Draws from hierarchical LDA's prior, with every hyperparameter learned."""

import numpy as np

from latentia.models.topics.tree.hyperparameters import ALPHA_PRIOR, ETA_PRIOR, GAMMA_PRIOR
from latentia.models.topics.tree.state import Tokens
from latentia.priors import NestedCRP
from tests.topics_flat.prior import urn_draws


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
