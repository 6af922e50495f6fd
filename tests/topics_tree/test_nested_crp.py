from itertools import product

import numpy as np
import pytest
from exactness import assert_visits_match, canonical, partitions

from latentia import InputError
from latentia.priors import CRP, NestedCRP


def shape_of(paths):
    return tuple(canonical(nodes) for nodes in paths.T)


def log_probs(prior, n):
    """Every tree of depth 3."""
    pairs = product(map(np.array, partitions(n)), repeat=2)
    trees = {shape_of(np.column_stack([0 * a, a, a * n + b])) for a, b in pairs}
    return {tree: prior.log_prob(np.array(tree).T) for tree in sorted(trees)}


def test_probabilities_sum_to_one_and_give_the_expected_count():
    prior = NestedCRP(0.7, 3)
    trees = log_probs(prior, 4)
    p, nodes = np.exp(list(trees.values())), [sum(len(set(z)) for z in tree) for tree in trees]
    assert len(trees) == 60
    assert p.sum() == pytest.approx(1)
    assert prior.expected_count(4) == pytest.approx(p @ nodes)


def test_samples_follow_log_prob(rng):
    prior = NestedCRP(1.3, 3)
    assert_visits_match([shape_of(prior.sample(4, rng)) for _ in range(4000)], log_probs(prior, 4))


@pytest.mark.parametrize(("gamma", "n"), [(0.01, 50), (5, 1000), (1e4, 10**6)])
def test_depth_two_is_a_crp_below_a_root(gamma, n):
    assert NestedCRP(gamma, 2).expected_count(n) == pytest.approx(1 + CRP(gamma).expected_count(n))


def test_sampled_nodes_have_one_parent_and_names_do_not_matter():
    prior = NestedCRP(2, 4)
    paths = prior.sample(200, random_state=1)
    edges = {(a, b) for row in paths for a, b in zip(row, row[1:], strict=False)}
    assert len(edges) == paths.max() == len(np.unique(paths)) - 1
    assert prior.log_prob((-paths).astype(str)) == pytest.approx(prior.log_prob(paths))


def test_no_objects_or_only_a_root():
    assert NestedCRP(1, 3).sample(0).shape == (0, 3)
    assert NestedCRP(1, 3).expected_count(0) == 0
    assert NestedCRP(1, 1).log_prob(NestedCRP(1, 1).sample(5)) == 0
    assert NestedCRP(1, 1).expected_count(5) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NestedCRP(0, 3), "gamma"),
        (lambda: NestedCRP(1, 0), "depth"),
        (lambda: NestedCRP(1, 3).log_prob([[0, 1]]), r"shape \(N, 3\)"),
        (lambda: NestedCRP(1, 2).log_prob([[0, 1], [1, 2]]), "root"),
        (lambda: NestedCRP(1, 2).log_prob([[0, np.nan]]), "gaps"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
