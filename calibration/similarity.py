"""10 items, with a tenth of the pairs missing. Alpha, the weights' shape and scale, the constant
and sigma are drawn from their priors and learned. The priors' unit is fixed at 1, and the
constant's prior mean at 0."""

import numpy as np
from numpy.random import Generator

from latentia.models.features.similarity.hyperparameters import LOG_SHAPE_SD
from latentia.models.features.similarity.sampler import AdditiveSampler
from latentia.models.features.similarity.tempering import CONSTANT_SD, SIGMA_FRACTION
from latentia.priors import IBP

TITLE = "Additive clustering"
REPLICATES = 200
ITEMS, WARM_UP, SWEEPS = 10, 100, 400


def describe(features: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    return {"features": len(weights), "first item's weight": weights @ features[0]}


def replicate(rng: Generator) -> dict:
    truth = {
        "alpha": rng.exponential(),
        "weight_shape": rng.lognormal(0, LOG_SHAPE_SD),
        "weight_scale": rng.lognormal(),
        "sigma": SIGMA_FRACTION * rng.lognormal(),
        "constant": rng.normal(0, CONSTANT_SD),
    }
    features = IBP(truth["alpha"]).sample(ITEMS, rng)
    features = features[:, features.sum(axis=0) > 1]
    weights = rng.gamma(truth["weight_shape"], truth["weight_scale"], features.shape[1])
    S = rng.normal(truth["constant"] + (features * weights) @ features.T, truth["sigma"])
    S = np.triu(np.where(rng.random(S.shape) < 0.1, np.nan, S), 1)
    sampler = AdditiveSampler(S + S.T + np.diag([np.nan] * ITEMS), {}, centre=0.0, unit=1.0)

    chain, drawn = sampler.open(sampler.start(rng, 0), rng), []
    for sweep in range(WARM_UP + SWEEPS):
        chain.sweep(min(1.0, sweep / WARM_UP))
        if sweep >= WARM_UP and sweep % 10 == 0:
            draw = chain.draw()
            drawn.append(draw.hyperparameters | describe(**draw.structure))
    truth |= describe(features, weights)
    return {name: (value, [draw[name] for draw in drawn]) for name, value in truth.items()}
