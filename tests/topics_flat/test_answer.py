"""The default model on text with repeats and general words, and one answer from its chains."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage, linkage
from scipy.optimize import brentq
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score
from topics_flat.prior import draw_fresh

from latentia import LDA
from latentia.cli.main import main
from latentia.inference.hierarchy import cut_linkage
from latentia.models.topics.flat.consensus import READABLE, average_linkage, grouped
from latentia.models.topics.flat.predict import SettledTopics
from latentia.results.topics import label_words, repeat_counts

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"n_sweeps": 150, "n_chains": 3, "random_state": 0, "verbose": False}
SUBJECTS, SUBJECT = ("cat", "dog", "bank", "loan"), np.arange(160) % 4


@pytest.fixture(scope="module")
def planted():
    """Two pairs of subjects. Two fifths of the fresh words are general, and c is 60.

    Gives the texts, and their mean number of fresh tokens.
    """
    rng, texts, fresh = np.random.default_rng(0), [], []
    for k in SUBJECT:
        stems = rng.choice(["the", SUBJECTS[k], SUBJECTS[k ^ 1]], 70, p=[0.4, 0.56, 0.04])
        words = np.char.add(stems, rng.integers(30, size=70).astype(str))
        origins = draw_fresh(rng, 70, 60.0)
        texts.append(" ".join(words[origins]))
        fresh.append(len(set(origins)))
    return texts, np.mean(fresh)


@pytest.fixture(scope="module")
def texts(planted):
    return planted[0]


@pytest.fixture(scope="module")
def model(texts):
    return LDA(**QUICK).fit(texts)


def stems(words):
    return {word.rstrip("0123456789") for word in words}


def test_repeats_and_general_words_get_no_topics(model, planted):
    assert sorted(map(stems, model.top_words(20)), key=min) == [{s} for s in sorted(SUBJECTS)]
    assert adjusted_rand_score(SUBJECT, model.document_topics_.argmax(axis=1)) == 1
    assert model.stability_.min() > 0.95
    learned = model.posterior_.hyperparameters
    of_this_sample = brentq(lambda c: (c / (c + np.arange(70))).sum() - planted[1], 1, 1000)
    assert learned["repeat_concentration"].mean() == pytest.approx(of_this_sample, rel=0.15)
    assert learned["background_share"].mean() == pytest.approx(0.4, abs=0.06)


def test_it_predicts_and_simulates_better_than_the_classic_model(model, texts):
    classic = LDA(n_topics=5, classic=True, **QUICK).fit(texts)
    assert "repeat_concentration" not in classic.posterior_.hyperparameters
    assert model.perplexity(texts[:20]) < classic.perplexity(texts[:20])
    real = model.result().repeats
    gaps = [np.abs(repeat_counts(m.result().simulate()) - real).sum() for m in (model, classic)]
    assert gaps[0] < 0.1 * real.sum() < gaps[1]


def test_given_hyperparameters_mean_the_classic_model(texts):
    run = {"alpha": 1.0, "eta": 0.1, "n_sweeps": 4, "verbose": False}
    classic, default = (LDA(classic=choice, **run).fit(texts[:9]) for choice in (None, False))
    assert set(classic.posterior_.hyperparameters) == {"alpha", "eta", "gamma"}
    assert "background_share" in default.posterior_.hyperparameters
    assert (classic.diagnostics_["n_chains"], default.diagnostics_["n_chains"]) == (4, 8)


def test_the_hierarchy_joins_related_topics(model):
    assert is_valid_linkage(model.hierarchy_) and is_monotonic(model.hierarchy_)
    assert adjusted_rand_score(SUBJECT // 2, model.cut(2)) == 1
    assert np.array_equal(model.cut(99), model.document_topics_.argmax(axis=1))
    assert not model.cut(1).any()


def test_linkage_with_equal_weights_is_scipys(rng):
    distances = pdist(rng.random((25, 3)))
    found = average_linkage(-squareform(distances), np.ones(25))
    assert found * [1, 1, -1, 1] == pytest.approx(linkage(distances, "average"))
    assert len(set(cut_linkage(found, 7))) == 7


def test_a_small_topic_joins_before_two_large_ones_that_are_a_little_more_alike():
    weights, lifts = np.array([10.0, 10, 1]), np.array([[0, 1.1, 1], [1.1, 0, 0.5], [1, 0.5, 0]])
    firsts = [average_linkage(lifts * np.outer(weights, weights), weights, p)[0] for p in (0, 0.25)]
    assert [first[:2].tolist() for first in firsts] == [[0, 1], [0, 2]]


@pytest.mark.parametrize("n_topics", [4, None])
def test_seeds_steer_the_first_topics_and_leave_the_rest_free(texts, n_topics):
    seeds = [["Loan1", "emu"], ["cat2", "cat3"]]
    model = LDA(n_topics=n_topics, seed_words=seeds, **QUICK).fit(texts)
    found = [stems(words) for words in model.top_words(15)]
    assert found[:2] == [{"loan"}, {"cat"}] and sorted(found[2:], key=min) == [{"bank"}, {"dog"}]
    assert any(notice.endswith("not in the vocabulary: emu.") for notice in model.notices_)


def test_chains_that_find_different_topics_say_so(rng):
    noise = LDA(n_topics=6, eta=0.01, **QUICK | {"n_sweeps": 20}).fit(rng.poisson(0.1, (60, 200)))
    assert noise.stability_.max() < 0.6
    assert noise.result().verdict.in_doubt


def test_labels_are_frequent_and_distinctive():
    counts, spread = np.array([[30.0, 20, 1, 0, 25, 9]]), np.array([100, 10, 1, 1, 20, 5])
    words = ["model", "memory", "rare", "absent", "股", "股票"]
    assert label_words(counts, spread, words, 9) == [["memory", "model", "股票", "rare"]]


def test_prevalence_by_group_and_over_dates(model):
    table = pd.DataFrame(
        {"pets": SUBJECT < 2, "day": np.where(SUBJECT, "2001-05-01", "2003-05-01")}
    )
    found = model.describe(table)
    cats = found[found["part"] == [*map(stems, model.top_words())].index({"cat"})]
    assert cats["estimate"].tolist() == pytest.approx([0, 0.5, 0, 1], abs=0.08)
    assert (found["lower"] <= found["estimate"]).all() and (
        found["estimate"] <= found["upper"]
    ).all()


def test_groups_and_describe_on_the_command_line(texts, tmp_path, capsys):
    pd.DataFrame({"text": texts, "kind": np.take(SUBJECTS, SUBJECT)}).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    run = ["--sweeps", "100", "--chains", "2", "--quiet", "--out", str(out := tmp_path / "out")]
    asked = ["--flat", "--groups", "2", "--describe", "kind", "--seed-words", "dog1,dog2"]
    assert main(["topics", str(path), *asked, *run]) == 0
    assert "General words" in capsys.readouterr().out
    result = json.loads((out / "result.json").read_text())
    assert stems(result["background"]) == {"the"} and stems(result["topics"][0]["words"]) == {"dog"}
    assert [group["documents"] for group in result["groups"]] == [80, 80]
    assert adjusted_rand_score(SUBJECT // 2, pd.read_csv(out / "documents.csv")["group"]) == 1
    assert set(pd.read_csv(out / "describe.csv")["value"]) == set(SUBJECTS)
    assert "topic 0: dog" in (out / "report.html").read_text()


@pytest.mark.parametrize(("company", "n_kept"), [(0.0, 40), (0.28, READABLE)])
def test_a_long_list_loses_only_small_topics_that_go_with_larger_ones(rng, company, n_kept):
    """Topic k is larger than topic k + 1, and a share of their documents also use topic k % 20."""
    main = np.repeat(np.arange(40), np.arange(440, 40, -10))
    counts = np.eye(40)[main] + np.eye(40)[main % 20] * (rng.random((len(main), 1)) < company)
    chain = SettledTopics(sparse.csr_array(np.diag(counts.sum(axis=0))), np.ones(40), 0.1, 0.0)
    member = grouped([chain] * 2, [sparse.csr_array(counts)] * 2, 0)[0].toarray()
    assert member.shape[1] == n_kept
    assert len(set(member[:20].argmax(axis=1))) == 20
