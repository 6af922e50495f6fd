"""The moves under correlated noise must leave its posterior as it is."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from exactness import assert_geweke, assert_visits_match
from feature_moves import assert_keeps_the_joint
from scipy.stats import norm

from latentia.models.features.correlated.gaps import redraw_incomplete_rows
from latentia.models.features.correlated.sampler import CorrelatedSampler
from latentia.models.features.correlated.state import CorrelatedProblem, CorrelatedState
from latentia.models.features.correlated.subspace import Scores
from latentia.models.features.linear.row_moves import sweep_rows
from latentia.models.features.linear.state import log_column_prior
from latentia.priors import IBP
from tests.features_linear.prior import draw_correlated, draw_scores

SCALE, DOF, SIGMA_X, BACKGROUND = np.array([[5.0, 3.0], [3.0, 4.0]]), 6.0, 0.7, 1.5
LEARNED = np.array([True, True, False, True])
INCOMPLETE = np.array([0, 3])
ERROR_ROOTS = np.array([[[2.0, 0.0], [-1.0, 0.0]], [[0.5, 0.3], [0.0, 1.5]]])
TINY = np.array([[2.9, 0.1], [1.2, -2.3], [-0.2, -1.4]])


def complete(y):
    return Scores(y, y, INCOMPLETE[:0], ERROR_ROOTS[:0])


def log_matrix_t(y, weighted, hyper):
    """With A and Sigma summed out, from the rows' covariance, which the sampler never forms."""
    rows = np.eye(len(y)) + (hyper[3] ** 2 * weighted.T @ weighted + hyper[4] ** 2) / SIGMA_X**2
    scatter = np.linalg.slogdet(SCALE + y.T @ np.linalg.solve(rows, y))[1]
    return -(y.shape[1] * np.linalg.slogdet(rows)[1] + (DOF + len(y)) * scatter) / 2


def test_covariance_and_row_moves_find_the_exact_posterior(rng):
    hyper, log_weights = np.array([0.3, 1.6, SIGMA_X, 1.4, BACKGROUND]), {}
    for k in range(9):
        for state in combinations_with_replacement(list(product((0.0, 1.0), repeat=3))[1:], k):
            values = np.reshape(state, (k, 3))
            log_prior = IBP(*hyper[:2]).log_prob(values.T)
            log_weights[state] = log_prior + log_matrix_t(TINY, values, hyper)
    model = CorrelatedProblem(complete(TINY), SCALE, DOF, hyper, np.zeros(4, bool), True, 1)
    p, visited = CorrelatedState(model, np.zeros((0, 3)), hyper, scale_spread=0.0), []
    for _ in range(15_000):
        p.redraw_covariance(rng)
        sweep_rows(rng, p.s, p.c, p.rows)
        visited.append(tuple(sorted(map(tuple, p.values.tolist()))))
    assert_visits_match(visited, log_weights)


def test_the_log_joint_has_the_matrix_t_density_whatever_the_covariance(rng):
    hyper, y, gaps = np.array([1.1, 1.6, SIGMA_X, 1.4, BACKGROUND]), rng.normal(size=(6, 2)), []
    model = CorrelatedProblem(complete(y), SCALE, DOF, hyper, np.zeros(4, bool), True, 1)
    for k in range(4):
        values, scales = rng.permuted(np.eye(6)[[0] * k], axis=1), rng.lognormal(size=k)
        p = CorrelatedState(model, values, hyper, scales=scales)
        p.redraw_covariance(rng)
        log_prior = sum(log_column_prior(p.s, column, 0.0) for column in values)
        exact = log_matrix_t(y, values * scales[:, None], hyper) + norm.logpdf(np.log(scales)).sum()
        gaps.append(p.log_joint() - exact - log_prior)
    assert np.ptp(gaps) < 1e-8


def opened(rng, drawn, data, n_levels):
    true, scores = data
    model = CorrelatedProblem(scores, SCALE, DOF, drawn["hyper"], LEARNED, True, n_levels)
    return CorrelatedSampler(model).open(drawn | {"imputed": true[INCOMPLETE]}, rng)


def draw_data(rng, drawn):
    return draw_scores(rng, drawn, SCALE, DOF, INCOMPLETE, ERROR_ROOTS)


@pytest.mark.parametrize("n_levels", [1, 2])
def test_the_move_on_rows_with_gaps_keeps_the_joint_distribution(rng, n_levels):
    def draw_chain(rng):
        drawn = draw_correlated(rng, 5, n_levels, SIGMA_X, BACKGROUND)
        return opened(rng, drawn, draw_data(rng, drawn), n_levels).current

    def move(rng, p):
        p.redraw_covariance(rng)
        redraw_incomplete_rows(rng, p)

    def statistics(p):
        errors = (p.y - p.model.scores.values)[INCOMPLETE]
        return {
            "values": p.values[:, INCOMPLETE].sum(),
            "pair": p.values[:, 0] @ p.values[:, 1],
            "first error": np.abs(errors[0, 0]),
            "second error": np.abs(errors[1, 1]),
            "their product": np.tanh(errors[1].prod()),
            "log joint": p.log_joint(),
        }

    assert_keeps_the_joint(rng, draw_chain, move, statistics, n=2000, repeats=2)


@pytest.mark.slow
@pytest.mark.parametrize("n_levels", [1, 2])
def test_a_whole_correlated_sweep_passes_geweke(rng, n_levels):
    def step(rng, drawn, data):
        chain = opened(rng, drawn, data, n_levels)
        chain.sweep(1.0)
        return chain.state()

    def statistics(drawn):
        logs, has = np.log(drawn["scales"]), drawn["values"] != 0
        return {
            "count": len(logs),
            "values": drawn["values"].sum(),
            "pair": (has[:, 0] & has[:, 1]).sum(),
            "scales": logs.sum(),
            "their squares": logs @ logs,
            "sigma_a": np.log(drawn["hyper"][3]),
        }

    def draw_prior(rng):
        return draw_correlated(rng, 4, n_levels, SIGMA_X, BACKGROUND)

    assert_geweke(rng, draw_prior, draw_data, step, statistics, n=20_000)
