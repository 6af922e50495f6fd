"""Trees of depth 3, on 40 documents of 25 words from a vocabulary of 60.

Gamma, and each level's alpha and eta, are drawn from their priors, and learned. Three chains
are pooled: where nodes have one child, their levels can trade places, which one chain seldom does.
"""

import numpy as np
from numpy.random import Generator

from latentia import HierarchicalLDA
from latentia.models.topics.tree.joint import log_joint
from latentia.models.topics.tree.state import build_tree
from tests.topics_tree.prior import draw_prior, draw_tokens

TITLE = "Hierarchical LDA"
REPLICATES = 80
N_DOCUMENTS, LENGTH, N_WORDS, DEPTH = 40, 25, 60, 3


def replicate(rng: Generator) -> dict:
    truth = draw_prior(rng, N_DOCUMENTS, LENGTH, DEPTH)
    tokens = draw_tokens(rng, truth, N_WORDS)
    counts = [np.bincount(row, minlength=N_WORDS) for row in tokens.words.reshape(-1, LENGTH)]
    run = {"n_sweeps": 171, "burn_in": 70, "thin": 50, "n_chains": 3, "n_jobs": 1, "verbose": False}
    model = HierarchicalLDA(depth=DEPTH, eta=None, random_state=rng, **run)
    posterior = model.fit(np.array(counts)).posterior_
    found = {"gamma": (truth["gamma"], posterior.hyperparameters["gamma"])}
    for name in ("alpha", "eta"):
        for level, draws in enumerate(posterior.hyperparameters[name].T):
            found[f"{name}[{level}]"] = (truth[name][level], draws)
    for level in range(1, DEPTH):
        true, *drawn = (len(set(paths[:, level])) for paths in (truth["paths"], *posterior.paths))
        found[f"nodes at level {level}"] = (true, drawn)
    return found | {"log joint": (log_joint(build_tree(tokens, truth)), posterior.log_joint)}
