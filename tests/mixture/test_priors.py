import numpy as np
import pytest
from exactness import assert_visits_match, canonical, partitions
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from latentia import InputError
from latentia.priors import CRP, FiniteClasses

PRIORS = [CRP(1.3), CRP(0.5, 0.6), FiniteClasses(2.0, 3)]


@pytest.mark.parametrize("prior", PRIORS)
def test_probabilities_sum_to_one_and_give_the_expected_count(prior):
    states = partitions(6)
    log_p = np.array([prior.log_prob(z) for z in states])
    assert logsumexp(log_p) == pytest.approx(0, abs=1e-12)
    assert np.exp(log_p) @ [max(z) + 1 for z in states] == pytest.approx(prior.expected_count(6))


@pytest.mark.parametrize("prior", PRIORS)
def test_samples_follow_log_prob(rng, prior):
    exact = {z: prior.log_prob(z) for z in partitions(4) if prior.log_prob(z) > -np.inf}
    assert_visits_match([tuple(prior.sample(4, rng)) for _ in range(10_000)], exact)


def test_a_known_value():
    assert CRP(2.0).log_prob(["a", "a", "b"]) == pytest.approx(np.log(1 / 3 * 2 / 4))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12), st.randoms())
def test_order_and_names_do_not_matter(labels, random):
    shuffled = canonical(random.sample(labels, len(labels)))
    assert CRP(0.7, 0.2).log_prob(shuffled) == pytest.approx(CRP(0.7, 0.2).log_prob(labels))


def test_the_finite_prior_tends_to_the_crp():
    z = [0, 0, 1, 2, 1, 0]
    gaps = [abs(FiniteClasses(1.5, k).log_prob(z) - CRP(1.5).log_prob(z)) for k in (10, 100, 10**6)]
    assert gaps[0] > gaps[1] > gaps[2] < 1e-5


@pytest.mark.parametrize(
    "call",
    [
        lambda: CRP(0),
        lambda: CRP(1, 1),
        lambda: FiniteClasses(1, 0),
        lambda: CRP(1).sample(-1),
        lambda: CRP(1).log_prob([[0]]),
    ],
)
def test_bad_input(call):
    with pytest.raises(InputError):
        call()
