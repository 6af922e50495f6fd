"""The filters against enumerated posteriors, with too few particles to hold them.

A particle's weight times the evidence estimate is unbiased for its state's joint probability. That
is tested over many runs, with and without rejuvenation and a window.
"""

import copy
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from exactness import LIMIT, canonical
from mixture.cases import ALL_CASES, CASES, exact_posterior
from scipy.special import logsumexp

from latentia import StreamingFeatures, StreamingMixture
from latentia import likelihoods as L
from latentia.data.schema import Schema
from latentia.inference.particle_filter import Plan
from latentia.models.features.linear.units import Units
from latentia.models.features.streaming.filter import FeatureFilter
from latentia.models.features.streaming.view import FeatureView
from latentia.models.mixture.choice import auto
from latentia.models.mixture.streaming.encoding import StreamLayout
from latentia.models.mixture.streaming.filter import MixtureFilter
from latentia.priors import CRP, IBP
from tests.features_linear.test_exact_moves import log_likelihood

SETTINGS = {
    "plain": Plan(3, False, 0, None),
    "one particle": Plan(1, False, 0, None),
    "rejuvenated": Plan(3, False, 1, None),
    "windowed": Plan(3, False, 1, 2),
}


def assert_unbiased(estimates, exact):
    estimates = np.array(estimates)
    error = estimates.std(axis=0) / len(estimates) ** 0.5
    assert 0 < error[0] < 0.05 * exact[0], "the test has no power"
    assert (np.abs(estimates.mean(axis=0) - exact) <= LIMIT * error + 1e-9).all()


def runs(rng, fresh, table, n):
    """Finished filters. Rejuvenation begins after two rows."""
    for _ in range(n):
        f = copy.deepcopy(fresh)
        f.rng, f.due = rng, 2
        f.take(f.encode(table))
        yield f


@pytest.mark.parametrize("name", CASES)
def test_with_room_for_every_partition_the_mixture_is_exact(name):
    X, likelihood, _ = CASES[name]
    exact = exact_posterior(name, CRP(1.3))
    model = StreamingMixture(likelihood=likelihood, alpha=1.3, random_state=0)
    posterior = model.partial_fit(X[:1]).partial_fit(X[1:]).posterior_
    total = logsumexp([*exact.values()])
    assert model.log_evidence_ == pytest.approx(total)
    assert len(posterior) == len(exact)
    expected = [exact[canonical(z)] - total for z in posterior.assignments]
    np.testing.assert_allclose(np.log(posterior.draw_weights), expected, atol=1e-8)
    np.testing.assert_array_equal(posterior.counts, posterior.assignments.max(axis=1) + 1)


def test_a_rows_report_is_exact():
    X, likelihood, _ = CASES["gaussian"]
    exact = exact_posterior("gaussian", CRP(1.3))
    z, weights = np.array([*exact]), np.exp([*exact.values()])
    model = StreamingMixture(likelihood=likelihood, alpha=1.3, random_state=0).fit(X[:-1])
    density, novelty = model.score_samples(X[-1:]), model.novelty(X[-1:])
    said = model.update(X[-1:]).iloc[0]
    alone = z[:, -1] > z[:, :-1].max(axis=1)
    assert said["novelty"] == pytest.approx(np.average(alone, weights=weights))
    assert said["count"] == pytest.approx(np.average(z.max(axis=1) + 1, weights=weights))
    assert (said["surprise"], said["novelty"]) == pytest.approx((-density[0], novelty[0]))
    assert model.log_evidence_ == pytest.approx(-model.history_["surprise"].sum())


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *(("gaussian with a gap", setting) for setting in SETTINGS),
        ("multinomial with a gap", "rejuvenated"),
        ("categorical", "one particle"),
    ],
)
def test_the_mixtures_evidence_is_unbiased(rng, monkeypatch, name, setting):
    monkeypatch.setattr("latentia.inference.particle_filter.MAX_BOOST", 1)
    table, exact = pd.DataFrame(ALL_CASES[name][0]), exact_posterior(name, CRP(1.3))
    layout = auto.bind(ALL_CASES[name][1], table[:1], is_stream=True).layout
    fresh = MixtureFilter(SETTINGS[setting], rng, StreamLayout(layout.parts, layout.schema), 1.3)
    fresh.start(table[:1])
    total = logsumexp([*exact.values()])

    def statistics(z, counts, weights):
        return [weights.sum(), weights @ counts, weights @ (z[:, -1] == z[:, -2])]

    estimates = []
    for f in runs(rng, fresh, table, 300):
        z = f.ancestry.paths(np.arange(len(f.counts)))[0]
        estimates.append(statistics(z, f.counts, f.weights * np.exp(f.log_evidence - total)))
    z = np.array([*exact])
    assert_unbiased(estimates, statistics(z, z.max(axis=1) + 1, np.exp([*exact.values()] - total)))


def test_the_greedy_learner_takes_the_likeliest_cluster_each_time():
    X, likelihood, log_marginal = CASES["gaussian"]
    z = ()
    for n in range(1, len(X) + 1):

        def log_joint(z, n=n):
            fits = (log_marginal(X[:n][np.equal(z, k)]) for k in set(z))
            return CRP(1.3).log_prob(z) + sum(fits)

        z = max(((*z, k) for k in range(max(z, default=-1) + 2)), key=log_joint)
    model = StreamingMixture(likelihood=likelihood, alpha=1.3, greedy=True).fit(X)
    assert tuple(model.labels_) == tuple(model.history_["cluster"]) == z
    assert len(set(z)) > 1


def test_a_late_category_counts_as_if_it_had_been_known():
    table = pd.DataFrame({"kind": [*"aabac"]})
    late, early = (
        StreamingMixture(likelihood=L.Categorical(0.5), alpha=1.0).fit(rows)
        for rows in (table, table[::-1])
    )
    assert late.log_evidence_ == pytest.approx(early.log_evidence_)
    assert list(late.components_) == ["kind=a", "kind=b", "kind=c"]


IMAGES = np.array([[1.2, 0.1], [np.nan, -1.0], [-0.2, -1.1]])
HYPER = np.array([0.5, 1.6, 0.7, 1.2, 1.5])


def feature_statistics(matrices, weights):
    each = [[1, Z.shape[1], Z[-1].sum(), (Z[-1] & Z[-2]).sum()] for Z in matrices]
    return weights @ np.array(each)


@cache
def exact_features(offset):
    """Every class of up to 8 features."""
    histories = [h for h in product([False, True], repeat=3) if any(h)]
    classes = (c for k in range(9) for c in combinations_with_replacement(histories, k))
    matrices = [np.array(columns, dtype=bool).reshape(-1, 3).T for columns in classes]
    prior = IBP(*HYPER[:2])
    logs = [prior.log_prob(Z) + log_likelihood(IMAGES, 1.0 * Z.T, HYPER, offset) for Z in matrices]
    return logsumexp(logs), feature_statistics(matrices, np.exp(logs - logsumexp(logs)))


@pytest.mark.parametrize(
    ("setting", "offset"), [*((setting, False) for setting in SETTINGS), ("rejuvenated", True)]
)
def test_the_feature_filters_evidence_is_unbiased(rng, monkeypatch, setting, offset):
    monkeypatch.setattr("latentia.inference.particle_filter.MAX_BOOST", 2)
    (total, exact), units = exact_features(offset), Units(np.zeros(2), np.ones(2), 1.0, np.ones(2))
    fresh = FeatureFilter(
        SETTINGS[setting], rng, Schema.of(range(2)), units, HYPER, np.zeros(4, bool), offset, False
    )
    fresh.start(table := pd.DataFrame(IMAGES))
    estimates = [
        feature_statistics(
            FeatureView(f).posterior.features, f.weights * np.exp(f.log_evidence - total)
        )
        for f in runs(rng, fresh, table, 600)
    ]
    assert_unbiased(estimates, exact)


def test_many_particles_give_the_features_posterior_in_the_datas_units():
    (total, exact), scales = exact_features(False), {"sigma_x": 7.0, "sigma_a": 12.0}
    model = StreamingFeatures(alpha=0.5, beta=1.6, offset=False, n_particles=20_000, **scales)
    posterior = model.set_params(random_state=0).fit(10 * IMAGES).posterior_
    assert model.log_evidence_ == pytest.approx(total - 5 * np.log(10), abs=0.03)
    found = feature_statistics(posterior.features, posterior.draw_weights)
    np.testing.assert_allclose(found, exact, atol=0.04)
