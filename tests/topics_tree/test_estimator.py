import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import HierarchicalLDA, InputError
from latentia.data import corpus
from latentia.datasets import make_topic_tree
from latentia.models.topics.tree import start, sweep
from latentia.models.topics.tree.predict import parents_of, topic_set
from latentia.models.topics.tree.summary import (
    consensus_paths,
    in_reading_order,
    most_central,
    recurs,
    stability,
)
from latentia.priors import NestedCRP

TEXTS = ["cats purr and cats sleep", "dogs bark and dogs run", "", "stars shine, planets orbit"]


def quick(**options):
    usual = {"depth": 3, "n_sweeps": 12, "n_chains": 2, "random_state": 0, "verbose": False}
    return HierarchicalLDA(**usual | options)


def agreement(truth, found):
    return min(adjusted_rand_score(a, b) for a, b in zip(truth.T, found.T, strict=True))


def assert_valid(model, paths):
    assert (paths[:, 0] == 0).all()
    assert (model.tree_["parent"].to_numpy()[paths[:, 1:]] == paths[:, :-1]).all()


def test_finds_a_planted_tree_and_its_topics(planted, fitted):
    _, paths, topics = planted
    assert agreement(paths[:300], fitted.paths_) > 0.97
    gaps = np.abs(topics[paths[:300]] - fitted.components_[fitted.paths_]).sum(axis=2) / 2
    assert gaps.mean() < 0.15
    large = fitted.tree_[fitted.tree_["size"] > 5]
    assert len(large) == 13
    assert (large["support"] > 0.9).all()
    assert (large["chains"] == 2).all()


@pytest.mark.parametrize("branches", [(7,), (5, 2), (2, 3, 2)])
def test_finds_trees_of_other_shapes(branches):
    counts, paths, _ = make_topic_tree(branches=branches, length=120, random_state=1)
    assert agreement(paths, quick(depth=len(branches) + 1, n_sweeps=45).fit(counts).paths_) > 0.95


def test_a_large_corpus_ranks_its_first_trees_without_sweeps(planted, monkeypatch):
    monkeypatch.setattr(start, "SWEPT_TOKENS", 1000)
    assert agreement(planted[1], quick(n_sweeps=30).fit(planted[0]).paths_) > 0.95


def test_one_topic_gets_no_branches(rng):
    counts = rng.multinomial(80, rng.dirichlet(np.full(300, 0.1)), size=120)
    assert np.bincount(quick(n_sweeps=150).fit(counts).paths_[:, -1]).max() >= 108


def test_tree_describes_the_paths(fitted):
    tree, paths = fitted.tree_, fitted.paths_
    assert_valid(fitted, paths)
    assert tree["size"].tolist() == np.bincount(paths.ravel()).tolist()
    assert tree["share"].sum() == pytest.approx(1)
    assert tree.at[0, "top_words"] == fitted.top_words()[0]
    for node, row in tree.iterrows():
        assert (paths[row["typical_documents"], row["level"]] == node).all()
    assert any(agreement(paths, draw) == 1 for draw in fitted.posterior_.paths)
    assert fitted.to_pyldavis()["doc_topic_dists"].sum(axis=1) == pytest.approx(1)


def test_unseen_documents_follow_their_kind(planted, fitted):
    counts, truth, _ = planted
    paths, novelty = fitted.predict(counts[300:], return_novelty=True)
    assert_valid(fitted, paths)
    assert agreement(truth, np.vstack([fitted.paths_, paths])) > 0.97
    assert novelty.mean() < 0.03
    through, weights = fitted.predict_proba(counts[300:]), fitted.transform(counts[300:])
    assert through[:, fitted.tree_["level"] == 2].sum(axis=1) == pytest.approx(1 - novelty)
    assert through[:, 0] == pytest.approx(1)
    assert np.take_along_axis(weights, paths, axis=1).sum(axis=1) == pytest.approx(1)


def test_unseen_documents_are_predicted_nearly_as_by_the_planted_tree(planted, fitted, rng):
    counts, paths, topics = planted
    unseen, weights = counts[300:], rng.dirichlet(np.full(3, 10.0), 500)
    log_p = [unseen @ np.log(weights @ topics[path]).T for path in np.unique(paths, axis=0)]
    by_document = logsumexp(log_p, axis=(0, 2)) - np.log(len(log_p) * len(weights))
    best = np.exp(-by_document.sum() / unseen.sum())
    assert best < fitted.perplexity(unseen) < 1.05 * best
    # With the wrong words, no better than guessing.
    assert fitted.perplexity(unseen[:, ::-1]) > counts.shape[1]


def test_sampled_documents_look_like_the_fitted_ones(planted, fitted):
    documents = fitted.sample(40, random_state=0)
    counts = np.array([np.bincount(np.array(words, int), minlength=500) for words in documents])
    assert fitted.perplexity(counts) == pytest.approx(fitted.perplexity(planted[0][300:]), rel=0.2)


@pytest.mark.parametrize("level", [1, 2])
def test_a_withheld_node_is_novel_and_then_grows(planted, level):
    counts, truth, _ = planted
    new = truth[:, level] == truth[0, level]
    model = quick(n_sweeps=30, eta=0.05).fit(counts[~new])  # the planted eta
    assert model.novelty(counts[new]).mean() > 0.9
    model.partial_fit(counts[new])
    assert agreement(np.vstack([truth[~new], truth[new]]), model.paths_) > 0.95


def test_partial_fit_adds_words_and_many_branches():
    model = quick(eta=0.01).fit(TEXTS)
    model.partial_fit([[f"word{i}"] * 30 for i in range(40)])
    assert "word7" in model.vocabulary_
    assert model.components_.shape == (len(model.tree_), len(model.vocabulary_))
    assert len(set(model.paths_[4:, 2])) > 20
    assert_valid(model, model.paths_)


def test_the_next_path_follows_the_nested_crp():
    prior = NestedCRP(0.8, 4)
    paths = prior.sample(30, random_state=0)
    sizes = np.bincount(paths.ravel())
    following = topic_set(np.ones((len(sizes), 1)), parents_of(paths), sizes, np.ones(4), 0.8)
    exact = [prior.log_prob([*paths, path]) - prior.log_prob(paths) for path in following.paths]
    assert following.log_prior == pytest.approx(exact)
    assert np.exp(exact).sum() == pytest.approx(1)


def test_documents_without_known_words_get_the_prior():
    model = quick().fit(TEXTS)
    with pytest.warns(UserWarning, match="share no word"):
        paths, novelty = model.predict(["", "zebra quagga"], return_novelty=True)
    assert_valid(model, paths)
    assert 0 < novelty[0] == novelty[1] < 1
    assert model.score_samples([""]) == pytest.approx(0)


@given(
    arrays(np.int64, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.integers(0, 5)),
    st.integers(2, 6),
    st.sampled_from([None, 1e-8, 1e8]),
)
def test_any_small_corpus_gives_a_valid_tree(counts, depth, value):
    counts[0, 0] += 1
    model = quick(depth=depth, gamma=value, alpha=value, eta=value, n_chains=1).fit(counts)
    assert_valid(model, np.vstack([model.paths_, model.predict(counts)]))
    assert np.isfinite(model.posterior_.log_joint).all()
    assert model.components_.sum(axis=1) == pytest.approx(1)


def test_one_document_has_one_path():
    assert quick().fit(TEXTS[:1]).paths_.tolist() == [[0, 1, 2]]


def test_nodes_are_numbered_depth_first_and_matched_by_overlap():
    paths = in_reading_order(np.array([[0, 1, 3], [0, 2, 4], [0, 2, 5], [0, 2, 5]]))
    assert paths.tolist() == [[0, 4, 5], [0, 1, 3], [0, 1, 2], [0, 1, 2]]
    together = np.array([[0, 1, 2]] * 4)
    assert recurs(paths, together).tolist() == [True, True, True, False, False, False]
    assert most_central([paths, paths, together]) != 2


def test_the_consensus_mends_what_each_draw_gets_wrong(rng):
    truth = np.column_stack([np.zeros(120, int), np.arange(120) // 40, np.arange(120) // 20])
    truth[0] = 0, 3, 6  # one document is always alone
    draws = []
    for _ in range(30):
        strays = 1 + np.flatnonzero(rng.random(119) < 0.3)
        draws.append(truth.copy())
        draws[-1][strays] = truth[rng.integers(1, 120, len(strays))]
    paths = in_reading_order(consensus_paths(draws))
    assert agreement(truth, paths) == 1 > 0.7 > agreement(truth, draws[0])
    shuffled = [rng.permutation(truth)] * 3
    assert stability(paths, [draws[:15], draws[15:]], 3).mean() > 0.9
    assert stability(paths, [draws, shuffled], 3)[1] < 0.7


def test_short_texts_get_a_shallower_tree_or_a_notice():
    for depth, found in ((None, 2), (3, 3)):
        model = quick(depth=depth).fit(TEXTS)
        assert model.paths_.shape[1] == found
        assert "short_documents" in [notice.code for notice in model.notices_]
    assert quick(depth=None, classic=True).fit(TEXTS).paths_.shape[1] == 3


def test_the_time_limit_reaches_the_start(planted, monkeypatch):
    sweeps = []
    monkeypatch.setattr(start, "sweep", lambda rng, tree: sweeps.append(1) or tree)
    model = quick(depth=12, max_time=1e-9).fit(planted[0])
    assert not sweeps
    assert_valid(model, model.paths_)


def test_the_time_limit_ends_a_sweep(planted, monkeypatch):
    monkeypatch.setattr(sweep, "_move_groups", lambda *_: pytest.fail("a move after the limit"))
    model = quick(max_time=1e-9).fit(planted[0])
    assert_valid(model, model.paths_)


def test_describe_gives_each_groups_share_of_the_first_level(planted, fitted):
    found = fitted.describe(pd.DataFrame({"field": planted[1][:300, 1].astype(str)}))
    assert (found.groupby("value")["estimate"].max() > 0.97).all()
    assert (found["upper"] - found["lower"] > 0.02).all()  # none of a hundred is not "never"


def test_draws_do_not_depend_on_threads(planted):
    a, b = (quick(n_jobs=n).fit(planted[0][:60]).posterior_ for n in (1, 2))
    assert (a.paths == b.paths).all()
    assert (a.log_joint == b.log_joint).all()


def test_saved_model_predicts_and_resumes_alike(tmp_path):
    model = quick(alpha=[1, 2, 3]).fit(TEXTS)
    model.save(tmp_path / "model.npz")
    copies = [latentia.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    for copy in copies:
        assert copy.tree_.equals(model.tree_)
        assert (copy.score_samples(TEXTS) == model.score_samples(TEXTS)).all()
    further = model.resume(10).posterior_
    assert (further.hyperparameters["alpha"] == [1, 2, 3]).all()
    assert all((copy.resume(10).posterior_.paths == further.paths).all() for copy in copies)


def test_in_a_pipeline():
    pipeline = make_pipeline(CountVectorizer(), clone(quick()))
    assert pipeline.fit_transform(TEXTS).shape == (4, len(pipeline[-1].get_feature_names_out()))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "novelty", "transform", "score"])
def test_calls_before_fit(method):
    with pytest.raises(NotFittedError):
        getattr(HierarchicalLDA(), method)(TEXTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 1}, "depth must be a whole number of at least 2"),
        ({"depth": 300}, "at most 20"),
        ({"eta": [1, 2]}, "each of the 3 levels"),
        ({"eta": [1, 0, 1]}, "eta must be a finite number above 0"),
        ({"alpha": "auto"}, "alpha must be a finite number"),
        ({"gamma": [1, 1, 1]}, "gamma must be a finite number"),
        ({"eta": 1e-300}, "eta must be between"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(TEXTS)


def test_depth_cannot_change_in_a_run():
    with pytest.raises(InputError, match="depth was 3 and is now 4"):
        quick().fit(TEXTS).set_params(depth=4).partial_fit(TEXTS)


@pytest.mark.slow
def test_psychological_review_has_a_handful_of_fields(real_data):
    lines = (real_data / "text" / "psychreview.txt").read_text().splitlines()
    tree = HierarchicalLDA(random_state=0, verbose=False).fit(lines).tree_
    fields = tree[(tree["level"] == 1) & (tree["size"] > 20)]
    assert {"model", "theory"} <= set(tree.at[0, "top_words"])
    assert 6 <= len(fields) <= 14
    assert {"memory", "visual", "social"} <= set(fields["top_words"].sum())
    assert (tree["size"] == 1).sum() < 50
    assert tree.groupby("level")["share"].sum().min() > 0.1


def test_scikit_learn_conventions(monkeypatch):
    def as_rounded_counts(X, as_counts=corpus.as_counts):
        if getattr(X, "dtype", np.dtype(int)).kind == "f":
            X = X.tocoo().ceil() if sparse.issparse(X) else np.ceil(X)
        return as_counts(X)

    monkeypatch.setattr(corpus, "as_counts", as_rounded_counts)  # the checks give reals
    reasons = {
        "check_dtype_object": "a bad cell raises InputError, which is not a TypeError",
        "check_estimators_empty_data_messages": "the message speaks of words, not of features",
        "check_estimator_sparse_array": "it expects one label for each row, not a path",
        "check_estimator_sparse_matrix": "it expects one label for each row, not a path",
    }
    check_estimator(quick(n_sweeps=3, n_chains=1), expected_failed_checks=reasons, on_skip=None)
