"""The held-out estimator, folding in, and coherence."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.special import gammaln, logsumexp

from latentia.models.topics.flat.predict import SettledTopics, novelty
from latentia.models.topics.heldout import TopicSet, level_weights, log_likelihoods, path_log_joints
from latentia.results.topics import npmi

TOPICS = np.array([[0.6, 0.3, 0.05, 0.05], [0.1, 0.1, 0.7, 0.1], [0.05, 0.4, 0.05, 0.5]])
ALPHA = np.array([0.2, 0.5, 0.1])
DOCUMENTS = sparse.csr_array(np.array([[2, 1, 3, 1], [0, 0, 0, 0], [0, 4, 0, 0]]))


def enumerated(counts, topics, alpha):
    """log p(words), and the posterior mean of the weights."""
    words = np.repeat(np.arange(len(counts)), counts)
    z = np.array(list(product(range(len(alpha)), repeat=len(words))), dtype=int)
    n = (z[:, :, None] == np.arange(len(alpha))).sum(axis=1)
    log_p = np.log(topics[z, words]).sum(1) + (gammaln(n + alpha) - gammaln(alpha)).sum(1)
    log_p += gammaln(alpha.sum()) - gammaln(alpha.sum() + len(words))
    mean = np.exp(log_p - logsumexp(log_p)) @ (n + alpha) / (alpha.sum() + len(words))
    return logsumexp(log_p), mean


def test_the_estimate_is_unbiased_even_with_two_particles():
    exact, _ = enumerated(DOCUMENTS.toarray()[0], TOPICS, ALPHA)
    model, first = TopicSet.flat(TOPICS, ALPHA), DOCUMENTS[:1]
    ratios = np.exp([path_log_joints(first, model, 2, seed)[0, 0] - exact for seed in range(5000)])
    assert abs(ratios.mean() - 1) < 4.5 * ratios.std() / len(ratios) ** 0.5 < 0.06


def test_flat_topics_against_enumeration():
    exact = [enumerated(row, TOPICS, ALPHA)[0] for row in DOCUMENTS.toarray()]
    found = log_likelihoods(DOCUMENTS, TopicSet.flat(TOPICS, ALPHA), particles=20_000)
    assert found == pytest.approx(exact, abs=0.02)


def test_a_tree_against_enumeration():
    tree = TopicSet(TOPICS, np.array([[0, 1], [0, 2]]), np.log([0.8, 0.2]), ALPHA[:2])
    exact = [
        [enumerated(row, TOPICS[path], tree.alpha)[0] for path in tree.paths] + tree.log_prior
        for row in DOCUMENTS.toarray()
    ]
    assert path_log_joints(DOCUMENTS, tree, 20_000) == pytest.approx(np.array(exact), abs=0.02)


def test_a_score_does_not_depend_on_the_other_documents():
    model = TopicSet.flat(TOPICS, ALPHA)
    assert log_likelihoods(DOCUMENTS, model)[2] == log_likelihoods(DOCUMENTS[2:], model)[0]


def test_folding_in_is_near_the_posterior_mean():
    alpha = np.ones(3)
    exact = [enumerated(row, TOPICS, alpha)[1] for row in DOCUMENTS.toarray()]
    found = level_weights(DOCUMENTS, TopicSet.flat(TOPICS, alpha))
    assert found == pytest.approx(np.array(exact), abs=0.03)


@pytest.mark.parametrize("unseen", [1e-4, 0.01, 0.3])
def test_novelty_is_near_its_exact_odds(unseen):
    counts = sparse.csr_array(np.array([[90, 60, 0, 0], [0, 30, 50, 0]]))
    chain = SettledTopics(counts, np.array([0.5, 0.3]), 0.5, unseen)
    documents = np.array([[4, 2, 0, 0], [0, 1, 0, 0], [1, 2, 2, 1], [2, 1, 0, 2]])
    model = chain.with_unseen()
    only_seen = model.topics * [[1], [1], [1e-30]]
    with_and_without = [
        [enumerated(row, topics, model.alpha)[0] for topics in (model.topics, only_seen)]
        for row in documents
    ]
    odds = np.expm1(-np.diff(with_and_without).ravel())
    found = novelty(sparse.csr_array(np.pad(documents, ((0, 0), (0, 1)))), chain)
    assert np.log(found / (1 - found)) == pytest.approx(np.log(odds), abs=np.log(2))


def test_npmi_of_words_that_always_meet_never_meet_and_are_independent():
    counts = sparse.csr_array(np.array([[1, 3, 0, 1], [2, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]]))
    assert npmi(counts, np.array([[0, 1], [0, 2], [0, 3]])) == pytest.approx([1, -1, 0])
