"""Each move on the features behind choices leaves the posterior alone."""

from itertools import permutations

import numpy as np
import pytest
from exactness import LIMIT
from feature_moves import assert_keeps_the_joint
from scipy.special import logsumexp

from latentia.inference.diagnostics import r_hat_and_ess
from latentia.models.features.exchange import exchange
from latentia.models.features.similarity.choice_moves import flip_members, redraw_weight
from latentia.models.features.similarity.choice_sampler import ChoiceSampler, offered_pairs
from latentia.models.features.similarity.hyperparameters import LOG_SHAPE_SD
from latentia.priors import IBP

ITEMS, TRIALS = 5, 30
ORDERS = np.array([*permutations(range(ITEMS), 3)])
TASKS = pytest.mark.parametrize("odd_one_out", [False, True], ids=["anchored", "odd one out"])


def draw_chain(rng, odd_one_out, hyper=(2.0, 2.0, 0.6)):
    alpha, shape, scale = hyper
    features = IBP(alpha).sample(ITEMS, rng)
    features = features[:, features.sum(axis=0) > 1]
    weights = rng.gamma(shape, scale, features.shape[1])
    pairs = offered_pairs(ORDERS[rng.integers(len(ORDERS), size=TRIALS)], ITEMS, odd_one_out)
    appeals = ((features * weights) @ features.T).ravel()[pairs] + rng.gumbel(size=pairs.shape)
    sampler = ChoiceSampler(np.take_along_axis(pairs, np.argsort(-appeals), axis=1), ITEMS, {})
    return sampler.open({"members": features.T, "weights": weights, "hyperparameters": hyper}, rng)


def describe(chain):
    members, weights, hyper = chain.state().values()
    sizes = members.sum(axis=1)
    return {
        "count": len(sizes),
        "members": sizes.sum(),
        "squared sizes": (sizes**2).sum(),
        "weights": weights.sum() / hyper[2],
        "log weights": np.log(weights / hyper[2]).sum(),
        "fit": chain.log_likelihood(),
    }


def exchanging(*kind):
    def move(rng, chain):
        exchange(rng, chain.position, *(kind if rng.random() < 0.5 else kind[::-1]))

    return move


def for_each_feature(kernel):
    def move(rng, chain):
        for k in rng.permutation(chain.position.count[0]):
            kernel(rng, chain.position, k)

    return move


MOVES = {
    "birth and death": exchanging(0, 1),
    "replacement": exchanging(1, 1),
    "split and merge": exchanging(1, 2),
    "members": for_each_feature(flip_members),
    "weights": for_each_feature(redraw_weight),
}


@TASKS
@pytest.mark.parametrize("move", MOVES)
def test_a_move_alone_keeps_the_joint(rng, move, odd_one_out):
    assert_keeps_the_joint(
        rng, lambda rng: draw_chain(rng, odd_one_out), MOVES[move], describe, n=1200
    )


@TASKS
def test_the_appeals_stay_true(rng, odd_one_out):
    chain = draw_chain(rng, odd_one_out)
    for _ in range(200):
        chain.sweep(1.0)
    above = np.triu(np.ones((ITEMS, ITEMS), bool), 1).ravel()
    fresh = chain.sampler.open(chain.state(), rng).position
    assert np.allclose(chain.position.appeals[above], fresh.appeals[above])


@TASKS
def test_a_chain_has_the_exact_posterior_with_everything_learned(rng, odd_one_out):
    """Three items have four visible features, few enough for importance sampling from the prior."""
    trials = np.array([(0, 1, 2)] * 5 + [(1, 0, 2)] * 3 + [(2, 0, 1)] * 2 + [(1, 2, 0)])
    n = 400_000
    alpha, shape = rng.exponential(1, (n, 1)), rng.lognormal(0, LOG_SHAPE_SD, (n, 1))
    scale = rng.lognormal(0, 1, (n, 1))
    copies = rng.poisson(alpha * [1 / 6, 1 / 6, 1 / 6, 1 / 3])
    without = rng.gamma(copies * shape, scale)[:, :3]  # the similarity of the pair without item j
    log_p = np.zeros(n)
    for first, second, third in trials:
        offered = [third, second, first][: 2 + odd_one_out]
        log_p += without[:, third] - logsumexp(without[:, offered], axis=1)
    p = np.exp(log_p - logsumexp(log_p))
    logs = np.log(np.hstack([alpha, shape, scale]))
    exact = np.column_stack([copies.sum(axis=1), np.tanh(without / 2), logs])
    means = p @ exact

    sampler = ChoiceSampler(offered_pairs(trials, 3, odd_one_out), 3, {})
    chain, seen = sampler.open(sampler.start(rng, 0), rng), []
    for _ in range(20_000):
        chain.sweep(1.0)
        members, weights, hyper = chain.state().values()
        seen.append([len(weights), *np.tanh(weights @ ~members / 2), *np.log(hyper)])
    noises = p**2 @ (exact - means) ** 2
    for trace, mean, noise in zip(np.transpose(seen), means, noises, strict=True):
        ess = r_hat_and_ess(trace[None])[1]
        assert ess > 1000
        assert abs(trace.mean() - mean) < LIMIT * np.sqrt(trace.var() / ess + noise)
