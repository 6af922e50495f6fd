"""Trees from words and embeddings, as users fit, save and apply them."""

import json
import subprocess
import sys
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score as ari

import latentia
from latentia import HierarchicalLDA
from latentia.cli.main import main
from latentia.core.messages import InputError
from latentia.data import encoders
from latentia.data.embeddings import Projection, as_embeddings

LETTERS = "abcdefghijkl"
WIDTH = 64


def questions(n, seed=0):
    """Three subjects have four intents each. Words tell the subject, and embeddings the intent."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    intents = rng.integers(12, size=n)
    texts = [
        " ".join(f"{LETTERS[k // 4]}word{LETTERS[w]}" for w in rng.choice(12, 5, replace=False))
        for k in intents
    ]
    centres = fixed.normal(size=(12, WIDTH)) + fixed.normal(size=(3, WIDTH)).repeat(4, axis=0)
    return texts, centres[intents] + 0.6 * rng.normal(size=(n, WIDTH)), intents


def quick(**options):
    usual = {"n_sweeps": 15, "n_chains": 2, "n_jobs": 1, "random_state": 0, "verbose": False}
    return HierarchicalLDA(**usual | options)


def by_words(texts):
    """An encoder that needs no download: the sum of a fixed vector for each word."""

    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=WIDTH)

    return np.array([sum(map(vector, text.split()), np.zeros(WIDTH)) for text in texts])


@pytest.fixture(scope="module")
def model():
    texts, embeddings, _ = questions(240)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return quick().fit(texts, embeddings=embeddings)


def codes(model):
    return [notice.code for notice in model.notices_]


def test_embeddings_part_what_words_cannot(model):
    texts, _, intents = questions(240)
    assert ari(intents, model.paths_[:, 1]) > 0.97
    assert ari(intents, quick().fit(texts).paths_[:, 1]) < 0.5
    assert ari(intents // 4, model.cut(3)) == 1
    assert ari(model.paths_[:, 1], model.cut(100)) == 1


def test_new_documents_are_placed_by_meaning(model, rng):
    texts, embeddings, intents = questions(60, seed=1)
    paths, novelty = model.predict(texts, return_novelty=True, embeddings=embeddings)
    assert ari(intents, paths[:, 1]) > 0.97
    assert novelty.max() < 0.1
    chances = model.predict_proba(texts, embeddings=embeddings)
    assert chances[:, 1:].sum(axis=1) == pytest.approx(1 - novelty)
    assert model.novelty(texts, embeddings=rng.normal(size=embeddings.shape)).mean() > 0.5
    with pytest.warns(UserWarning, match="placed by words alone"):
        nodes = model.predict(texts)[:, 1]
    group_of_node = pd.Series(model.cut(3)).groupby(model.paths_[:, 1]).first()
    assert ari(intents // 4, group_of_node[nodes]) > 0.9
    with pytest.raises(InputError, match="the model's had 64"):
        model.predict(texts, embeddings=embeddings[:, 1:])


def test_an_embedding_places_a_document_of_unknown_words(model):
    _, embeddings, intents = questions(60, seed=1)
    with warnings.catch_warnings(action="error"):
        nodes = model.predict(["quite unheard words"] * 60, embeddings=embeddings)[:, 1]
    assert ari(intents, nodes) > 0.97


def test_fit_transform_takes_embeddings(model):
    texts, embeddings, _ = questions(240)
    weights = quick().fit_transform(texts, embeddings=embeddings)
    assert np.array_equal(weights, model.transform(texts, embeddings=embeddings))


@pytest.mark.parametrize("fault", ["shuffled", "noise", "constant", "missing"])
def test_useless_embeddings_change_nothing(rng, fault):
    texts, embeddings, _ = questions(240)
    useless = {
        "shuffled": rng.permutation(embeddings),
        "noise": rng.normal(size=embeddings.shape),
        "constant": np.ones_like(embeddings),
        "missing": np.nan * embeddings,
    }[fault]
    found = quick(n_sweeps=6).fit(texts, embeddings=useless)
    assert "unrelated_embeddings" in codes(found)
    assert (found.paths_ == quick(n_sweeps=6).fit(texts).paths_).all()


@pytest.mark.parametrize("n", [1, 2, 3, 8])
def test_very_few_documents_get_an_answer(n):
    texts, embeddings, _ = questions(n)
    found = quick(n_sweeps=6).fit(texts, embeddings=embeddings)
    assert found.predict(texts, embeddings=embeddings).shape == (n, 2)
    assert len(found.cut(2)) == n


def test_a_missing_embedding_is_summed_out():
    texts, embeddings, intents = questions(240)
    embeddings[:10], embeddings[10:20] = np.nan, 0
    found = quick().fit(texts, embeddings=embeddings)
    assert [n.fields["count"] for n in found.notices_ if n.code == "missing_embeddings"] == [20]
    assert ari(intents[20:], found.paths_[20:, 1]) > 0.97


@pytest.mark.parametrize("width", [2, WIDTH])
def test_units_and_axes_mean_nothing(rng, width):
    embeddings = questions(100)[1][:, :width]
    turned = 1e6 * embeddings @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    a, b = (Projection.fit(rows).points(rows) for rows in (embeddings, turned))
    assert a @ a.T == pytest.approx(b @ b.T, abs=1e-6)
    assert np.mean(a**2) == pytest.approx(1)


def test_saved_models_predict_resume_and_grow(model, tmp_path):
    texts, embeddings, intents = questions(40, seed=2)
    for data in (False, True):
        model.save(tmp_path / "model.npz", data=data)
        loaded = latentia.load(tmp_path / "model.npz")
        assert np.array_equal(*(m.novelty(texts, embeddings=embeddings) for m in (model, loaded)))
        assert np.array_equal(model.cut(3), loaded.cut(3))
    loaded.resume(3).partial_fit(texts, embeddings=embeddings)
    assert ari(np.r_[questions(240)[2], intents], loaded.paths_[:, 1]) > 0.97


def test_a_function_embeds_and_is_not_saved(tmp_path):
    texts = questions(90)[0]
    found = quick(embedder=by_words).fit(texts)
    assert (found.paths_ == quick().fit(texts, embeddings=by_words(texts)).paths_).all()
    with pytest.warns(UserWarning, match="cannot hold its embedder"):
        found.save(tmp_path / "model.npz")
    loaded = latentia.load(tmp_path / "model.npz").set_params(embedder=by_words)
    assert np.array_equal(loaded.novelty(texts), found.novelty(texts))
    assert len(loaded.partial_fit(texts[:5]).paths_) == 95


def test_a_saved_model_names_its_encoder_and_loads_without_it(tmp_path, monkeypatch):
    loads = []
    monkeypatch.setattr(
        encoders, "_load", lambda name: loads.append(name) or (lambda texts, **_: by_words(texts))
    )
    texts = questions(90)[0]
    for language, name in (("de", encoders.MULTILINGUAL_ENCODER), ("en", encoders.ENGLISH_ENCODER)):
        quick(embedder="auto", language=language).fit(texts).save(tmp_path / "model.npz")
        loads.clear()
        loaded = latentia.load(tmp_path / "model.npz")
        loaded.report(tmp_path / "report.html")
        assert (loaded.encoder_, loads) == (name, [])
        assert name in (tmp_path / "report.html").read_text()
    loaded.predict(texts)
    assert loads == [name]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.ones((3, 4)), "3 rows, for 2 documents"),
        (np.ones(2), r"shape \(2,\)"),
        ([[1, 2], [1, 2, 3]], "row 2 has 3 numbers"),
        (["[1, 2]", "[1, ... 2]"], "row 2 is not a list of numbers"),
        ([[1, 2], [np.nan, 2]], "row 2 has a number that is missing"),
        ([[np.inf, 2], [1, 2]], "row 1 has a number that is missing or infinite"),
        (pd.DataFrame({"id": ["a", "b"], "x": [1, 2]}), "column 'id'"),
    ],
)
def test_bad_embeddings_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        as_embeddings(given, 2)


def test_named_rows_are_matched_by_name():
    table = pd.DataFrame([[1, 2], [3, 4]], index=["b", "a"])
    assert as_embeddings(table, 2, ["a", "b"]).tolist() == [[3, 4], [1, 2]]


def test_files_and_columns_give_the_same_embeddings(tmp_path):
    texts, embeddings, _ = questions(30)
    embeddings = embeddings.round(4)
    table = pd.DataFrame({"text": texts, "vector": embeddings.tolist()})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    table.to_csv(tmp_path / "t.csv", index=False)
    table.assign(vector=list(embeddings)).to_csv(tmp_path / "numpy.csv", index=False)
    for name in ("t.parquet", "t.jsonl", "t.csv", "numpy.csv"):
        corpus = latentia.read_documents(tmp_path / name, embeddings="vector")
        assert corpus.documents == texts
        assert corpus.embeddings == pytest.approx(embeddings)
        with pytest.warns(UserWarning, match="holds lists of numbers"):
            assert latentia.read_documents(tmp_path / name).documents == texts
    (tmp_path / "t.txt").write_text("\n".join(texts))
    np.save(tmp_path / "e.npy", embeddings)
    np.savez(tmp_path / "e.npz", embeddings=embeddings)
    np.savetxt(tmp_path / "e.tsv", embeddings, delimiter="\t")
    pd.DataFrame(embeddings).to_csv(tmp_path / "e.csv")
    for name in ("e.npy", "e.npz", "e.tsv", "e.csv"):
        corpus = latentia.read_documents(tmp_path / "t.txt", embeddings=tmp_path / name)
        assert corpus.embeddings == pytest.approx(embeddings)
    with pytest.raises(InputError, match="no file and no column"):
        latentia.read_documents(tmp_path / "t.csv", embeddings="vectors")


def test_command_line(tmp_path, capsys, monkeypatch):
    texts, embeddings, intents = questions(240)
    pd.DataFrame({"text": texts, "vector": embeddings.tolist()}).to_parquet(tmp_path / "t.parquet")
    file, out, given = str(tmp_path / "t.parquet"), tmp_path / "out", ["--embeddings", "vector"]
    run = ["--sweeps", "15", "--chains", "2", "--groups", "3", "--out", str(out)]
    assert main(["topics", file, *given, *run]) == 0
    assert "from the words and from embeddings" in capsys.readouterr().out
    documents = pd.read_csv(out / "documents.csv")
    assert ari(intents // 4, documents["group"]) == 1
    assert main(["predict", str(out), file, *given, "--json"]) == 0
    placed = [json.loads(line)["level_1"] for line in capsys.readouterr().out.splitlines()]
    assert np.mean(placed == documents["level_1"]) > 0.98

    assert main(["topics", file, "--flat", *given]) == 2
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    encoders._load.cache_clear()
    (folder := tmp_path / "notes").mkdir()
    (folder / "all.txt").write_text(" ".join(texts))
    for documents in (file, str(folder)):  # neither is taken for the encoder's name
        assert main(["topics", "--embed", documents]) == 2
        advice = "--embed needs sentence-transformers: pip install sentence-transformers"
        assert advice in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corpus", "encoder"),
    [("short/clinc150", "all-MiniLM-L6-v2"), ("corpora/chinese", "paraphrase-multilingual")],
)
def test_real_encoders(real_data, tmp_path, corpus, encoder):
    pytest.importorskip("sentence_transformers")
    table = pd.read_csv(real_data / f"{corpus}.csv.gz")
    table = table[table["truth"].isin(table["truth"].unique()[:10])].head(500)
    found = quick(embedder="auto", n_chains=4).fit(table["text"])
    assert encoder in found.encoder_
    by_words = quick(n_chains=4).fit(table["text"])
    assert ari(table["truth"], found.paths_[:, 1]) > ari(table["truth"], by_words.paths_[:, 1])
    assert np.mean(found.predict(table["text"])[:, 1] == found.paths_[:, 1]) > 0.8

    found.save(tmp_path / "model.npz")
    script = "import sys, latentia; latentia.load(sys.argv[1]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.npz"], check=True)
