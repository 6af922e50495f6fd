"""50 cases of 12 signs, a tenth of them missing. Each replicate takes the IBP or the CRP at random.
Alpha, the strength, the leak and the prevalence are drawn from their priors and learned."""

import numpy as np
from numpy.random import Generator

from latentia import HiddenCauses
from latentia.models.features.causes.sampler import HYPERPARAMETERS
from latentia.models.features.causes.sweep import BETA_PRIORS
from latentia.priors import CRP, IBP

TITLE = "Hidden causes"
REPLICATES = 200
CASES, SIGNS = 50, 12


def describe(graph: np.ndarray) -> dict[str, float]:
    return {
        "causes": graph.shape[1],
        "largest cause": graph.sum(axis=0).max(initial=0),
        "pairs of signs that share a cause": np.triu(graph @ graph.T, 1).sum(),
    }


def replicate(rng: Generator) -> dict:
    prior = rng.choice(["ibp", "crp"]).item()
    truth = [rng.exponential(), *(rng.beta(a, b) for a, b in BETA_PRIORS[1:])]
    alpha, strength, leak, prevalence = truth
    if prior == "ibp":
        graph = IBP(alpha).sample(SIGNS, rng)
    else:
        labels = CRP(alpha).sample(SIGNS, rng)
        graph = labels[:, None] == np.unique(labels)
    on = (rng.random((CASES, graph.shape[1])) < prevalence).astype(float) @ graph.T
    X = rng.random(on.shape) > (1 - leak) * (1 - strength) ** on
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X)

    run = {"n_sweeps": 750, "burn_in": 200, "thin": 60, "n_chains": 1, "verbose": False}
    posterior = HiddenCauses(prior=prior, random_state=rng, **run).fit(X).posterior_
    drawn = [describe(Z) for Z in posterior.features]
    ranks = {name: (value, [d[name] for d in drawn]) for name, value in describe(graph).items()}
    pairs = zip(HYPERPARAMETERS, truth, strict=True)
    return ranks | {name: (value, posterior.hyperparameters[name]) for name, value in pairs}
