"""LDA as users meet it."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import latentia
from latentia import LDA, InputError
from latentia.data import corpus
from latentia.datasets import make_bars
from latentia.models.topics.heldout import TopicSet, perplexity

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

UNKNOWN_WORDS = pytest.mark.filterwarnings("ignore:Documents that share no word")
QUICK = {"n_sweeps": 90, "n_chains": 2, "random_state": 0, "verbose": False}
PETS, MONEY, SKY = (
    "cat dog mouse fur paw tail bark purr",
    "bank loan debt stock bond price cash tax",
    "star moon comet orbit planet sun galaxy dust",
)


def about(subjects, n=30):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(words.split(), 25)) for words in subjects for _ in range(n)]


@pytest.fixture(scope="module")
def model():
    return LDA(**QUICK).fit(about([PETS, MONEY]))


@pytest.mark.parametrize("n_topics", [10, None])
def test_the_bars_are_recovered(n_topics):
    counts, bars = make_bars(500, random_state=0)
    model = LDA(n_topics=n_topics, **QUICK | {"n_sweeps": 900}).fit(counts)
    distance = cdist(model.components_[:10], bars, "cityblock") / 2
    assert distance[linear_sum_assignment(distance)].max() < 0.15  # half a bar would score 0.5
    assert model.summary()["share"][:10].sum() > 0.97
    unseen, _ = make_bars(100, random_state=1)
    ideal = perplexity(sparse.csr_array(unseen), TopicSet.flat(bars, 1.0))
    assert model.perplexity(unseen) == pytest.approx(ideal, rel=0.01)


def test_the_answer(model):
    assert {frozenset(words) for words in model.top_words(8)[:2]} == {
        frozenset(PETS.split()),
        frozenset(MONEY.split()),
    }
    summary = model.summary()[:2]
    assert summary["documents"].tolist() == [30, 30]
    assert summary["support"].tolist() == [1, 1]
    assert (model.coherence(n_words=8)[:2] > 0.8).all()
    assert model.transform(about([PETS, MONEY])) == pytest.approx(model.document_topics_, abs=0.05)
    assert model.score([PETS]) > model.score(["cat bank dog loan fur debt paw tax"])


def test_empty_and_unknown_documents_get_the_prior(model):
    documents = ["", None, "zebra quokka"]
    prior = model.alpha_ / model.alpha_.sum()
    with pytest.warns(UserWarning, match="share no word with the model: 1 of 3, first document 3"):
        assert model.transform(documents) == pytest.approx(np.tile(prior, (3, 1)))
        assert model.score_samples(documents) == pytest.approx(0)
    with pytest.raises(InputError, match="no word that the model knows"):
        model.perplexity(documents)


@UNKNOWN_WORDS
def test_novelty(model):
    familiar, empty, strange = model.novelty([PETS, "the of and", SKY])
    assert familiar < 0.05 and empty == 0 and strange > 0.9
    assert LDA(n_topics=2, **QUICK).fit(about([PETS])).novelty([SKY]).tolist() == [0]


def test_partial_fit_finds_a_new_subject(model):
    grown = pickle.loads(pickle.dumps(model)).partial_fit(about([SKY]))
    assert grown.vocabulary_[:16] == model.vocabulary_
    assert set(SKY.split()) in [set(words) for words in grown.top_words(8)[:3]]
    assert len(grown.document_topics_) == 90
    assert grown.novelty([SKY])[0] < 0.05
    with pytest.raises(InputError):
        grown.partial_fit(np.eye(3))
    assert len(grown.document_names_) == 90


def test_samples_keep_to_one_subject(model):
    documents = model.sample(40, random_state=0)
    purity = [np.mean([word in PETS.split() for word in words]) for words in documents]
    assert {len(words) for words in documents} == {25}
    assert np.median(np.abs(np.array(purity) - 0.5)) > 0.4 and 0.2 < np.mean(purity) < 0.8


@pytest.mark.parametrize("n_topics", [None, 1, 3])
@pytest.mark.parametrize("documents", [["cat"], ["cat dog cat"], ["", "cat dog", "the"]])
@UNKNOWN_WORDS
def test_the_smallest_corpora(documents, n_topics):
    model = LDA(n_topics=n_topics, **QUICK | {"n_sweeps": 30}).fit(documents)
    assert model.components_.sum(axis=1) == pytest.approx(1)
    assert model.document_topics_.sum(axis=1) == pytest.approx(1)
    assert np.isfinite(model.score(documents))
    assert model.summary()["share"].sum() == pytest.approx(1)


def test_a_seed_fixes_the_answer_for_any_number_of_threads(model):
    again = clone(model).set_params(n_jobs=1).fit(about([PETS, MONEY]))
    assert np.array_equal(again.posterior_.log_joint, model.posterior_.log_joint)
    assert np.array_equal(again.components_, model.components_)


def test_a_saved_model_scores_and_resumes_alike(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded, twin = latentia.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    assert np.array_equal(loaded.score_samples([PETS]), model.score_samples([PETS]))
    assert np.array_equal(loaded.resume(10).components_, twin.resume(10).components_)


def test_a_model_without_its_data_predicts_but_does_not_go_on(model, tmp_path):
    model.save(tmp_path / "model.npz", data=False)
    loaded = latentia.load(tmp_path / "model.npz")
    assert loaded.summary().equals(model.summary())
    assert loaded.score([PETS]) == model.score([PETS])
    assert not any(loaded.result().excerpts)
    with pytest.raises(InputError, match="without its data"):
        loaded.partial_fit([SKY])


def test_sample_follows_the_seed():
    first, second = (LDA(**QUICK).fit(about([PETS], 5)) for _ in range(2))
    assert first.sample(3) == second.sample(3) != first.sample(3)


def test_chains_do_not_go_on_under_another_number_of_topics(model):
    changed = pickle.loads(pickle.dumps(model)).set_params(n_topics=2)
    for go_on in (lambda: changed.resume(5), lambda: changed.partial_fit([SKY])):
        with pytest.raises(InputError, match="n_topics was .* and is now"):
            go_on()


def test_a_time_limit_still_gives_an_answer():
    model = LDA(max_time=1e-9, verbose=False).fit(about([PETS]))
    assert model.partial_fit([SKY]).transform([PETS]).sum() == pytest.approx(1)


def test_pyldavis_export(model):
    export = model.to_pyldavis()
    assert export["topic_term_dists"].shape == (export["doc_topic_dists"].shape[1], 16)
    assert export["doc_lengths"].tolist() == [25] * 60
    assert export["term_frequency"].sum() == 1500


@pytest.mark.parametrize("n_topics", [2, 12])
def test_pyldavis_makes_its_page_from_the_export(n_topics):
    pyldavis = pytest.importorskip("pyLDAvis")
    model = LDA(n_topics=n_topics, **QUICK).fit(about([PETS, MONEY, SKY]))
    prepared = pyldavis.prepare(**model.to_pyldavis(), n_jobs=1)
    assert len(prepared.topic_coordinates) == n_topics
    assert "galaxy" in pyldavis.prepared_data_to_html(prepared)


def test_in_a_pipeline():
    lda = LDA(n_topics=2, **QUICK).set_output(transform="pandas")
    pipeline = make_pipeline(lda, LogisticRegression()).fit(about([PETS, SKY]), [0] * 30 + [1] * 30)
    assert pipeline.predict(["moon and star", "my dog"]).tolist() == [1, 0]
    assert lda.transform([PETS]).columns.tolist() == ["lda0", "lda1"]


def test_scikit_learn_conventions(monkeypatch):
    def as_rounded_counts(X, as_counts=corpus.as_counts):
        if getattr(X, "dtype", np.dtype(int)).kind == "f":
            X = X.tocoo().ceil() if sparse.issparse(X) else np.ceil(X)
        return as_counts(X)

    # The checks give reals, which are refused as counts.
    monkeypatch.setattr(corpus, "as_counts", as_rounded_counts)
    reasons = {
        "check_dtype_object": "a bad cell raises InputError, which is not a TypeError",
        "check_estimators_empty_data_messages": "the message speaks of words, not of features",
    }
    model = LDA(n_topics=2, n_sweeps=3, n_chains=1, verbose=False)
    check_estimator(model, expected_failed_checks=reasons, on_skip=None)


@pytest.mark.parametrize(
    "method",
    [
        "transform",
        "score",
        "novelty",
        "perplexity",
        "coherence",
        "summary",
        "top_words",
        "sample",
        "to_pyldavis",
    ],
)
def test_calls_before_fit(method):
    arguments = [[PETS]] if method in ("transform", "score", "novelty", "perplexity") else []
    with pytest.raises(NotFittedError):
        getattr(LDA(), method)(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_topics": 0}, "n_topics must be"),
        ({"n_topics": 10**12}, "GB of memory"),
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": "auto"}, "alpha must be"),
        ({"alpha": [1, 2]}, "one for each"),
        ({"n_topics": 2, "alpha": [1, None]}, "alpha must be"),
        ({"n_topics": 2, "alpha": [1, [2]]}, "alpha must be"),
        ({"eta": 1e-30}, "eta must be between"),
        ({"n_topics": 2, "gamma": 1}, "gamma applies only"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        LDA(**options).fit([PETS])


@pytest.mark.slow
def test_psychological_review_has_its_fields(real_data):
    lines = (real_data / "text" / "psychreview.txt").read_text().splitlines()
    found = [set(words) for words in LDA(random_state=0, verbose=False).fit(lines).top_words()]
    for pair in ("memory recall", "decision choice", "visual perception", "conditioning learning"):
        assert any(words >= set(pair.split()) for words in found)
