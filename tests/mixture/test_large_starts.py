"""Starts that grow from a sample to all the rows."""

import numpy as np
import pytest
from mixture.cases import model_and_rows

from latentia import likelihoods as L
from latentia.models.mixture.chain import rival_starts, start
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.newcomers import seat_newcomers
from latentia.models.mixture.chain.restaurant import count_statistics


def chain_at(rng, model, seen, labels):
    state = start.staged_start(rng, model, seen, 0) | {"labels": labels}
    chain = CollapsedChain(model, seen, state, rng)
    for _ in range(30):
        chain.update_given_labels()
    return chain


def test_newcomers_answers_get_latent_values_like_those_of_their_cluster(rng):
    answers = 1.0 * (1.5 * rng.normal(size=(2600, 1)) + rng.normal(size=(2600, 6)) > 0)
    answers[::40, 0] = np.nan
    model, seen = model_and_rows(answers, L.LatentGaussian())
    first, others = (model.layout.take(seen, cut) for cut in (slice(600), slice(600, None)))
    chain = chain_at(rng, model, first, np.zeros(600))
    r = chain.restaurant
    known = r.stats
    labels, rows, is_sure = seat_newcomers(rng, r, others)
    assert not is_sure.any()
    added = count_statistics(model.layout, rows, labels, len(r.sizes))
    np.testing.assert_allclose(r.stats.sum(axis=0), known.sum(axis=0) + added.sum(axis=0))
    old, new = (np.cov(x[:, :6].T) for x in (chain.rows.x, rows.x))
    assert new.mean() == pytest.approx(old.mean(), rel=0.2)


@pytest.mark.parametrize("is_one_blob", [True, False])
def test_fewer_clusters_are_taken_unless_they_predict_worse(rng, is_one_blob):
    """No mixture with one covariance finds a tight cluster inside a wide one."""
    labels = rng.integers(8 if is_one_blob else 2, size=1600)
    X = rng.normal(size=(1600, 3)) * (1 if is_one_blob else 1 + 9 * labels[:, None])
    model, seen = model_and_rows(X, L.LatentGaussian())
    first, held_out = (model.layout.take(seen, cut) for cut in (slice(800), slice(800, None)))
    chain = rival_starts.try_fewer_clusters(chain_at(rng, model, first, labels[:800]), held_out)
    assert (chain.restaurant.sizes > 80).sum() == (1 if is_one_blob else 2)
