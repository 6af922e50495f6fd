"""The shortcuts of the blocked step, against the probabilities that they stand for."""

import numpy as np
import pandas as pd
import pytest
from mixture.cases import model_and_rows
from scipy import stats
from scipy.special import softmax

from latentia import likelihoods as L
from latentia.likelihoods.clusters import score_rows
from latentia.likelihoods.latent.kernels import WEIGHTS
from latentia.likelihoods.protocol import SIZE
from latentia.models.mixture.chain import blocked
from latentia.models.mixture.chain.newcomers import seat_newcomers
from latentia.models.mixture.chain.restaurant import Restaurant, count_statistics

COPIES = 4000


def seated(rng, model, seen):
    layout = model.layout
    r = Restaurant(model, 1.0, layout.start[layout.learned], np.zeros((0, layout.n_stats)))
    return seat_newcomers(rng, r, seen).rows


def assert_drawn_from(counts, probabilities):
    tails = stats.binom(counts.sum(axis=1, keepdims=True), probabilities)
    assert np.minimum(tails.cdf(counts), tails.sf(counts - 1)).min() > 1e-6


@pytest.mark.parametrize("tail", [0, -1])
def test_weights_follow_their_odds_at_every_distance(rng, tail):
    X = np.vstack([rng.normal(size=(300, 3)), np.geomspace(0.05, 12, 12)[:, None] * [1, 1, -1]])
    model, seen = model_and_rows(X, L.LatentGaussian())
    layout, hyper = model.layout, model.layout.start.copy()
    layout.parts[0].set_tail(hyper, tail)
    rows = seated(rng, model, seen)
    rows.x[:, 3] = 1.0
    known = count_statistics(layout, rows, np.repeat(np.int32([0, -1]), [300, 12]), 1)
    drawn = blocked.draw_parameters(rng, layout, hyper, known, 0.0, np.array([0]))
    log_odds = np.zeros((12, len(WEIGHTS)))
    for g, weight in enumerate(WEIGHTS):
        rows.x[:, 3] = weight
        alone = count_statistics(layout, rows, np.int32([-1] * 300 + [*range(12)]), 12)
        log_odds[:, g] = alone @ drawn.eta[0, :, 0]

    copies = np.repeat(np.arange(300, 312), COPIES)
    seen, rows = (layout.take(r, copies) for r in (seen, rows))
    seen.gappy[:], labels = False, np.zeros(len(copies), np.int32)
    blocked.redraw_latents(rng, layout, layout.clusters(hyper), drawn, seen, rows, labels)
    counts = (rows.x[:, 3].reshape(12, -1, 1) == WEIGHTS).sum(axis=1)
    assert_drawn_from(counts, softmax(log_odds, axis=1))


def test_repeated_counts_are_dealt_one_by_one(rng, monkeypatch):
    monkeypatch.setattr(blocked, "SCORED_AT_ONCE", 2)
    patterns, k = np.array([[1, 0, 0], [0, 2, 1], [9, 0, 30], [1, 1, 1], [0, 5, 0]]), 11
    which = rng.integers(len(patterns), size=5 * COPIES)
    model, seen = model_and_rows(pd.DataFrame(patterns[which]), L.DirichletMultinomial())
    layout, rows = model.layout, seated(rng, model, seen)
    labels = (2 * which + rng.integers(3, size=len(which))).astype(np.int32)
    known = count_statistics(layout, rows, labels, k) / 1000
    drawn = blocked.draw_parameters(rng, layout, layout.start, known, 0.0, np.arange(k))
    eta = drawn.eta.transpose(0, 2, 1).reshape(-1, layout.n_stats)[:k]
    fits = [
        stats.dirichlet_multinomial.logpmf(patterns, a, patterns.sum(1))
        for a in np.exp(eta[:, -3:])
    ]

    before, repeats = labels.copy(), blocked.Repeats.of(layout, seen)
    visits, is_free = blocked.Visits(3, 32), np.arange(len(labels)) % 32 != 3
    after = blocked.summed_step(rng, layout, drawn, visits, repeats, seen, rows, labels)
    assert (labels == before)[~is_free].all()
    np.testing.assert_allclose(after, count_statistics(layout, rows, labels, k))
    counts = np.bincount((k * which + labels)[is_free], minlength=5 * k).reshape(5, k)
    assert_drawn_from(counts, softmax(np.transpose(fits) + eta[:, SIZE], axis=1))


def test_looked_up_scores_of_counts_are_those_of_the_kernels(rng):
    X = rng.poisson(rng.gamma(0.5, 1, (300, 6)) * np.geomspace(0.1, 300, 300)[:, None]) * 1.0
    X[rng.random(X.shape) < 0.03] = np.nan
    model, seen = model_and_rows(X, L.DirichletMultinomial())
    layout, labels = model.layout, rng.integers(10, size=300, dtype=np.int32)
    known = count_statistics(layout, seated(rng, model, seen), labels, 11)
    scores = np.zeros((300, 2, 8))
    score_rows(layout.clusters(layout.start, known), seen, scores)
    [(part, x)], [components] = layout.split(seen), layout.components(layout.start, known)
    expected = scores.reshape(300, -1)[:, :11]
    np.testing.assert_allclose(part.log_probabilities(components, x), expected, atol=1e-7)
