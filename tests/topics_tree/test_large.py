"""More documents must never give a worse tree."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from latentia import HierarchicalLDA
from latentia.datasets import make_topic_tree
from latentia.models.topics.tree.summary import consensus_paths


@pytest.mark.parametrize("n_documents", [2_000, 6_000, 30_000])
def test_the_consensus_keeps_every_branch(rng, n_documents):
    truth = rng.integers(12, size=n_documents)
    strays = rng.random((12, n_documents)) < 0.1
    labels = np.where(strays, rng.integers(12, size=strays.shape), truth)
    found = consensus_paths([np.column_stack([0 * draw, 1 + draw]) for draw in labels])
    assert ari(truth, found[:, 1]) > 0.99


def test_more_branches_than_the_first_trees_have():
    counts, paths, _ = make_topic_tree(900, branches=(60,), random_state=0)
    model = HierarchicalLDA(depth=2, n_sweeps=6, n_chains=2, random_state=0, verbose=False)
    assert ari(paths[:, 1], model.fit(counts).paths_[:, 1]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("branches", [(3, 3), (12, 2)])
def test_a_planted_tree_of_many_documents(branches):
    counts, paths, _ = make_topic_tree(12_000, branches=branches, random_state=0)
    found = HierarchicalLDA(random_state=0, n_jobs=1, verbose=False).fit(counts).paths_
    assert ari(paths[:, 1], found[:, 1]) > 0.95
    assert ari(paths[:, 2], found[:, 2]) > 0.9
