"""Each move alone must leave the posterior as it is.

Most moves cannot reach every state, so no chain of one move could be tested. Instead each is
applied to independent draws from the posterior, which must still be draws from it afterwards.
"""

from collections import Counter
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from exactness import LIMIT, assert_geweke, assert_visits_match

from latentia.models.features.linear.given_images import sweep_given_images
from latentia.models.features.linear.hyperparameters import (
    redraw_column_noise,
    redraw_hyperparameters,
)
from latentia.models.features.linear.moves import birth_or_death, recombine, split_or_merge, sweep
from latentia.models.features.linear.row_moves import sweep_rows
from latentia.models.features.linear.sampler import LinearChain
from latentia.models.features.linear.state import LinearState, Problem
from latentia.models.features.linear.statistics import CONTINUOUS, log_evidence
from latentia.priors import IBP
from tests.features_linear.prior import (
    draw_data,
    draw_hyper,
    draw_uneven,
    draw_uneven_data,
    draw_values,
)

HYPER = np.array([1.1, 1.6, 0.7, 1.2, 1.5])
FIXED, LEARNED = np.zeros(4, dtype=bool), np.ones(4, dtype=bool)
KINDS = {"binary": 1, "levels": 2, "continuous": CONTINUOUS}
MOVES = {
    "rows": lambda rng, p: sweep_rows(rng, p.s, p.c, p.rows),
    "recombine": lambda rng, p: recombine(rng, p.s, p.c, 6),
    "split_merge": lambda rng, p: [split_or_merge(rng, p.s, p.c) for _ in range(4)],
    "birth_death": lambda rng, p: [birth_or_death(rng, p.s, p.c) for _ in range(4)],
}


def log_likelihood(X, values, hyper, offset):
    """From the rows' covariance, which the sampler never forms. NaN is summed out."""
    _, _, sigma_x, sigma_a, background = hyper
    cov = sigma_a**2 * values.T @ values + sigma_x**2 * np.eye(len(X)) + offset * background**2
    total = 0.0
    for x in X.T:
        seen = ~np.isnan(x)
        c = cov[np.ix_(seen, seen)]
        total -= (np.linalg.slogdet(2 * np.pi * c)[1] + x[seen] @ np.linalg.solve(c, x[seen])) / 2
    return total


def position(X, values, hyper=HYPER, *, offset, n_levels, gaps=None, most=40, n_folded=0):
    missing = np.zeros((0, X.shape[1]), dtype=bool) if gaps is None else gaps
    problem = Problem(X, missing, hyper, FIXED, offset, n_levels, n_folded, max_features=most)
    return LinearState(problem, values, hyper)


def assert_same_means(before, after):
    """Each pair of rows comes from one independent draw, so the differences have mean zero."""
    change = np.array(after) - np.array(before)
    assert change.any(axis=1).mean() > 0.1, "the move hardly moves: the test has no power"
    error = change.std(axis=0) / np.sqrt(len(change))
    assert (np.abs(change.mean(axis=0)) <= LIMIT * error + 1e-9).all(), change.mean(axis=0) / error


TINY = np.array([[1.9, 0.1, 0.0], [1.2, -1.3, 0.0], [-0.2, -1.4, 0.0]])
MOST = 4


@cache
def tiny_posterior(offset):
    """Every left-ordered matrix of three rows, under a prior cut off at MOST features."""
    histories = list(product((0.0, 1.0), repeat=3))[1:]
    log_weights = {}
    for k in range(MOST + 1):
        for state in combinations_with_replacement(histories, k):
            values = np.reshape(state, (k, 3))
            log_prior = IBP(*HYPER[:2]).log_prob(values.T)
            log_weights[state] = log_prior + log_likelihood(TINY, values, HYPER, offset)
    return log_weights


def as_state(p):
    return tuple(sorted(map(tuple, p.values.tolist())))


def tiny_position(offset):
    """TINY's column of zeros is left off, as after a rotation of wide data."""
    narrow = TINY[:, :2].copy()
    return position(narrow, np.zeros((0, 3)), offset=offset, n_levels=1, most=MOST, n_folded=1)


@pytest.mark.parametrize("offset", [False, True])
def test_row_moves_alone_find_the_exact_posterior(rng, offset):
    p, visited = tiny_position(offset), []
    for _ in range(20_000):
        MOVES["rows"](rng, p)
        visited.append(as_state(p))
    assert_visits_match(visited, tiny_posterior(offset))


@pytest.mark.parametrize("move", ["recombine", "split_merge", "birth_death"])
def test_column_moves_keep_the_exact_posterior(rng, move):
    log_weights, p = tiny_posterior(True), tiny_position(True)
    states, weights = list(log_weights), np.exp(list(log_weights.values()))
    visited, moved = [], Counter()
    for index in rng.choice(len(states), 10_000, p=weights / weights.sum()):
        p.load(rng.permutation(np.reshape(states[index], (-1, 3))))
        MOVES[move](rng, p)
        visited.append(as_state(p))
        moved[visited[-1] != states[index]] += 1
    assert moved[True] > 2000
    assert_visits_match(visited, log_weights)


def describe(p):
    values, has = p.values, p.values != 0
    shared = has.sum(axis=1) > 1
    return [
        len(values),
        has.sum(),
        shared.sum(),
        (has[:, 0] & has[:, 1]).sum(),
        np.square(has.sum(axis=0)).sum(),
        np.abs(values[shared]).sum(),
        np.abs(values[~shared]).sum(),
        np.square(p.imputed).sum(),
        log_evidence(p.s, len(p.rows)),
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("move", MOVES)
def test_each_move_keeps_the_joint_distribution(rng, move, kind):
    gaps = np.arange(15).reshape(5, 3) % 4 == 1
    before, after = [], []
    for _ in range(4000):
        values = draw_values(rng, 5, HYPER, KINDS[kind])
        X = draw_data(rng, values, HYPER, 3)
        p = position(X, values, offset=True, n_levels=KINDS[kind], gaps=gaps)
        before.append(describe(p))
        MOVES[move](rng, p)
        after.append(describe(p))
    assert_same_means(before, after)


@pytest.mark.parametrize("kind", ["binary", "levels"])
def test_the_move_given_the_images_keeps_the_joint_distribution(rng, kind):
    before, after = [], []
    for _ in range(4000):
        values = draw_values(rng, 5, HYPER, KINDS[kind])
        p = position(draw_data(rng, values, HYPER, 3), values, offset=True, n_levels=KINDS[kind])
        before.append(describe(p))
        for _ in range(3):
            sweep_given_images(rng, p)
        after.append(describe(p))
    assert_same_means(before, after)


def test_hyperparameter_moves_keep_the_joint_distribution(rng):
    before, after = [], []
    for _ in range(4000):
        hyper = draw_hyper(rng, HYPER[4])
        values = draw_values(rng, 5, hyper, 1)
        p = position(draw_data(rng, values, hyper, 2), values, hyper, offset=True, n_levels=1)
        for record in (before, after):
            logs = np.log(p.s.hyper[:4])
            record.append([*logs, *logs**2, *logs * len(values), log_evidence(p.s, 5)])
            redraw_hyperparameters(rng, p.s, 5, LEARNED)
    assert_same_means(before, after)


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_sweep_passes_geweke(rng, kind):
    def step(rng, values, X):
        p = position(X, values, offset=True, n_levels=KINDS[kind])
        sweep(rng, p.s, p.c, p.rows, FIXED)
        return p.values

    def statistics(values):
        has = values != 0
        pair = (has[:, 0] & has[:, 3]).sum()
        return {"count": len(has), "ones": has.sum(), "pair": pair, "size": np.abs(values).sum()}

    assert_geweke(
        rng,
        lambda rng: draw_values(rng, 4, HYPER, KINDS[kind]),
        lambda rng, values: draw_data(rng, values, HYPER, 2),
        step,
        statistics,
        n=6000,
    )


@pytest.mark.parametrize("offset", [False, True])
def test_the_evidence_is_the_gaussian_density(rng, offset):
    values, X = rng.normal(size=(3, 7)), rng.normal(size=(7, 4))
    p = position(X, values, offset=offset, n_levels=CONTINUOUS)
    assert log_evidence(p.s, 7) == pytest.approx(log_likelihood(X, values, HYPER, offset))


@pytest.mark.parametrize("sigma_x", [0.7, 1e-3])
def test_statistics_do_not_drift(rng, sigma_x):
    hyper = np.array([3.0, 1.0, sigma_x, 1.0, 1e4])
    values = draw_values(rng, 30, hyper, 1)
    X, gaps = draw_data(rng, values, hyper * [1, 1, 1, 1, 0], 5), rng.random((30, 5)) < 0.2
    p = position(X, values, hyper, offset=True, n_levels=1, gaps=gaps)
    for _ in range(2000):
        sweep(rng, p.s, p.c, p.rows, FIXED)
    fresh = LinearState(p.problem, p.values, hyper, p.imputed)
    assert p.log_joint() == pytest.approx(fresh.log_joint(), abs=1e-2)
    np.testing.assert_allclose(p.images(), fresh.images(), atol=1e-5)


FLOORS, ALL_BUT_SIGMA_X = np.array([0.01, 0.3, 0.01]), np.array([True, True, False, True])
UNEVEN_MOVES = MOVES | {
    "scales": lambda rng, p: redraw_hyperparameters(rng, p.s, len(p.rows), ALL_BUT_SIGMA_X),
    "noise": lambda rng, p: redraw_column_noise(rng, p.s, p.c),
}


def uneven(X, drawn, n_levels, gaps):
    options = {"max_features": 60, "has_scales": True, "noise_floor": FLOORS}
    problem = Problem(X, gaps, drawn["hyper"], ALL_BUT_SIGMA_X, True, n_levels, **options)
    return LinearState(problem, **drawn)


def describe_scales(p):
    logs, sizes = np.log(p.scales), np.count_nonzero(p.values, axis=1)
    noise, hyper = (
        np.log(p.c.noise),
        np.log([p.s.hyper[3], p.s.scale_spread[0], p.c.noise_prior[1]]),
    )
    own = [logs.sum(), logs @ logs, logs @ sizes, np.abs(logs[sizes == 1]).sum()]
    return [*own, *noise, noise.var(), *hyper, p.c.noise_prior[0], np.abs(p.c.noise_prior[0])]


@pytest.mark.parametrize(
    ("move", "kind"),
    [*product(UNEVEN_MOVES, ["binary"]), ("rows", "continuous"), ("birth_death", "levels")],
)
def test_each_move_keeps_uneven_scales_and_noise(rng, move, kind):
    gaps = np.arange(15).reshape(5, 3) % 4 == 1
    before, after = [], []
    for _ in range(3000):
        drawn = draw_uneven(rng, 5, KINDS[kind], FLOORS, HYPER[4])
        p = uneven(draw_uneven_data(rng, drawn), drawn, KINDS[kind], gaps)
        before.append([*describe(p), *describe_scales(p), p.log_joint()])
        UNEVEN_MOVES[move](rng, p)
        after.append([*describe(p), *describe_scales(p), p.log_joint()])
    assert_same_means(before, after)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_uneven_sweep_passes_geweke(rng, kind):
    def step(rng, drawn, X):
        chain = LinearChain(uneven(X, drawn, KINDS[kind], np.zeros((0, 3), bool)), rng, 1.0)
        chain.sweep(1.0)
        return chain.state()

    def statistics(drawn):
        logs, noise = np.log(drawn["scales"]), np.log(drawn["noise"])
        return {
            "count": len(logs),
            "ones": np.count_nonzero(drawn["values"]),
            "scales": logs.sum(),
            "their squares": logs @ logs,
            "their spread": np.log(drawn["scale_spread"]),
            "sigma_a": np.log(drawn["hyper"][3]),
            "noise": noise[1],
            "its spread": noise.std(),
        }

    def draw_prior(rng):
        return draw_uneven(rng, 4, KINDS[kind], FLOORS, HYPER[4])

    assert_geweke(rng, draw_prior, draw_uneven_data, step, statistics, n=30_000)


def test_uneven_statistics_stay_in_step_and_give_the_gaussian_density(rng):
    drawn = draw_uneven(rng, 12, 1, FLOORS, HYPER[4])
    X = draw_uneven_data(rng, drawn)
    chain = LinearChain(uneven(X, drawn, 1, np.zeros((0, 3), bool)), rng, 1.0)
    for _ in range(300):
        chain.sweep(1.0)
    p = chain.current
    exact = log_likelihood(X / p.c.noise, p.values * p.scales[:, None], p.s.hyper, True)
    assert log_evidence(p.s, 12) == pytest.approx(exact)
