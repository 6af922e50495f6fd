"""Trees of depth 3, on 40 documents of 25 words from a vocabulary of 60.

Gamma, the urns' concentration, and each level's alpha and eta, are drawn from their priors, and
learned. Three chains are pooled: where nodes have one child, their levels can trade places, which
one chain seldom does. Each has 450 sweeps; 170 are too few, and leave the root's alpha high.
"""

from numpy.random import Generator

from latentia import HierarchicalLDA
from tests.topics_tree.prior import draw_urn_prior

TITLE = "Hierarchical LDA"
REPLICATES = 200
N_DOCUMENTS, LENGTH, N_WORDS, DEPTH = 40, 25, 60, 3


def replicate(rng: Generator) -> dict:
    counts, truth = draw_urn_prior(rng, [LENGTH] * N_DOCUMENTS, DEPTH, N_WORDS)
    run = {
        "n_sweeps": 451,
        "burn_in": 210,
        "thin": 120,
        "n_chains": 3,
        "n_jobs": 1,
        "verbose": False,
    }
    model = HierarchicalLDA(depth=DEPTH, eta=None, random_state=rng, **run)
    posterior = model.fit(counts).posterior_
    found = {
        name: (truth[name], posterior.hyperparameters[name])
        for name in ("gamma", "repeat_concentration")
    }
    for name in ("alpha", "eta"):
        for level, draws in enumerate(posterior.hyperparameters[name].T):
            found[f"{name}[{level}]"] = (truth[name][level], draws)
    for level in range(1, DEPTH):
        true, *drawn = (len(set(paths[:, level])) for paths in (truth["paths"], *posterior.paths))
        found[f"nodes at level {level}"] = (true, drawn)
    return found | {
        "log joint": (model._sampler().open(truth, rng).draw().log_joint, posterior.log_joint)
    }
