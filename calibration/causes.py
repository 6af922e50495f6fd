"""The default model, with a strength for each link, a leak for each sign and a prevalence for each
cause; in a fifth of the replicates the leak is given instead. Three tables in four have 50 cases of
12 signs, under the IBP or the CRP, and the rest are wide: 20 cases of 60 signs. A tenth of the
cells are missing. Alpha, the typical values and the spreads are drawn from their priors and
learned."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from latentia import HiddenCauses
from latentia.models.features.causes.hyperparameters import (
    BETA_PRIORS,
    LOG_SPREAD_SD,
    MEDIAN_SPREAD,
)
from latentia.models.features.causes.predict import network_of
from latentia.priors import CRP, IBP

TITLE = "Hidden causes"
REPLICATES = 300
RATES = ("strength", "leak", "prevalence")


def describe(strengths: np.ndarray, prevalences: np.ndarray) -> dict[str, float]:
    graph = (strengths > 0).astype(int)
    return {
        "shared causes": graph.shape[1],
        "largest cause": graph.sum(axis=0).max(initial=0),
        "pairs of signs that share a cause": np.triu(graph @ graph.T, 1).sum(),
        "sum of strengths": strengths.sum(),
        "sum of prevalences": prevalences.sum(),
    }


def replicate(rng: Generator) -> dict:
    is_wide, leak_is_given = rng.random() < 0.25, rng.random() < 0.2
    n_cases, n_signs = (20, 60) if is_wide else (50, 12)
    prior = "ibp" if is_wide else rng.choice(["ibp", "crp"]).item()
    truth = {"alpha": rng.exponential()}
    for name, (a, b) in zip(RATES, BETA_PRIORS[1:], strict=True):
        truth[name] = rng.beta(a, b)
        truth[f"{name}_spread"] = rng.lognormal(np.log(MEDIAN_SPREAD), LOG_SPREAD_SD)
    if leak_is_given:
        truth["leak_spread"] = 0.0
    if prior == "ibp":
        graph = IBP(truth["alpha"]).sample(n_signs, rng)
    else:
        labels = CRP(truth["alpha"]).sample(n_signs, rng)
        graph = labels[:, None] == np.unique(labels)
    alone = graph.sum(axis=0) == 1
    shared, own = graph[:, ~alone], graph[:, alone].sum(axis=1) * leak_is_given
    strengths, leaks, prevalences = (
        expit(logit(truth[name]) + truth[f"{name}_spread"] * rng.logistic(size=size))
        for name, size in zip(RATES, [shared.shape, n_signs, shared.shape[1]], strict=True)
    )
    on = rng.random((n_cases, 1, len(prevalences))) < prevalences
    quiet = (1 - leaks) * (1 - truth["strength"] * truth["prevalence"]) ** own
    X = rng.random((n_cases, n_signs)) > quiet * (1 - on * strengths * shared).prod(axis=2)
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X)

    run = {"n_sweeps": 1100, "burn_in": 200, "thin": 100, "n_chains": 1, "verbose": False}
    leak = truth["leak"] if leak_is_given else None
    model = HiddenCauses(prior=prior, leak=leak, random_state=rng, **run).fit(X)
    networks = [network_of(draw) for draw in model._draws()]
    drawn = [describe(network.strengths, network.prevalences) for network in networks]
    true = describe(strengths * shared, prevalences)
    ranks = {name: (value, [d[name] for d in drawn]) for name, value in true.items()}
    learned = model.posterior_.hyperparameters
    given = ("leak", "leak_spread") if leak_is_given else ()
    return ranks | {name: (truth[name], learned[name]) for name in truth if name not in given}
