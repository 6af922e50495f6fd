"""The scores of 40 rows in 5 directions, with a background, in three settings: binary, two levels,
and binary with gaps in half of the rows. The prior on the noise's covariance has 47 degrees of
freedom, and is centred on plain noise and one strong dimension. In a fit, the subspace and that
centre are estimated from the data beforehand. Here they are fixed, as a prior may not see the data.

Every scale and hyperparameter is drawn from its prior, and learned. Each chain begins at the
sampler's own start, and not at the truth.
"""

import numpy as np
from numpy.random import Generator

from latentia.models.features.correlated.sampler import CorrelatedChain, CorrelatedSampler
from latentia.models.features.correlated.state import CorrelatedProblem
from tests.features_linear.prior import draw_correlated, draw_scores

TITLE = "LatentFeatures, with correlated noise"
REPLICATES = 200
ROWS, DIRECTIONS, SIGMA_X, BACKGROUND = 40, 5, 0.5, 10.0
DOF = ROWS + DIRECTIONS + 2
SCALE = DOF * (np.eye(DIRECTIONS) + 4.0)
WARM_UP, BURN_IN, SWEEPS, THIN = 50, 200, 830, 70
SETTINGS = {"binary": (1, 0), "levels": (2, 0), "gaps": (1, ROWS // 2)}  # levels, rows with gaps


def _statistics(chain: CorrelatedChain) -> dict:
    p, sigma_a = chain.current, chain.draw().hyperparameters["sigma_a"]
    return {
        "features": len(p.values),
        "sigma_a": sigma_a,
        "noise": np.linalg.slogdet(p.posterior_scale())[1],
        "signal": p.values.var(axis=1) @ p.scales**2 * sigma_a**2,
    }


def _ranked(rng: Generator, setting: str) -> dict:
    n_levels, n_incomplete = SETTINGS[setting]
    state, incomplete = (
        draw_correlated(rng, ROWS, n_levels, SIGMA_X, BACKGROUND),
        np.arange(n_incomplete),
    )
    error_roots = 0.5 * rng.normal(size=(n_incomplete, DIRECTIONS, DIRECTIONS))
    true, scores = draw_scores(rng, state, SCALE, DOF, incomplete, error_roots)
    first, learned = (
        np.array([1.0, 1.0, SIGMA_X, 1.0, BACKGROUND]),
        np.array([True, True, False, True]),
    )
    sampler = CorrelatedSampler(
        CorrelatedProblem(scores, SCALE, DOF, first, learned, True, n_levels)
    )
    truth = _statistics(sampler.open(state | {"imputed": true[incomplete]}, rng))
    chain, draws = sampler.open(sampler.start(rng, 0), rng), []
    for sweep in range(1, SWEEPS + 1):
        chain.sweep(min(1.0, sweep / WARM_UP))
        if sweep > BURN_IN and (sweep - BURN_IN) % THIN == 0:
            draws.append(_statistics(chain))
    return {f"{setting}: {name}": (true, [d[name] for d in draws]) for name, true in truth.items()}


def replicate(rng: Generator) -> dict:
    return {name: pair for setting in SETTINGS for name, pair in _ranked(rng, setting).items()}
