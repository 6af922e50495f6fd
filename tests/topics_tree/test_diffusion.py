"""Every move of a tree with embeddings, against posteriors found from a dense covariance."""

import numpy as np
import pytest
from exactness import assert_geweke, assert_visits_match
from scipy import sparse, stats
from scipy.special import logsumexp

from latentia.models.topics.tree.diffusion import (
    NOISE_PRIOR,
    SPREAD_PRIOR,
    draw_variances,
    infer_means,
    log_embeddings,
)
from latentia.models.topics.tree.regraft import regraft_with_levels
from latentia.models.topics.tree.sampler import TreeChain
from latentia.models.topics.tree.start import tokens_of
from latentia.models.topics.tree.state import Embeddings, build_tree, state_of
from latentia.models.topics.tree.sweep import sweep
from tests.topics_tree.prior import draw_prior, draw_tokens
from tests.topics_tree.test_moves import (
    GIVEN_LEVELS,
    LONG,
    SHORT,
    every_assignment,
    exact_log_joints,
    on_each_group,
    reachable,
    shape_of,
    tree_at,
)

POINTS = np.array([[1.9, -0.4], [1.1, 0.6], [np.nan, np.nan], [-1.2, 0.9], [-0.7, 1.8]])
POWER, NOISE, SPREADS = 0.7, 0.4, np.array([1.5, 0.6, 0.9])


def with_embeddings(counts, paths, levels, points=POINTS):
    position = state_of(tree_at(counts, paths, levels))
    position |= {"embedding_noise": NOISE, "embedding_spread": SPREADS[: len(paths[0]) - 1]}
    embeddings = Embeddings.of(points[: len(paths)], POWER)
    return build_tree(tokens_of(sparse.csr_array(np.array(counts)), embeddings), position)


def shared_spread(shape, spreads):
    """Two documents' means covary by the spreads of the nodes that they share."""
    return sum(s * np.equal.outer(at, at) for s, at in zip(spreads, shape[1:], strict=False))


def exact_log_embeddings(shape, points=POINTS, noise=NOISE, spreads=SPREADS):
    n = len(shape[0])
    known = ~np.isnan(points[:n, 0])
    covariance = noise * (np.eye(n) + shared_spread(shape, spreads))[np.ix_(known, known)]
    return POWER * stats.multivariate_normal(cov=covariance).logpdf(points[:n][known].T).sum()


@pytest.mark.parametrize("name", GIVEN_LEVELS)
def test_moves_given_the_levels(rng, name):
    step, paths, kept_levels = GIVEN_LEVELS[name]
    counts = LONG[: len(paths)]
    levels = np.arange(np.sum(counts)) % len(paths[0])
    t = with_embeddings(counts, paths, levels)
    exact = {
        tree: exact_log_joints(t, tree, levels)[0] + exact_log_embeddings(tree)
        for tree in reachable(t, kept_levels)
    }
    visited = []
    for _ in range(10_000):
        step(rng, t)
        visited.append(shape_of(t.paths))
    assert_visits_match(visited, exact)


@pytest.mark.parametrize(
    ("top", "paths", "kept_levels"),
    [(3, [[0, 0, 0]] * 4, []), (2, [[0, 0, k] for k in (0, 1, 1, 2)], [2])],
    ids=["document", "leaf"],
)
def test_path_with_levels(rng, top, paths, kept_levels):
    t = with_embeddings(SHORT, paths, np.zeros(5))
    assignments, visited = every_assignment(t), []
    exact = {
        tree: logsumexp(exact_log_joints(t, tree, assignments)) + exact_log_embeddings(tree)
        for tree in reachable(t, kept_levels)
    }
    for _ in range(15_000):
        on_each_group(regraft_with_levels, top)(rng, t)
        visited.append(shape_of(t.paths))
    assert_visits_match(visited, exact)


def test_variances_under_a_power(rng):
    """Against quadrature: each draw is told by its side of two thresholds."""
    t = with_embeddings(LONG, [[0, k] for k in (0, 0, 0, 1, 1)], np.zeros(np.sum(LONG)))
    shape, exact = shape_of(t.paths), {}
    for log_noise in np.arange(-3.9, 4, 0.2):
        for log_spread in np.arange(-5.9, 6, 0.2):
            noise = np.exp(log_noise)
            log_p = exact_log_embeddings(shape, noise=noise, spreads=[np.exp(log_spread)])
            log_p += -NOISE_PRIOR[0] * log_noise - NOISE_PRIOR[1] / noise
            log_p -= ((log_spread - SPREAD_PRIOR[0]) / SPREAD_PRIOR[1]) ** 2 / 2
            side = log_noise > -0.6, log_spread > 0.6
            exact[side] = np.logaddexp(exact.get(side, -np.inf), log_p)
    visited = []
    for _ in range(10_000):
        draw_variances(rng, t)
        visited.append((np.log(t.diffusion.noise[0]) > -0.6, np.log(t.diffusion.spreads[1]) > 0.6))
    assert_visits_match(visited, exact)


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_messages_stay_true_while_the_tree_outgrows_its_room(rng, depth):
    counts = rng.multinomial(40, rng.dirichlet(np.full(200, 0.02), 40))
    points, levels = rng.normal(size=(40, 3)), rng.integers(depth, size=counts.sum())
    t = with_embeddings(counts, np.zeros((40, depth), int), levels, points)
    slots_at_first = len(t.sizes)
    for _ in range(15):
        t = sweep(rng, t)
    assert len(t.sizes) > slots_at_first
    assert log_embeddings(t) == pytest.approx(exact_log_embeddings(shape_of(t.paths), points))

    infer_means(t)
    prior = shared_spread(shape_of(t.paths), SPREADS)
    gain = prior @ np.linalg.inv(prior + np.eye(40))
    assert t.diffusion.means[t.paths[:, -1]] == pytest.approx(gain @ points)
    assert t.diffusion.variances[t.paths[:, -1]] == pytest.approx(np.diag(prior - gain @ prior))


def test_whole_sweep_with_every_hyperparameter_learned(rng):
    """Only without a power is there a joint distribution to draw data from."""

    def prior(rng):
        return draw_prior(rng, n_documents=4, length=3, depth=3) | {
            "embedding_noise": NOISE_PRIOR[1] / rng.standard_gamma(NOISE_PRIOR[0]),
            "embedding_spread": rng.lognormal(*SPREAD_PRIOR, size=2),
        }

    def data(rng, state):
        shared = shared_spread(shape_of(state["paths"]), state["embedding_spread"])
        root = np.linalg.cholesky(state["embedding_noise"] * (np.eye(4) + shared))
        embeddings = Embeddings.of(root @ rng.normal(size=(4, 2)), 1.0)
        return draw_tokens(rng, state, n_words=3)._replace(embeddings=embeddings)

    def step(rng, state, tokens):
        chain = TreeChain(build_tree(tokens, state), rng, learned=["gamma", "alpha", "eta"])
        chain.sweep(1.0)
        return chain.state()

    def statistics(state):
        widths = [len(set(nodes)) for nodes in state["paths"].T]
        log_spreads = np.log(state["embedding_spread"])
        return {
            "branches": widths[1],
            "leaves": widths[2],
            "log noise": np.log(state["embedding_noise"]),
            "log spread of branches": log_spreads[0],
            "log spread of leaves, squared": log_spreads[1] ** 2,
            "leaves by their log spread": widths[2] * log_spreads[1],
        }

    assert_geweke(rng, prior, data, step, statistics, n=5000)
