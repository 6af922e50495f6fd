"""Predictions sum out a new row's values. Here the sums are done in full."""

from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, norm, poisson

from latentia.models.features.linear.predict import Explanation, Predictor
from latentia.models.features.linear.statistics import CONTINUOUS
from latentia.models.features.linear.units import Units


def predictor_of(e, copies=1):
    ones = np.ones(e.images.shape[1])
    return Predictor([e] * copies, Units(0 * ones, ones, 1.0, ones))


@pytest.mark.parametrize("n_levels", [1, 2, CONTINUOUS])
def test_predictions_match_a_sum_over_all_values(rng, n_levels):
    images, rates = rng.normal(size=(3, 4)), np.array([0.3, 0.6])
    new_rate = 0.05 if n_levels == 1 else 1e-12
    e = Explanation(images, 0.02 * np.eye(3) + 0.01, rates, new_rate, 0.7, 1.1, n_levels)
    x = images[0] + images[2] + rng.normal(size=4) * [0.7, 0.7, 0.7, np.nan]
    on = np.arange(1.0, n_levels + 1) if n_levels else np.linspace(-5, 5, 100)
    chances = np.full(len(on), 1 / len(on)) if n_levels else norm.pdf(on) * (on[1] - on[0])
    options = [[(0.0, 1 - r), *zip(on, r * chances, strict=True)] for r in rates]
    values, priors = np.array(list(product(*options))).transpose(2, 0, 1)
    w, own = np.insert(values, 0, 1.0, axis=1), np.arange(6)[:, None]
    sd = np.sqrt(0.7**2 + np.einsum("gk,kl,gl->g", w, e.covariance, w) + own * 1.1**2)
    log_joint = norm.logpdf(x[:3], (w @ images)[:, :3], sd[..., None]).sum(axis=2)
    log_joint += np.log(priors).sum(axis=1) + poisson.logpmf(own, new_rate)
    posterior = np.exp(log_joint - logsumexp(log_joint))

    predictor = predictor_of(e)
    density, novelty = predictor.density_and_novelty(x[None])
    assert density[0] == pytest.approx(logsumexp(log_joint), abs=0.03)
    assert novelty[0] == pytest.approx(posterior[1:].sum(), abs=0.005)
    found = predictor.expected_values(x[None], presence=False)[0]
    np.testing.assert_allclose(found, posterior.sum(axis=0) @ values, atol=0.04)


@pytest.mark.parametrize("n_columns", [8, 400])
def test_many_features_of_uneven_scales_and_columns_match_enumeration(rng, n_columns):
    k, noise = 12, rng.lognormal(0, 1, n_columns)
    images = noise * rng.normal(0, 2.5 / n_columns**0.5, (1 + k, n_columns))
    rates, covariance = rng.uniform(0.05, 0.5, k), 0.1 / n_columns * np.eye(1 + k)
    e = Explanation(images, covariance, rates, 0.02, 0.8, 0.5, 1, noise, 0.6)
    w = np.insert(list(product((0.0, 1.0), repeat=k)), 0, 1.0, axis=1)
    log_prior = np.log(np.where(w[:, 1:], rates, 1 - rates)).sum(axis=1)
    scales = np.linspace(-4, 4, 200)
    own = np.append(0, (0.5 * np.exp(scales)) ** 2)[:, None]
    chances = -np.expm1(-0.02) * softmax(norm.logpdf(scales, 0, 0.6))
    log_own = np.append(-0.02, np.log(chances))[:, None]
    for sd in (0.8, 0.9, 1.5):
        x = w[rng.choice(len(w), p=np.exp(log_prior))] @ images + sd * rng.normal(0, noise)
        x[-1] = np.nan
        variance = 0.8**2 + np.square(w) @ covariance.diagonal() + own
        squares = np.square((x - w @ images) / noise)[:, :-1].sum(axis=1)
        misfit = (n_columns - 1) * np.log(2 * np.pi * variance) + squares / variance
        log_joint = log_prior + log_own - misfit / 2 - np.log(noise[:-1]).sum()
        posterior = softmax(log_joint)

        density, novelty = predictor_of(e, 16).density_and_novelty(x[None])
        assert density[0] == pytest.approx(logsumexp(log_joint), abs=0.15)
        assert novelty[0] == pytest.approx(posterior[1:].sum(), abs=0.02)
        found = predictor_of(e).expected_values(x[None], presence=True)[0]
        np.testing.assert_allclose(found, posterior.sum(axis=0) @ w[:, 1:], atol=0.1)


def test_sparse_real_values_match_a_sum_over_their_supports(rng):
    k, images, rates = 9, rng.normal(size=(10, 8)), rng.uniform(0.05, 0.9, 9)
    e = Explanation(images, np.zeros((1 + k, 1 + k)), rates, 1e-12, 0.5, 1.0, CONTINUOUS)
    A, terms, means = images[1:, :-1], [], []
    X = images[0] + (rng.random((20, k)) < rates) * rng.normal(size=(20, k)) @ images[1:]
    X += rng.normal(0, 0.5, X.shape)
    X[:, -1], x = np.nan, (X - images[0])[:, :-1]
    for has in map(np.array, product((False, True), repeat=k)):
        covariance = A[has].T @ A[has] + 0.25 * np.eye(7)
        log_prior = np.log(np.where(has, rates, 1 - rates)).sum()
        terms.append(log_prior + multivariate_normal(cov=covariance).logpdf(x))
        means.append(has * (x @ np.linalg.solve(covariance, A.T)))
    values = np.einsum("sn,snk->nk", softmax(terms, axis=0), means)

    predictor = predictor_of(e, 16)
    found = predictor.density_and_novelty(X)[0]
    assert np.abs(found - logsumexp(terms, axis=0)).mean() < 0.08
    assert np.abs(predictor_of(e).expected_values(X, presence=False) - values).mean() < 0.04
    mean, std = (moment[:, -1] for moment in predictor.moments(X, with_std=True))
    assert np.abs((mean - images[0, -1] - values @ images[1:, -1]) / std).mean() < 0.08


def test_many_dense_features_impute_as_the_gaussian_that_they_are(rng):
    images, rates = rng.normal(size=(61, 30)), np.full(60, 1 - 1e-9)
    e = Explanation(images, np.zeros((61, 61)), rates, 1e-12, 1.0, 1.0, CONTINUOUS)
    covariance = images[1:].T @ images[1:] + np.eye(30)
    X = rng.multivariate_normal(images[0], covariance, 20)
    X[:, 0] = np.nan
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:])
    sd = np.sqrt(covariance[0, 0] - slopes @ covariance[0, 1:])
    mean, std = (moment[:, 0] for moment in predictor_of(e, 16).moments(X, with_std=True))
    np.testing.assert_allclose(mean, images[0, 0] + (X - images[0])[:, 1:] @ slopes, atol=0.1 * sd)
    np.testing.assert_allclose(std, sd, rtol=0.15)
    exact = multivariate_normal(images[0, 1:], covariance[1:, 1:]).logpdf(X[:, 1:])
    np.testing.assert_allclose(predictor_of(e).density_and_novelty(X)[0], exact, atol=1e-3)
