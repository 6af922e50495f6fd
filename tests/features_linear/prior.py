"""Draws from the linear-Gaussian model, in the sampler's units."""

import numpy as np
from scipy.stats import invwishart

from latentia.models.features import buffet
from latentia.models.features.correlated.subspace import Scores
from latentia.models.features.linear import state
from latentia.priors import IBP


def draw_hyper(rng, background):
    while (
        sigma_x := state.MEDIAN_SIGMA_X * rng.lognormal(0, state.LOG_SIGMA_X_SD)
    ) < state.MIN_SIGMA_X:
        pass
    beta = rng.lognormal(0, buffet.LOG_BETA_SD)
    return np.array([rng.exponential(), beta, sigma_x, rng.exponential() ** -0.5, background])


def draw_values(rng, n, hyper, n_levels):
    Z = IBP(*hyper[:2]).sample(n, rng).T
    amounts = rng.integers(1, n_levels + 1, Z.shape) if n_levels else rng.normal(size=Z.shape)
    return rng.permutation(Z * amounts.astype(float))


def draw_data(rng, values, hyper, d):
    k, n = values.shape
    signal = values.T @ rng.normal(0, hyper[3], (k, d)) + rng.normal(0, hyper[4], d)
    return signal + rng.normal(0, hyper[2], (n, d))


def draw_spread(rng, prior):
    return (prior[1] / rng.gamma(prior[0])) ** 0.5


def draw_uneven(rng, n, n_levels, floors, background):
    """A state with a scale for each feature and a noise for each column, as keyword arguments."""
    noise = 0 * floors
    while (noise <= floors).any():
        mean = rng.normal(np.log(state.MEDIAN_SIGMA_X), state.LOG_SIGMA_X_SD)
        noise_prior = np.array([mean, draw_spread(rng, state.NOISE_SPREAD_PRIOR)])
        noise = rng.lognormal(*noise_prior, len(floors))
    hyper, spread = draw_hyper(rng, background), draw_spread(rng, state.SCALE_SPREAD_PRIOR)
    hyper[2] = 1.0
    values = draw_values(rng, n, hyper, n_levels)
    return {
        "values": values,
        "hyper": hyper,
        "scales": rng.lognormal(0, spread, len(values)),
        "scale_spread": spread,
        "noise": noise,
        "noise_prior": noise_prior,
    }


def draw_uneven_data(rng, drawn):
    weighted = drawn["values"] * drawn["scales"][:, None]
    return draw_data(rng, weighted, drawn["hyper"], len(drawn["noise"])) * drawn["noise"]


def draw_correlated(rng, n, n_levels, sigma_x, background):
    """A state under correlated noise, as keyword arguments."""
    drawn = draw_uneven(rng, n, n_levels, np.zeros(1), background)
    drawn["hyper"][2] = sigma_x
    return {name: drawn[name] for name in ("values", "hyper", "scales", "scale_spread")}


def draw_scores(rng, drawn, scale, dof, incomplete, error_roots):
    """The rows' true scores, and those that are seen: the `incomplete` rows have further errors."""
    root = np.linalg.cholesky(invwishart(dof, scale).rvs(random_state=rng))
    weighted = drawn["values"] * drawn["scales"][:, None]
    true = draw_data(rng, weighted, drawn["hyper"], len(scale)) @ root.T / drawn["hyper"][2]
    seen = true.copy()
    seen[incomplete] += (error_roots @ rng.normal(size=(len(incomplete), len(scale), 1)))[..., 0]
    return true, Scores(seen, seen, incomplete, error_roots)
