"""Each move alone, against the posterior found by listing every state that it can reach."""

from functools import cache, partial
from itertools import product

import numpy as np
import pytest
from exactness import assert_geweke, assert_visits_match, canonical, partitions
from scipy import sparse
from scipy.special import gammaln, logsumexp

from latentia.models.topics.tree.joint import log_evidence, log_joint
from latentia.models.topics.tree.regraft import SCORE, _score_words, regraft, regraft_with_levels
from latentia.models.topics.tree.sampler import TreeChain, TreeSampler
from latentia.models.topics.tree.split_merge import split_or_merge
from latentia.models.topics.tree.start import tokens_of
from latentia.models.topics.tree.state import build_tree, count_words, link_groups
from latentia.models.topics.tree.sweep import draw_all_levels, sweep
from latentia.priors import NestedCRP
from tests.topics_tree.prior import draw_prior, draw_tokens, draw_urn_documents, draw_urn_prior

GAMMA, ALPHA, ETA = 0.9, np.array([0.6, 1.0, 1.4, 0.8]), np.array([1.0, 0.3, 0.15, 0.5])
LONG = [[7, 3, 0], [3, 1, 1], [0, 2, 3], [1, 4, 2], [0, 0, 0]]
SHORT = [[2, 0], [1, 0], [0, 1], [0, 1]]


def tree_at(counts, paths, levels):
    depth = np.shape(paths)[1]
    values = {"gamma": GAMMA, "alpha": ALPHA[:depth], "eta": ETA[:depth]}
    position = values | {"paths": np.array(paths), "levels": levels}
    return build_tree(tokens_of(sparse.csr_array(np.array(counts))), position)


def shape_of(paths):
    return tuple(canonical(nodes) for nodes in paths.T.tolist())


@cache
def all_trees(n, depth):
    if depth == 1:
        return {((0,) * n,)}
    return {
        (*above, canonical(np.array(above[-1]) * n + labels))
        for above in all_trees(n, depth - 1)
        for labels in partitions(n)
    }


def log_polya(counts, prior):
    prior = np.broadcast_to(prior, counts.shape[-1])
    cells = (gammaln(counts + prior) - gammaln(prior)).sum(-1)
    return cells + gammaln(prior.sum()) - gammaln(counts.sum(-1) + prior.sum())


def exact_log_joints(t, shape, levels):
    """For one tree and many assignments of levels, straight from the model's definition."""
    paths, levels = np.array(shape).T, np.atleast_2d(levels)
    n, depth = paths.shape
    cells = np.zeros((len(levels), depth, n, len(t.counts)))
    for i, d in enumerate(np.repeat(np.arange(n), np.diff(t.starts))):
        cells[np.arange(len(levels)), levels[:, i], d, t.words[i]] += 1
    total = NestedCRP(GAMMA, depth).log_prob(paths)
    total += log_polya(cells.sum(3).transpose(0, 2, 1), t.alpha).sum(1)
    for level, nodes in enumerate(paths.T):
        for node in set(nodes):
            total += log_polya(cells[:, level, nodes == node].sum(1), t.eta[level])
    return total


def every_assignment(t):
    return list(product(range(len(t.alpha)), repeat=len(t.words)))


def on_each_group(move, top):
    def step(rng, t):
        for group in t.groups[: link_groups(t, top, 0, 0)]:
            move(rng, t, group, top)

    return step


def split_and_merge_at(level):
    def step(rng, t):
        for _ in range(4):
            split_or_merge(rng, t, level)

    return step


GIVEN_LEVELS = {  # the move, the first tree, and the levels that the move cannot regroup
    "document": (on_each_group(regraft, 3), [[0, 0, 0]] * 4, []),
    "document, depth 2": (on_each_group(regraft, 2), [[0, 0]] * 5, []),
    "leaf": (on_each_group(regraft, 2), [[0, 0, k] for k in (0, 0, 1, 2, 3)], [2]),
    "leaf, depth 4": (on_each_group(regraft, 3), [[0, 0, 0, k] for k in (0, 0, 1, 2, 2)], [3]),
    "subtree": (
        on_each_group(regraft, 2),
        [[0, 0, j, k] for j, k in ((0, 0), (0, 1), (1, 0), (2, 0), (2, 0))],
        [2, 3],
    ),
    "split leaves": (split_and_merge_at(2), [[0, j, 0] for j in (0, 0, 0, 0, 1)], [1]),
    "split branches": (split_and_merge_at(1), [[0, 0, k] for k in (0, 1, 1, 2, 3)], [2]),
    "split deep branches": (
        split_and_merge_at(2),
        [[0, j, 0, k] for j, k in ((0, 0), (0, 1), (0, 1), (0, 2), (1, 0))],
        [1, 3],
    ),
}


def reachable(t, kept_levels):
    first = shape_of(t.paths)
    trees = sorted(all_trees(*t.paths.shape))
    return [tree for tree in trees if all(tree[i] == first[i] for i in kept_levels)]


@pytest.mark.parametrize("name", GIVEN_LEVELS)
def test_moves_given_the_levels(rng, name):
    step, paths, kept_levels = GIVEN_LEVELS[name]
    counts = LONG[: len(paths)]
    levels = np.arange(np.sum(counts)) % len(paths[0])
    levels[:6] = 1  # enough for a block of four and a remainder
    t = tree_at(counts, paths, levels)
    exact = {tree: exact_log_joints(t, tree, levels)[0] for tree in reachable(t, kept_levels)}
    visited = []
    for _ in range(10_000):
        step(rng, t)
        visited.append(shape_of(t.paths))
    assert_visits_match(visited, exact)


@pytest.mark.parametrize(
    ("top", "paths", "kept_levels"),
    [
        (3, [[0, 0, 0]] * 4, []),
        (2, [[0, 0, k] for k in (0, 1, 1, 2)], [2]),
        (3, [[0, 0, 0, k] for k in (0, 1, 1, 2)], [3]),
    ],
    ids=["document", "leaf", "leaf, depth 4"],
)
def test_path_with_levels(rng, top, paths, kept_levels):
    t = tree_at(SHORT, paths, np.zeros(5))
    assignments = every_assignment(t)
    joints = {tree: exact_log_joints(t, tree, assignments) for tree in reachable(t, kept_levels)}
    step, trees, levels = on_each_group(regraft_with_levels, top), [], []
    for _ in range(20_000):
        step(rng, t)
        trees.append(shape_of(t.paths))
        levels.append(tuple(t.levels[:3].tolist()))
    assert_visits_match(trees, {tree: logsumexp(row) for tree, row in joints.items()})
    first_three = logsumexp(list(joints.values()), axis=0).reshape(len(t.alpha) ** 3, -1)
    names = product(range(len(t.alpha)), repeat=3)
    assert_visits_match(levels, dict(zip(names, logsumexp(first_three, axis=1), strict=True)))


def test_levels_given_the_paths(rng):
    t = tree_at([[2, 1], [1, 0]], [[0, 0, 0], [0, 0, 1]], np.zeros(4))
    assignments, visited = every_assignment(t), []
    exact = exact_log_joints(t, shape_of(t.paths), assignments)
    for _ in range(20_000):
        draw_all_levels(rng, t)
        visited.append(tuple(t.levels.tolist()))
    assert_visits_match(visited, dict(zip(assignments, exact, strict=True)))


def test_evidence_is_an_importance_weight(rng):
    """Under the posterior of the levels, the mean of 1/weight is 1/p(paths, words)."""
    paths = [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 0]]
    t = tree_at(SHORT, paths, np.zeros(5))
    assignments = every_assignment(t)
    joints = exact_log_joints(t, shape_of(t.paths), assignments)
    weights = [log_evidence(rng, tree_at(SHORT, paths, levels)) for levels in assignments]
    assert logsumexp(joints - weights) == pytest.approx(0, abs=1e-9)


def test_long_documents_are_scored_without_overflow(rng):
    counts = rng.multinomial(3001, [0.7, 0.2, 0.1], size=3)
    t = tree_at(counts, [[0, 0], [0, 1], [0, 1]], np.ones(counts.sum()))
    count_words(t, 0, -1)
    _score_words(t, 0, 1)
    others = counts[1:].sum(0)
    joined = log_polya(others + counts[0], ETA[1]) - log_polya(others, ETA[1])
    assert t.by_slot[SCORE, t.paths[1, 1]] == pytest.approx(joined)
    assert t.by_slot[SCORE, t.blank[1]] == pytest.approx(log_polya(counts[0], ETA[1]))


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_counts_stay_true_while_the_tree_outgrows_its_room(rng, depth):
    counts = rng.multinomial(40, rng.dirichlet(np.full(200, 0.02), 40))
    t = tree_at(counts, np.zeros((40, depth), int), rng.integers(depth, size=counts.sum()))
    slots_at_first = len(t.sizes)
    for _ in range(15):
        t = sweep(rng, t)
    assert len(t.sizes) > slots_at_first
    assert (t.parents[t.paths[:, 1:]] == t.paths[:, :-1]).all()
    assert (t.sizes == np.bincount(t.paths.ravel(), minlength=len(t.sizes))).all()
    assert not t.seen.any()
    assert log_joint(t) == pytest.approx(exact_log_joints(t, shape_of(t.paths), t.levels)[0])


def test_whole_sweep_with_every_hyperparameter_learned(rng):
    def step(rng, state, tokens):
        chain = TreeChain(build_tree(tokens, state), rng, learned=["gamma", "alpha", "eta"])
        chain.sweep(1.0)
        return chain.state()

    def statistics(state):
        widths = [len(set(nodes)) for nodes in state["paths"].T]
        at_root = np.mean(state["levels"] == 0)
        return {
            "branches": widths[1],
            "leaves": widths[2],
            "log gamma": np.log(state["gamma"]),
            "log alpha": np.log(state["alpha"]).sum(),
            "root's alpha by its use": np.log(state["alpha"][0]) * at_root,
            **{f"log eta {level}": value for level, value in enumerate(np.log(state["eta"]))},
        }

    prior = partial(draw_prior, n_documents=4, length=3, depth=3)
    assert_geweke(rng, prior, partial(draw_tokens, n_words=3), step, statistics, n=6000)


def test_copies_given_the_paths(rng):
    counts, paths, c = sparse.csr_array(np.array([[3, 1], [0, 2]])), [[0, 1], [0, 1]], 1.5
    sampler, earlier = TreeSampler(counts, 2, {}, classic=False), np.array([0, 1, 2, 0, 0, 1])
    values = {"gamma": GAMMA, "alpha": ALPHA[:2], "eta": ETA[:2], "repeat_concentration": c}
    values |= {"paths": np.array(paths), "sources": np.zeros(6, np.uint8), "levels": np.zeros(6)}
    chain, visited, exact = sampler.open(values, rng), [], {}
    for labels in map(np.array, product(*[(0, 1, 2) if j else (0, 1) for j in earlier])):
        fresh = labels < 2
        t = tree_at(sampler.fresh_counts({"sources": 2 * ~fresh}).toarray(), paths, labels[fresh])
        log_p = exact_log_joints(t, shape_of(t.paths), t.levels)[0]
        exact[tuple(labels)] = log_p + np.log(np.where(fresh, c, earlier)).sum()
    for _ in range(20_000):
        chain.redraw_copies()
        draw_all_levels(rng, chain.fresh.tree)
        labels = chain.sources.copy()
        labels[labels == 0] = chain.fresh.tree.levels
        visited.append(tuple(labels.tolist()))
    assert_visits_match(visited, exact)


@pytest.mark.slow
def test_whole_sweep_of_the_default_model(rng):
    lengths = [9, 6, 2]

    def step(rng, _, data):
        chain = TreeSampler(data[0], 3, {}, classic=False).open(data[1], rng)
        chain.sweep(1.0)
        return chain.state()

    def statistics(state):
        return {
            "leaves": len(set(state["paths"][:, 2])),
            "log c": np.log(state["repeat_concentration"]),
            "copies": np.mean(state["sources"] == 2),
            "log alpha": np.log(state["alpha"]).sum(),
            "log eta": np.log(state["eta"]).sum(),
        }

    assert_geweke(
        rng,
        lambda rng: draw_urn_prior(rng, lengths, 3, 3)[1],
        lambda rng, state: draw_urn_documents(rng, state, lengths, 3),
        step,
        statistics,
        n=5000,
    )
