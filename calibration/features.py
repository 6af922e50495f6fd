"""Binary features of 40 rows by 12 columns, with a background, and a tenth of the cells missing.

alpha, beta, sigma_x and sigma_a are drawn from their priors, and learned. The data's unit is fixed
at 1. Each chain begins at the sampler's own start, and not at the truth.
"""

import numpy as np
from numpy.random import Generator

from latentia.models.features.linear.sampler import LinearSampler
from latentia.models.features.linear.state import Problem
from latentia.models.features.linear.symmetry import on_rarer_side
from tests.features_linear.prior import draw_data, draw_hyper, draw_values

TITLE = "LatentFeatures"
REPLICATES = 150
N_ROWS, N_COLUMNS, BACKGROUND = 40, 12, 10.0
WARM_UP, BURN_IN, SWEEPS, THIN = 50, 300, 1200, 100


def _statistics(draw) -> dict:
    rarer = on_rarer_side(draw.structure["features"])
    return draw.hyperparameters | {"features": draw.size, "ones": rarer.sum()}


def replicate(rng: Generator) -> dict:
    hyper = draw_hyper(rng, BACKGROUND)
    values = draw_values(rng, N_ROWS, hyper, 1)
    X = draw_data(rng, values, hyper, N_COLUMNS)
    missing = rng.random(X.shape) < 0.1
    first = np.array([1.0, 1.0, 1.0, 1.0, BACKGROUND])
    # The sampler sums the missing cells out, so their first values only affect where it starts.
    filled = np.where(missing, np.mean(X, axis=0, where=~missing), X)
    sampler = LinearSampler(Problem(filled, missing, first, np.ones(4, dtype=bool), True, 1))
    truth = sampler.open({"values": values, "hyper": hyper, "imputed": X[missing]}, rng).draw()
    chain, draws = sampler.open(sampler.start(rng, 0), rng), []
    for sweep in range(1, SWEEPS + 1):
        chain.sweep(min(1.0, sweep / WARM_UP))
        if sweep > BURN_IN and sweep % THIN == 0:
            draws.append(_statistics(chain.draw()))
    return {name: (true, [d[name] for d in draws]) for name, true in _statistics(truth).items()}
