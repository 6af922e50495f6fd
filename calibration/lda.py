"""LDA with 4 topics, on 30 documents of 15 words from a vocabulary of 40.

Each topic's alpha, eta, the urns' concentration and the background's share and eta are drawn from
their priors, and learned. One chain of 1,200 sweeps.
"""

import warnings

from numpy.random import Generator

from latentia import LDA
from tests.topics_flat.prior import draw_urn_prior

TITLE = "LDA"
REPLICATES = 100
LENGTHS, N_WORDS = [15] * 30, 40


def replicate(rng: Generator, n_topics: int | None = 4, n_sweeps: int = 1200) -> dict:
    counts, truth = draw_urn_prior(rng, LENGTHS, n_topics, N_WORDS)
    run = {"n_sweeps": n_sweeps, "thin": n_sweeps // 15, "n_chains": 1, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        model = LDA(n_topics=n_topics, random_state=rng, **run).fit(counts)
    true, draws = model._sampler().open(truth, rng).draw(), model._draws()
    found = {
        name: (true.hyperparameters[name], values)
        for name, values in model.posterior_.hyperparameters.items()
    }
    overlaps = [draw.structure["overlaps"].mean() for draw in draws]
    found["overlap of documents"] = (true.structure["overlaps"].mean(), overlaps)
    found["log joint"] = (true.log_joint, model.posterior_.log_joint)
    if n_topics is None:
        found["topics"] = (true.size, model.posterior_.counts)
    return found
