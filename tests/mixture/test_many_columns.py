"""Clusters that are far apart, in so many columns that each column hardly shows them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import latentia
from latentia.data.typed_columns import TypedColumns
from latentia.likelihoods.latent import column_shapes
from latentia.models.mixture.binding import BoundTable
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.start import staged_start
from latentia.models.mixture.chain.tied_mixture import tied_mixture
from latentia.models.mixture.chain.tied_start import try_tied_clusters
from latentia.models.mixture.choice.groups import MAX_CORRELATED


def planted(n, d, k, distance, seed=0):
    """All pairs of means are `distance` standard deviations apart, under one covariance."""
    rng = np.random.default_rng(seed)
    truth, means = rng.integers(k, size=n), np.linalg.qr(rng.normal(size=(d, k)))[0].T
    root = np.linalg.cholesky(0.4 ** np.abs(np.subtract.outer(range(d), range(d))))
    return (distance / 2**0.5 * means[truth] + rng.normal(size=(n, d))) @ root.T, truth


def started(X, seed=0, likelihood="auto", **prior):
    table, _ = BoundTable.bind(X, likelihood, None, {"alpha": None} | prior)
    rng = np.random.default_rng(seed)
    state = staged_start(rng, table.model, table.rows, seed)
    return CollapsedChain(table.model, table.rows, state, rng)


@pytest.mark.parametrize("k", [1, 2, 6])
def test_em_finds_the_number_of_clusters_with_one_covariance(k):
    X, truth = planted(1500, 20, k, 7)
    labels = tied_mixture(np.random.default_rng(0), X * np.geomspace(1, 1e3, 20))
    assert labels.max() + 1 == k
    assert adjusted_rand_score(truth, labels) > 0.98


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("n", "d", "k", "distance", "likelihood"),
    [(600, 20, 2, 5, "auto"), (1500, 40, 4, 6, "auto"), (6000, 16, 3, 6, "gaussian")],
)
def test_every_chain_starts_with_the_clusters(n, d, k, distance, likelihood, seed):
    X, truth = planted(n, d, k, distance, seed)
    assert adjusted_rand_score(truth, started(X, seed, likelihood).labels) > 0.9


def test_a_finite_mixture_starts_with_no_more_than_its_classes():
    assert len(np.unique(started(planted(1000, 20, 5, 8)[0], n_components=3).labels)) == 3


def test_a_chain_keeps_clusters_that_differ_in_their_covariances():
    X, truth = planted(900, 12, 3, 30)
    X[truth == 0] = X[truth == 1].mean(axis=0) + 0.1 * planted(900, 12, 1, 0, 1)[0][truth == 0]
    chain = started(X)
    assert adjusted_rand_score(truth, chain.labels) > 0.95
    labels = chain.labels.copy()
    try_tied_clusters(chain)
    assert (chain.labels == labels).all()


@pytest.mark.slow
def test_normal_rows_of_many_columns_do_not_start_as_outliers():
    chain = started(planted(800, 60, 3, 12)[0], likelihood="latent")
    assert np.median(chain.rows.x[:, chain.layout.parts[0].at_weight]) == 1


def test_a_default_fit_finds_them_and_one_blob_stays_one():
    X, truth = planted(700, 24, 2, 5)
    fits = (latentia.CRPMixture(random_state=0, verbose=False).fit(x) for x in (X, X[truth == 0]))
    both, one = (model.labels_ for model in fits)
    assert adjusted_rand_score(truth, both) > 0.9
    assert not one.any()


def test_few_rows_for_many_related_columns():
    X, truth = planted(200, 24, 3, 7)
    model = latentia.CRPMixture(random_state=0, verbose=False, n_sweeps=100).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.9


def test_clusters_that_differ_along_a_shared_dimension(rng):
    loadings, scores = rng.normal(size=(3, 30)), rng.normal(size=(400, 3))
    scores[::2, 0] += 5.5
    X = scores @ loadings + rng.normal(size=(400, 30))
    model = latentia.CRPMixture(random_state=0, verbose=False, n_sweeps=100).fit(X)
    assert adjusted_rand_score(np.arange(400) % 2, model.labels_) > 0.9
    assert model.loadings_.shape[1] == 3


def test_many_idle_columns_seldom_seem_related_by_chance():
    """With a level for each column alone, about one table in five would have such a pair."""
    related, n_wrong = planted(200, 4, 1, 0)[0].cumsum(axis=1), 0
    for seed in range(1, 201):
        noise = np.random.default_rng(seed).normal(size=(200, 50))
        table = pd.DataFrame(np.hstack([related, noise]))
        found = column_shapes.are_related(TypedColumns(table), list(range(54)))
        assert found[:4].all()
        n_wrong += found[4:].any()
    assert n_wrong <= 200 * column_shapes.LEVEL


def test_one_more_column_leaves_the_answer_although_components_take_over():
    X, truth = planted(300, MAX_CORRELATED + 1, 3, 14)
    options = {"n_sweeps": 12, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}
    models = [latentia.CRPMixture(**options).fit(each) for each in (X[:, :-1], X)]
    assert [type(m.likelihood_).__name__ for m in models] == ["LatentGaussian", "LowRankGaussian"]
    assert all(adjusted_rand_score(truth, model.labels_) > 0.95 for model in models)
