"""Geweke tests of the moves for alpha and for each likelihood's hyperparameters."""

import numpy as np
import pandas as pd
import pytest
from exactness import assert_geweke

from calibration.mixture import draw_hyper, layout_for, simulate
from latentia import likelihoods as L
from latentia.inference.concentration import draw_concentration
from latentia.likelihoods.protocol import NORMAL
from latentia.models.mixture.chain.restaurant import MixtureModel, Restaurant, count_statistics
from latentia.priors import CRP, FiniteClasses
from latentia.priors.seating import Seating

LABELS = np.array([0, 0, 1], dtype=np.int32)
KINDS = [
    L.Bernoulli,
    L.Categorical,
    L.Multinomial,
    L.Poisson,
    L.SphericalGaussian,
    L.DiagonalGaussian,
    L.Gaussian,
]


@pytest.mark.parametrize("kind", KINDS)
def test_likelihood_hyperparameters(rng, kind):
    layout = layout_for({(0, 1): kind()})
    model = MixtureModel(layout, 1.0)
    priors = [h for prior in layout.priors for h in prior]

    def step(rng, hyper, X):
        stats = count_statistics(layout, layout.encode(pd.DataFrame(X)), LABELS, 2)
        restaurant = Restaurant(model, 1.0, hyper[layout.learned], stats)
        for _ in range(3):
            restaurant.update_hyperparameters(rng)
        return restaurant.clusters.hyper

    def statistics(hyper):
        x = {j: hyper[j] if priors[j].prior == NORMAL else np.log(hyper[j]) for j in layout.learned}
        squares = {f"square {j}": (value - priors[j].centre) ** 2 for j, value in x.items()}
        return x | squares

    assert_geweke(
        rng,
        lambda rng: draw_hyper(rng, layout),
        lambda rng, hyper: simulate(rng, layout, hyper, LABELS),
        step,
        statistics,
        n=5000,
        min_ess=100,
    )


@pytest.mark.parametrize(("discount", "limit"), [(0.0, 0), (0.5, 0), (0.0, 4)])
def test_alpha(rng, discount, limit):
    def draw_sizes(rng, alpha):
        prior = FiniteClasses(alpha, limit) if limit else CRP(alpha, discount)
        return np.bincount(prior.sample(12, rng)).astype(float)

    assert_geweke(
        rng,
        lambda rng: rng.exponential(),
        draw_sizes,
        lambda rng, alpha, sizes: draw_concentration(
            rng, Seating(alpha, discount, 1.0 * limit), sizes
        ),
        lambda alpha: {"alpha": alpha, "log": np.log(alpha)},
    )
