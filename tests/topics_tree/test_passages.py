"""Long documents are cut into passages, and both topic models add those back up."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentia
from latentia import LDA, HierarchicalLDA
from latentia.cli.main import main
from latentia.core.messages import InputError
from latentia.data.corpus import collect
from latentia.data.passages import Passages, cut_into_passages, is_mostly_long

SUBJECTS = [
    [f"{subject}{letter}" for letter in "abcdefghijklmnopqrst"] for subject in ("cat", "tax", "sun")
]
PARAGRAPHS = np.array([[8, 3, 1], [1, 8, 3], [3, 1, 8], [12, 0, 0]])  # documents by subjects
RUN = {"n_sweeps": 30, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}


@pytest.fixture(scope="module")
def speeches():
    rng = np.random.default_rng(0)
    return [
        "\n\n".join(
            " ".join(rng.choice(SUBJECTS[k], rng.integers(95, 106))) + "."
            for k in rng.permutation(np.repeat(range(3), row))
        )
        for row in PARAGRAPHS
    ]


@given(st.lists(st.text("ab .\n。猫", max_size=200), min_size=1, max_size=4), st.integers(1, 30))
def test_cutting_loses_and_moves_nothing(texts, length):
    corpus = cut_into_passages(collect(texts), length)
    assert pd.Series(corpus.documents).groupby(corpus.owners).sum().tolist() == texts


def test_cuts_fall_between_paragraphs_and_then_sentences(speeches):
    passages = cut_into_passages(collect(speeches[:1]), 100).documents
    assert [passage.strip() for passage in passages] == speeches[0].split("\n\n")
    for text in ("One two three four\nfive six seven. " * 50, "猫が庭で寝ている。" * 100):
        passages = cut_into_passages(collect([text]), 30).documents
        assert len(passages) > 10
        assert all(passage.strip()[-1] in ".。" for passage in passages)
    tokens = cut_into_passages(collect([["a"] * 305, ["b"] * 120]), 100)
    assert [*map(len, tokens.documents)] == [101, 102, 102, 120]


def test_only_a_corpus_that_is_mostly_long_is_cut(speeches):
    assert is_mostly_long(collect([*speeches, *["a short note"] * 100]))
    assert not is_mostly_long(collect([speeches[0], *["a short note"] * 1000]))
    assert not is_mostly_long(collect(np.full((3, 5), 1000)))


def test_a_document_takes_the_path_of_most_of_its_words():
    paths = np.array([[0, 1, 2], [0, 1, 3], [0, 4, 5], [0, 4, 5], [0, 1, 2]])
    passages = Passages(np.array([0, 0, 0, 1, 2]), np.array([3, 4, 5, 0, 9]))
    assert passages.main_paths(paths).tolist() == [[0, 1, 3], [0, 4, 5], [0, 1, 2]]
    assert passages.mean(np.arange(5.0)) == pytest.approx([14 / 12, 3, 4])


def test_flat_topics_add_up(speeches, tmp_path):
    LDA(n_topics=3, **RUN).fit(speeches).save(tmp_path / "model.npz")
    model = latentia.load(tmp_path / "model.npz")
    assert "passages" in [notice.code for notice in model.notices_]
    assert model.passages_["passage"].tolist() == [*range(1, 13)] * 4
    order = model.transform([" ".join(words) for words in SUBJECTS]).argmax(axis=1)
    for weights in (model.document_topics_, model.transform(speeches)):
        assert weights[:, order] == pytest.approx(PARAGRAPHS / 12, abs=0.04)
    assert len(model.cut(2)) == len(model.novelty(speeches)) == 4
    model.partial_fit(speeches[:1])
    assert (model.document_names_, len(model.passage_topics_)) == ([*"01234"], 60)


def test_passages_are_independent_given_one_chains_topics(speeches):
    model = LDA(n_topics=3, **RUN | {"n_chains": 1}).fit(speeches)
    by_paragraph = model.score_samples(speeches[0].split("\n\n"))
    assert model.score_samples(speeches)[0] == pytest.approx(by_paragraph.sum())


def test_a_tree_adds_up(speeches):
    model = HierarchicalLDA(depth=2, **RUN).fit(speeches)
    nodes = model.predict([" ".join(words) for words in SUBJECTS])[:, 1]
    assert model.paths_[:, 1].tolist() == nodes[[0, 1, 2, 0]].tolist()
    assert (model.predict(speeches) == model.paths_).all()
    assert model.predict_proba(speeches)[:, nodes] == pytest.approx(PARAGRAPHS / 12, abs=0.03)
    assert len(model.cut(2)) == len(model.transform(speeches)) == 4
    shares = model.describe(pd.DataFrame({"who": [*"abcd"]})).set_index(["value", "part"])
    assert shares.loc["a", "estimate"][nodes].tolist() == pytest.approx(
        PARAGRAPHS[0] / 12, abs=0.03
    )


def test_documents_stay_whole_when_asked_or_embedded(speeches, rng):
    brief, embeddings = RUN | {"n_sweeps": 3}, rng.normal(size=(4, 8))
    assert len(HierarchicalLDA(passages=0, **brief).fit(speeches).passages_) == 4
    assert len(HierarchicalLDA(classic=True, **brief).fit(speeches).passages_) == 4
    assert len(HierarchicalLDA(**brief).fit(speeches, embeddings=embeddings).passages_) == 4
    with pytest.raises(InputError, match="has a row for each whole one"):
        HierarchicalLDA(passages=50).fit(speeches, embeddings=embeddings)
    with pytest.raises(InputError, match="counts do not have"):
        LDA(passages=50).fit(np.ones((3, 3)))
    with pytest.raises(InputError, match="a number of words"):
        LDA(passages=-1).fit(speeches)


@pytest.mark.parametrize("shape", [["--flat", "3"], ["--depth", "2"]], ids=["flat", "tree"])
def test_a_folder_with_metadata(speeches, tmp_path, capsys, shape):
    (folder := tmp_path / "speeches").mkdir()
    for name, text in zip("abcd", speeches, strict=True):
        (folder / f"{name}.txt").write_text(text)
    (folder / "metadata.csv").write_text("party,file\nblue,d\nred,c\nred,b\nblue,a\n")
    out, run = tmp_path / "out", ["--sweeps", "30", "--chains", "2", "--groups", "2", "--json"]
    assert (
        main(["topics", str(folder), *shape, *run, "--describe", "party", "--out", str(out)]) == 0
    )
    printed = capsys.readouterr()
    assert json.loads(printed.out)["n_rows"] == 4
    assert "cut into 48 passages" in printed.err
    documents = pd.read_csv(out / "documents.csv", index_col="document")
    assert documents.index.tolist() == ["a.txt", "b.txt", "c.txt", "d.txt"]
    assert documents.filter(like="topic_").sum(axis=1).tolist() == pytest.approx([1] * 4, abs=1e-3)
    assert len(pd.read_csv(out / "passages.csv")) == 48
    blue = pd.read_csv(out / "describe.csv").query("value == 'blue'")
    assert blue["estimate"].max() == pytest.approx(20 / 24, abs=0.04)
    assert main(["predict", str(out), str(folder)]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_effects_are_those_of_whole_documents(speeches):
    model = LDA(n_topics=3, passages=100, **RUN).fit(speeches * 2)
    cats = np.tile(PARAGRAPHS[:, 0] / PARAGRAPHS.sum(axis=1), 2)
    found = model.effects(pd.DataFrame({"cats": cats}))
    assert found["estimate"].max() == pytest.approx(1, abs=0.1)
