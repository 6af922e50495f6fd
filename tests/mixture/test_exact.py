"""Each move alone, against the enumerated posterior."""

from dataclasses import replace

import numpy as np
import pytest
from exactness import assert_visits_match, canonical, partitions
from mixture.cases import ALL_CASES, CASES, exact_posterior, model_and_rows
from scipy import stats
from scipy.special import gammaln, logsumexp

from latentia import likelihoods as L
from latentia.models.mixture.chain.collapsed import CollapsedChain
from latentia.models.mixture.chain.start import staged_start
from latentia.models.mixture.shards.chain import ShardedChain, sharded_start
from latentia.models.mixture.shards.local import LocalShards
from latentia.priors import CRP, FiniteClasses

PRIORS = {
    "pitman-yor": ({"discount": 0.4}, CRP(1.3, 0.4)),
    "finite": ({"n_components": 3}, FiniteClasses(1.3, 3)),
}


def collapsed(rng, name, **prior):
    model, rows = model_and_rows(*ALL_CASES[name][:2], **prior)
    return CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng)


def sharded(rng, name, **prior):
    model, rows = model_and_rows(*ALL_CASES[name][:2], **prior)
    shards = LocalShards(model, rows, 2)
    return ShardedChain(model, shards, sharded_start(rng, model, shards, 0), rng)


def labels_of(chain):
    if isinstance(chain, CollapsedChain):
        return chain.labels
    return np.concatenate([at.labels for at in chain.positions])


def visits(chain, step, n):
    visited = []
    for _ in range(n):
        step()
        visited.append(canonical(labels_of(chain)))
    return visited


@pytest.mark.parametrize("name", ALL_CASES)
def test_gibbs_alone(rng, name):
    chain = collapsed(rng, name)
    assert_visits_match(visits(chain, chain.gibbs, 12_000), exact_posterior(name, CRP(1.3)))


@pytest.mark.parametrize("name", CASES)
def test_split_merge_alone(rng, name):
    chain = collapsed(rng, name)
    chain.attempts = 16  # so little effort for each that large merges are screened, as splits are
    assert_visits_match(visits(chain, chain.split_merge, 12_000), exact_posterior(name, CRP(1.3)))


@pytest.mark.parametrize("move", ["gibbs", "split_merge"])
@pytest.mark.parametrize("prior", PRIORS)
def test_other_priors(rng, prior, move):
    options, exact = PRIORS[prior]
    chain = collapsed(rng, "gaussian", **options)
    visited = visits(chain, getattr(chain, move), 20_000)
    assert_visits_match(visited, exact_posterior("gaussian", exact))


@pytest.mark.parametrize("name", CASES)
def test_log_joint_is_exact(rng, name):
    chain, exact = collapsed(rng, name), exact_posterior(name, CRP(1.3))
    for _ in range(20):
        chain.sweep(1.0)
        assert chain.draw().log_joint == pytest.approx(exact[canonical(chain.labels)], abs=1e-9)


@pytest.mark.parametrize("name", ALL_CASES)
def test_blocked_step_keeps_the_posterior(rng, name):
    """It cannot change the number of clusters, so a window of collapsed Gibbs does now and then."""
    chain = sharded(rng, name, discount=0.3)
    chain.stride = 2

    def step():
        chain.reseat_window()
        chain.blocked_gibbs()

    exact = exact_posterior(name, CRP(1.3, 0.3))
    assert_visits_match(visits(chain, step, 3000), exact, min_ess=300)


@pytest.mark.parametrize("is_sure", [None, [[1, 0], [0, 1, 0]]])
def test_blocked_step_alone(rng, is_sure, monkeypatch):
    """It moves among the partitions with as many clusters as it starts with."""
    monkeypatch.setattr("latentia.models.mixture.shards.chain.TURNS", 2)  # the sure rows' two turns
    model, rows = model_and_rows(*CASES["gaussian"][:2], discount=0.3)
    state = {"labels": np.array([0, 0, 1, 1, 1]), "alpha": 1.3, "learned": np.zeros(0)}
    state["latent"], state["is_sure"] = [np.zeros(0)] * 2, is_sure and [*map(np.packbits, is_sure)]
    chain = ShardedChain(model, LocalShards(model, rows, 2), state, rng)
    chain.stride = 2
    exact = {z: w for z, w in exact_posterior("gaussian", CRP(1.3, 0.3)).items() if max(z) == 1}
    assert_visits_match(visits(chain, chain.blocked_gibbs, 8000), exact, min_ess=100)


@pytest.mark.parametrize("likelihood", [L.Gaussian(), L.LatentGaussian()])
def test_a_row_with_gaps_is_never_beyond_doubt(rng, likelihood):
    X = rng.normal(size=(2000, 3)) + 50 * rng.integers(2, size=(2000, 1))
    X[:10, 0] = np.nan
    model, rows = model_and_rows(X, likelihood)
    model = replace(model, layout=model.layout.frozen(model.layout.start[None]))
    shards = LocalShards(model, rows, 2)
    chain = ShardedChain(model, shards, sharded_start(rng, model, shards, 0), rng)
    for _ in range(2):
        is_sure = chain.positions[0].is_sure
        assert not is_sure[:10].any()
        assert is_sure[10:].mean() > 0.9
        chain.blocked_gibbs(marks=True, visits_all=True)


@pytest.mark.parametrize("prior", PRIORS)
def test_sharded_split_merge(rng, prior):
    """Its anchors share a shard, so it needs a little Gibbs to reach every partition."""
    options, exact = PRIORS[prior]
    chain = sharded(rng, "gaussian", **options)

    def step():
        chain.split_merge(effort_share=3.0)
        if rng.random() < 0.3:
            chain.reseat_window()

    assert_visits_match(visits(chain, step, 2000), exact_posterior("gaussian", exact), min_ess=200)


def test_values_within_intervals(rng):
    """A cluster's marginal is a multivariate t, integrated over its rows' rounding intervals."""
    X = np.array([[0.0], [2.0], [2.0], [2.0]])
    model, rows = model_and_rows(X, L.Gaussian(mean=1.0, kappa=0.5, dof=3.0), alpha=1.0)
    assert model.layout.rounding[0] * model.layout.parts[0].unit[0] == pytest.approx(2.0)
    chain = CollapsedChain(model, rows, staged_start(rng, model, rows, 0), rng)
    chain.restaurant.clusters.hyper[model.layout.learned] = 0.02
    variance = 0.02 * X.var()

    nodes, weights = np.polynomial.legendre.leggauss(24)

    def log_marginal(x):
        grid = np.stack(np.meshgrid(*[nodes] * len(x), indexing="ij"), -1).reshape(-1, len(x))
        mass = np.prod(np.meshgrid(*[weights] * len(x), indexing="ij"), axis=0).ravel()
        shape = variance * (2 + np.eye(len(x)))
        return logsumexp(stats.multivariate_t.logpdf(x + grid, np.ones(len(x)), shape, 3), b=mass)

    fits = {}
    exact = {}
    for z in partitions(4):
        blocks = [tuple(X[np.equal(z, k), 0]) for k in set(z)]
        fits |= {block: log_marginal(np.array(block)) for block in blocks if block not in fits}
        exact[z] = sum(fits[block] + gammaln(len(block)) for block in blocks)

    def step():
        chain.gibbs()
        chain.redraw_cells()

    assert_visits_match(visits(chain, step, 8000), exact, min_ess=300)


@pytest.mark.parametrize("k", [2, 3])
def test_merge_and_split_moves_a_full_finite_mixture(rng, k):
    model, rows = model_and_rows(*CASES["gaussian"][:2], n_components=k)
    state = {"labels": np.arange(5) % k, "alpha": 1.3, "learned": np.zeros(0), "latent": []}
    chain = CollapsedChain(model, rows, state, rng)
    exact = exact_posterior("gaussian", FiniteClasses(1.3, k))
    full = {z: weight for z, weight in exact.items() if max(z) == k - 1}
    assert_visits_match(visits(chain, chain.merge_and_split, 5000), full, min_ess=300)
