"""Draws from the linear-Gaussian model, in the sampler's units."""

import numpy as np

from latentia.models.features import buffet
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
