"""The default model, with a background, in five settings. Three have 40 rows by 12 columns, a noise
for each column and a tenth of the cells missing: binary, two levels and continuous. Two are binary
and wide, with 12 rows by 60 columns: one has a noise for each column, and one is folded, with one
noise level, as images are.

Every scale and hyperparameter is drawn from its prior, and learned. The data's unit is fixed at 1,
and a column's noise is at least 0.001. Each chain begins at the sampler's own start, and not at the
truth.
"""

import numpy as np
from numpy.random import Generator

from latentia.models.features.linear.sampler import LinearSampler, values_of
from latentia.models.features.linear.state import Problem
from latentia.models.features.linear.statistics import CONTINUOUS
from latentia.models.features.linear.units import Units, fold
from tests.features_linear.prior import draw_hyper, draw_uneven, draw_uneven_data

TITLE = "LatentFeatures"
REPLICATES = 100
BACKGROUND, FLOOR = 10.0, 1e-3
WARM_UP, BURN_IN, SWEEPS, THIN = 50, 300, 1200, 100
SETTINGS = {  # rows, columns, levels, the share missing
    "binary": (40, 12, 1, 0.1),
    "levels": (40, 12, 2, 0.1),
    "continuous": (40, 12, CONTINUOUS, 0.1),
    "wide": (12, 60, 1, 0.0),
    "folded": (12, 60, 1, 0.0),
}


def _statistics(draw) -> dict:
    values, hyper = values_of(draw), draw.hyperparameters
    noise = hyper["sigma_x"] * draw.structure.get("noise", [1.0])[0]
    signal = values.var(axis=0) @ draw.structure["scales"] ** 2 * hyper["sigma_a"] ** 2
    return {"features": draw.size, "sigma_a": hyper["sigma_a"], "noise": noise, "signal": signal}


def _ranked(rng: Generator, setting: str) -> dict:
    n, d, n_levels, share_missing = SETTINGS[setting]
    floors, learned, n_folded = np.full(d, FLOOR), np.array([True, True, False, True]), 0
    state = draw_uneven(rng, n, n_levels, floors, BACKGROUND)
    if setting == "folded":
        state["hyper"][2], state["noise"] = draw_hyper(rng, BACKGROUND)[2], np.ones(d)
    X = draw_uneven_data(rng, state)
    if setting == "folded":
        ones = np.ones(d)
        X, n_folded = fold(X, Units(0 * ones, ones, 1.0, ones), ones > 0)
        floors, learned[2] = floors[:0], True
    missing = rng.random(X.shape) < share_missing
    first = np.array([1.0, 1.0, 1.0, 1.0, BACKGROUND])
    # The sampler sums the missing cells out, so their first values only affect where it starts.
    filled = np.where(missing, np.mean(X, axis=0, where=~missing), X)
    uneven = {"has_scales": True, "noise_floor": floors}
    sampler = LinearSampler(
        Problem(filled, missing, first, learned, True, n_levels, n_folded, **uneven)
    )
    truth = _statistics(sampler.open(state, rng).draw())
    chain, draws = sampler.open(sampler.start(rng, 0), rng), []
    for sweep in range(1, SWEEPS + 1):
        chain.sweep(min(1.0, sweep / WARM_UP))
        if sweep > BURN_IN and sweep % THIN == 0:
            draws.append(_statistics(chain.draw()))
    return {f"{setting}: {name}": (true, [d[name] for d in draws]) for name, true in truth.items()}


def replicate(rng: Generator) -> dict:
    return {name: pair for setting in SETTINGS for name, pair in _ranked(rng, setting).items()}
