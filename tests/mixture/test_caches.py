"""What `LatentGaussian` caches for each cluster gives the densities that it stands for."""

import numpy as np
import pytest
from mixture.cases import model_and_rows
from scipy.special import logsumexp

from latentia import likelihoods as L
from latentia.compute.simd import WIDTH
from latentia.likelihoods.clusters import refresh, score_rows
from latentia.likelihoods.latent.kernels import WEIGHTS
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.start import staged_start


@pytest.fixture(params=[2, 3])
def chain(rng, request):
    X = rng.normal(size=(200, 1)) + rng.normal(size=(200, request.param))
    X[::7, 0] = np.nan
    model, rows = model_and_rows(X, L.LatentGaussian(), split_merge=False)
    chain = CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng)
    chain.gibbs()
    return chain


def test_following_moved_rows_is_as_good_as_refreshing(chain):
    c = chain.restaurant.clusters
    followed = c.tables.copy()
    refresh(c, 0, len(c.tables))
    assert followed == pytest.approx(c.tables, rel=1e-7, abs=1e-9)


def test_an_unknown_weight_is_summed_out(chain):
    c, part = chain.restaurant.clusters, chain.layout.parts[0]
    rows = chain.layout.warped(c.hyper, chain.seen)[0]
    scores = np.zeros((WIDTH + 1, 200, len(c.tables), WIDTH))
    for own, weight in zip(scores, [*WEIGHTS, np.nan], strict=True):
        rows.x[:, part.at_weight] = weight
        score_rows(c, rows, own)
    [components] = chain.layout.components(c.hyper, chain.restaurant.stats)
    prior = part._log_weight_prior(part._latent(components))
    assert pytest.approx(scores[-1], rel=1e-9) == logsumexp(scores[:-1].T + prior, axis=-1).T
