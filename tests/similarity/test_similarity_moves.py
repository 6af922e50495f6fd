"""Each move of additive clustering leaves the posterior alone, and so does parallel tempering."""

from dataclasses import dataclass

import numpy as np
import pytest
from exactness import LIMIT
from feature_moves import assert_keeps_the_joint

from latentia.inference.diagnostics import r_hat_and_ess
from latentia.models.features.exchange import exchange
from latentia.models.features.similarity import tempering
from latentia.models.features.similarity.hyperparameters import LOG_SHAPE_SD
from latentia.models.features.similarity.moves import flip_members, redraw_weight
from latentia.models.features.similarity.sampler import AdditiveSampler
from latentia.priors import IBP

ITEMS = 5
at_level = getattr(tempering.at_level, "py_func", tempering.at_level)


def draw_hyperparameters(rng, size=None):
    """alpha, shape, scale and sigma."""
    shape, scale = rng.lognormal(0, LOG_SHAPE_SD, size), rng.lognormal(0, 1, size)
    return (
        rng.exponential(1, size),
        shape,
        scale,
        tempering.SIGMA_FRACTION * rng.lognormal(0, 1, size),
    )


def draw_chain(rng, hyper, centre):
    alpha, shape, scale, sigma = hyper
    features = IBP(alpha).sample(ITEMS, rng)
    features = features[:, features.sum(axis=0) > 1]
    weights = rng.gamma(shape, scale, features.shape[1])
    constant = 0 if centre is None else rng.normal(centre, tempering.CONSTANT_SD)
    S = np.triu(rng.normal(constant + (features * weights) @ features.T, sigma), 1)
    S[0, 1] = np.nan
    S = S + S.T + np.diag([np.nan] * ITEMS)
    state = {"members": features.T, "weights": weights, "counts": [len(weights)], "constant": 0}
    sampler = AdditiveSampler(S, {}, centre, 1.0, tempered=False)
    return sampler.open(state | {"hyperparameters": [hyper]}, rng)


def describe(chain):
    state = chain.state()
    sizes, hyper = state["members"].sum(axis=1), state["hyperparameters"][0]
    logs = dict(zip(("alpha", "shape", "scale", "sigma"), np.log(hyper), strict=True))
    return logs | {
        "squared logs": (np.log(hyper[1:]) ** 2).sum(),
        "count": len(sizes),
        "members": sizes.sum(),
        "squared sizes": (sizes**2).sum(),
        "weights": state["weights"].sum() / hyper[2],
        "log weights": np.log(state["weights"] / hyper[2]).sum(),
        "fit": tempering.log_likelihood(chain.replicas, 0, 1.0, hyper[3]),
    }


def exchanging(*kind):
    def move(rng, chain):
        exchange(rng, at_level(chain.replicas, 0), *(kind if rng.random() < 0.5 else kind[::-1]))

    return move


def for_each_feature(kernel):
    def move(rng, chain):
        state = at_level(chain.replicas, 0)
        for k in rng.permutation(state.count[0]):
            kernel(rng, state, k)

    return move


MOVES = {
    "birth and death": exchanging(0, 1),
    "replacement": exchanging(1, 1),
    "split and merge": exchanging(1, 2),
    "members": for_each_feature(flip_members),
    "weights": for_each_feature(redraw_weight),
}


@pytest.mark.parametrize("centre", [None, 0.3], ids=["no constant", "constant"])
@pytest.mark.parametrize("move", MOVES)
def test_a_move_alone_keeps_the_joint(rng, move, centre):
    def start(rng):
        return draw_chain(rng, (2.0, 2.0, 0.25, 0.5), centre)

    assert_keeps_the_joint(rng, start, MOVES[move], describe, n=1500)


def test_the_hyperparameters_move_keeps_the_joint(rng):
    def move(rng, chain):
        tempering.redraw_hyperparameters(rng, chain.replicas, 0)

    assert_keeps_the_joint(
        rng, lambda rng: draw_chain(rng, draw_hyperparameters(rng), 0.3), move, describe, n=3000
    )


def test_running_sums_stay_true(rng):
    chain = draw_chain(rng, (2.0, 2.0, 0.5, 0.2), 0.0)
    for _ in range(200):
        chain.sweep(1.0)
    fresh = chain.sampler.open(chain.state(), rng).replicas
    assert np.allclose(chain.replicas.residuals, fresh.residuals)
    assert np.allclose(chain.replicas.sums, fresh.sums)


@dataclass(frozen=True)
class ThreeRungs(AdditiveSampler):
    powers = np.array([1.0, 0.5, 0.2])


def test_the_cold_replica_has_the_exact_posterior_with_everything_learned(rng):
    """Three items have four visible features, few enough for importance sampling from the prior."""
    pairs, n = np.array([1.6, 0.5, 0.1]), 1_000_000
    alpha, shape, scale, sigma = (values[:, None] for values in draw_hyperparameters(rng, n))
    copies = rng.poisson(alpha * [1 / 6, 1 / 6, 1 / 6, 1 / 3])
    weights, constant = rng.gamma(copies * shape, scale), rng.normal(0, tempering.CONSTANT_SD, n)
    fitted = weights[:, :3] + weights[:, 3:] + constant[:, None]
    p = (np.exp(-0.5 * ((pairs - fitted) / sigma) ** 2) / sigma).prod(axis=1)
    p /= p.sum()
    logs = np.log(np.hstack([alpha, shape, scale, sigma]))
    exact = np.column_stack([copies.sum(axis=1), fitted[:, 0], logs, constant])
    means = p @ exact

    S = np.full((3, 3), np.nan)
    S[[0, 0, 1], [1, 2, 2]] = S[[1, 2, 2], [0, 0, 1]] = pairs
    sampler = ThreeRungs(S, {}, 0.0, 1.0)
    chain, seen, cold = sampler.open(sampler.start(rng, 0), rng), [], set()
    for _ in range(30_000):
        chain.sweep(1.0)
        _, count, hyper, found = chain.draw()
        *learned, c = hyper.values()
        fit = c + found["weights"] @ found["features"][:2].all(axis=0)
        seen.append([count, fit, *np.log(learned), c])
        cold.add(chain.replicas.by_level[0])
    assert cold == {0, 1, 2}
    for trace, mean, noise in zip(
        np.transpose(seen), means, p**2 @ (exact - means) ** 2, strict=True
    ):
        ess = r_hat_and_ess(trace[None])[1]
        assert ess > 1000
        assert abs(trace.mean() - mean) < LIMIT * np.sqrt(trace.var() / ess + noise)
