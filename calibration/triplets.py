"""12 items and 300 random triplets: in half of the replicates, which of two items is more like an
anchor, and in the others, the odd one out. Alpha and the weights' shape and scale are drawn from
their priors and learned."""

import numpy as np
from numpy.random import Generator

from calibration.similarity import describe
from latentia.models.features.similarity.choice_sampler import ChoiceSampler, offered_pairs
from latentia.models.features.similarity.hyperparameters import LOG_SHAPE_SD
from latentia.priors import IBP

TITLE = "Additive clustering of triplets"
REPLICATES = 400
ITEMS, TRIALS, WARM_UP, SWEEPS = 12, 300, 200, 900


def replicate(rng: Generator) -> dict:
    truth = {
        "alpha": rng.exponential(),
        "weight_shape": rng.lognormal(0, LOG_SHAPE_SD),
        "weight_scale": rng.lognormal(),
    }
    features = IBP(truth["alpha"]).sample(ITEMS, rng)
    features = features[:, features.sum(axis=0) > 1]
    weights = rng.gamma(truth["weight_shape"], truth["weight_scale"], features.shape[1])
    shown = rng.random((TRIALS, ITEMS)).argsort(axis=1)[:, :3]
    pairs = offered_pairs(shown, ITEMS, odd_one_out=bool(rng.integers(2)))
    appeals = ((features * weights) @ features.T).ravel()[pairs] + rng.gumbel(size=pairs.shape)
    sampler = ChoiceSampler(np.take_along_axis(pairs, np.argsort(-appeals), axis=1), ITEMS, {})

    chain, drawn = sampler.open(sampler.start(rng, 0), rng), []
    for sweep in range(WARM_UP + SWEEPS):
        chain.sweep(min(1.0, sweep / WARM_UP))
        if sweep >= WARM_UP and sweep % 20 == 0:
            draw = chain.draw()
            drawn.append(draw.hyperparameters | describe(**draw.structure))
    truth |= describe(features, weights)
    return {name: (value, [draw[name] for draw in drawn]) for name, value in truth.items()}
