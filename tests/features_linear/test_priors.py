from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from exactness import LIMIT, assert_visits_match
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import poisson

from latentia import InputError
from latentia.inference.matching import match_columns, pair_probes, recurrence
from latentia.models.features import buffet
from latentia.priors import IBP, BetaProcess, FiniteFeatures, left_order

matrices = arrays(bool, array_shapes(min_dims=2, max_dims=2, min_side=1, max_side=7))


def classes(n, most):
    histories = sorted(product((0, 1), repeat=n), reverse=True)[:-1]
    return [c for k in range(most + 1) for c in combinations_with_replacement(histories, k)]


def log_probs(prior, n, most):
    return {c: prior.log_prob(np.reshape(c, (len(c), n)).T) for c in classes(n, most)}


def as_class(Z):
    return tuple(map(tuple, left_order(Z).T.astype(int).tolist()))


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) <= LIMIT * np.std(values) / np.sqrt(len(values))


@pytest.mark.parametrize("beta", [1.0, 2.5])
def test_the_classes_of_each_count_sum_to_its_poisson_probability(beta):
    prior = IBP(0.9, beta)
    found = log_probs(prior, 3, 5)
    mass = np.bincount([len(c) for c in found], np.exp(list(found.values())))
    np.testing.assert_allclose(mass, poisson.pmf(range(6), prior.expected_count(3)))


def test_the_finite_prior_sums_to_one_and_knows_its_mean():
    prior = FiniteFeatures(1.3, 4, beta=2.0)
    found = log_probs(prior, 3, 5)
    mass = np.exp(list(found.values()))
    assert mass.sum() == pytest.approx(1)
    assert mass @ [len(c) for c in found] == pytest.approx(prior.expected_count(3))


@pytest.mark.parametrize("method", ["buffet", "histories", "beta_process"])
def test_each_construction_draws_from_log_prob(rng, method):
    prior = IBP(0.6, 2.0)
    draws = [as_class(prior.sample(2, rng, method=method)) for _ in range(5000)]
    assert_visits_match(draws, log_probs(prior, 2, 12))


@pytest.mark.parametrize("method", ["buffet", "histories", "beta_process"])
def test_each_construction_has_the_right_means_beyond_64_rows(rng, method):
    prior = IBP(3.0, 0.5)
    draws = [prior.sample(70, rng, method=method) for _ in range(400)]
    assert_mean([Z.shape[1] for Z in draws], prior.expected_count(70))
    assert_mean([Z[-1].sum() for Z in draws], 3.0)


def test_the_finite_prior_draws_from_log_prob(rng):
    prior = FiniteFeatures(1.5, 3, beta=2.0)
    draws = [as_class(prior.sample(2, rng)) for _ in range(4000)]
    assert_visits_match(draws, log_probs(prior, 2, 3))


@given(matrices)
def test_log_prob_ignores_order_and_is_the_finite_priors_limit(Z):
    rng, prior = np.random.default_rng(0), IBP(1.7, 0.6)
    shuffled = rng.permutation(rng.permutation(Z), axis=1)
    assert prior.log_prob(shuffled) == pytest.approx(prior.log_prob(Z))
    finite = FiniteFeatures(1.7, 10**6, 0.6)
    assert finite.log_prob(Z) == pytest.approx(prior.log_prob(Z), abs=1e-3)
    assert finite.expected_count(len(Z)) == pytest.approx(prior.expected_count(len(Z)), rel=1e-3)


def test_left_order_sorts_by_history_beyond_64_rows(rng):
    Z = np.zeros((200, 12), dtype=int)
    Z[:150, :9], Z[150:, :10] = 1, rng.random((50, 10)) < 0.5
    histories = [int("".join(map(str, column)), 2) for column in Z.T]
    found = [int("".join(map(str, column)), 2) for column in left_order(Z).T.astype(int)]
    assert found == sorted(filter(None, histories), reverse=True)


@pytest.mark.parametrize("method", ["size_biased", "stick_breaking"])
def test_the_beta_process_has_the_right_moments_and_truncation(rng, method):
    process = BetaProcess(2.0, 3.0)
    draws = [process.sample_weights(rng, method=method) for _ in range(2000)]
    assert_mean([w.sum() for w in draws], 2.0)
    assert_mean([(w**2).sum() for w in draws], 2.0 / (1 + 3.0))
    cut = [process.sample_weights(rng, method=method, tolerance=0.5).sum() for _ in range(2000)]
    assert 1.5 - LIMIT * np.std(cut) / 2000**0.5 < np.mean(cut) < 1.8


def test_the_posterior_continues_the_buffet(rng):
    posterior = BetaProcess(2.0, 1.5).posterior([[1, 0, 1], [1, 0, 0], [1, 0, 0]])
    np.testing.assert_allclose(posterior.expected_weights, [3 / 4.5, 1 / 4.5])
    rows = [posterior.sample(1, rng)[0] for _ in range(1500)]
    assert_mean([row[0] for row in rows], 3 / 4.5)
    assert_mean([row[2:].sum() for row in rows], 2.0 * 1.5 / 4.5)
    assert_mean([posterior.sample_weights(rng)[1] for _ in range(1500)], 1 / 4.5)


def test_no_rows_have_no_features():
    for method in ("buffet", "histories", "beta_process"):
        assert IBP(2).sample(0, 0, method=method).shape == (0, 0)
    assert IBP(2).log_prob(np.zeros((0, 0))) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: IBP(0), "alpha"),
        (lambda: BetaProcess(1, np.inf), "beta"),
        (lambda: FiniteFeatures(1, 2.5), "k must"),
        (lambda: IBP(1).sample(-1), "n must"),
        (lambda: IBP(1).sample(3, method="urn"), "method"),
        (lambda: IBP(1e9).sample(10**6), "memory"),
        (lambda: IBP(1).log_prob([[0, 2]]), "only 0 and 1"),
        (lambda: left_order([1, 0]), "2 dimensions"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("n", [5, 1000])
def test_the_samplers_kernels_agree_with_the_prior(n):
    prior, sizes = IBP(1.4, 2.2), np.array([3, 0, 1, 2])
    Z = np.arange(n)[:, None] < sizes
    assert buffet.log_buffet(sizes, 4, n, 1.4, 2.2, 1) == pytest.approx(prior.log_prob(Z))
    # Dropping the singletons divides by the probability that there are none.
    visible = prior.log_prob(Z[:, sizes > 1]) + n * buffet.singleton_rate(n, 1.4, 2.2)
    assert buffet.log_buffet(sizes, 4, n, 1.4, 2.2, 2) == pytest.approx(visible)


def test_features_are_followed_whatever_their_order():
    a, b, c = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0], [1, 1, 0, 0, 0, 0]], dtype=bool)
    reference = np.column_stack([a, b])
    draws = [np.column_stack([b, a]), c[:, None]]
    assert match_columns(reference, draws[0]).tolist() == [1, 0]
    found = recurrence(reference, draws)
    assert found.existence.tolist() == [1.0, 0.5]
    assert found.membership[:, 0].tolist() == [1, 1, 0.5, 0, 0, 0]
    np.testing.assert_array_equal(*pair_probes([reference, draws[0]]))
