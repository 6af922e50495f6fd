"""Documents and counts as people and other tools save them."""

import json
import pickle

import pandas as pd
import pytest
from scipy import io, sparse

from latentia import InputError, read_documents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNTS = pd.DataFrame({"cat": [2, 0, 1], "null": [1, 3, 0], "dog": [0, 1, 4]}, ["a", "b", "c"])
LONG = COUNTS.stack().rename_axis(["doc", "word"]).rename("n").reset_index().query("n > 0")
SENTENCES = ["the cat sat down", "dogs bark, loudly, at night", "birds sing, at dawn"]


def documents(tmp_path, name, text, **options):
    (path := tmp_path / name).write_text(text, encoding="utf-8")
    return read_documents(path, **options)


def as_frame(corpus):
    return pd.DataFrame(corpus.counts.toarray(), corpus.names, corpus.words)


@pytest.mark.parametrize(
    "text",
    [
        COUNTS.assign(doc=COUNTS.index).to_csv(index=False),
        COUNTS.assign(remarks=["checked", "", ""]).rename_axis("doc").to_csv(),
        LONG.to_csv(index=False),
        LONG.to_csv(index=False, header=False),
        LONG.to_csv(),
        LONG.assign(tf_idf=0.5).to_csv(index=False),
        LONG[["word", "n", "doc"]].to_csv(index=False, sep="\t"),
        LONG.set_axis(["file", "w", "k"], axis=1).to_csv(index=False),
        LONG.loc[LONG.index.repeat(LONG.n), ["doc", "word"]].to_csv(index=False),
    ],
)
def test_counts_with_labels_anywhere_or_in_long_form(tmp_path, text):
    with pytest.warns(UserWarning):
        found = as_frame(documents(tmp_path, "counts.csv", text))
    assert found.to_dict() == COUNTS.to_dict()


def test_long_form_with_numbered_words(tmp_path):
    codes = {"a": 7, "b": 8, "c": 9, "cat": 1, "null": 2, "dog": 3}
    text = LONG.map(lambda x: codes.get(x, x)).to_csv(index=False)
    found = as_frame(documents(tmp_path, "counts.csv", text))
    assert found.to_dict() == COUNTS.set_axis([*"789"]).set_axis([*"123"], axis=1).to_dict()


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(SENTENCES),
        "text\n" + "\n".join(SENTENCES),
        "What did you see today?\n" + "\n".join(SENTENCES),
        "the cat sat\ndogs bark at night\nbirds sing at dawn\n",
        pd.DataFrame({"text": SENTENCES}, [*"abc"]).to_csv(),
        pd.DataFrame({"kind": [*"pqq"], "text": SENTENCES}).to_csv(index=False, header=False),
        pd.DataFrame(
            {"text": [*SENTENCES[:2], "birds sing at the first light"], "kind": [*"pq", ""]}
        ).to_csv(index=False),
    ],
)
def test_no_document_is_lost(tmp_path, text):
    found = as_frame(documents(tmp_path, "texts.csv", text))
    assert found[["cat", "night", "birds"]].to_numpy().tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_first_row_that_may_be_a_document_is_never_dropped_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="first row names the columns.*header=False"):
        assert len(documents(tmp_path, "t.csv", "Excellent\nthe food was cold\nwe loved it\n")) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", LONG.to_csv(index=False, sep=" ")),
        ("t.txt", COUNTS.rename_axis("doc").to_csv(sep="\t")),
        ("t.csv", COUNTS.set_axis([101, 205, 307]).rename_axis("doc_id").to_csv()),
        ("t.json", '{"a": "cat cat null", "b": "null null null dog", "c": "cat dog dog dog dog"}'),
    ],
)
def test_headers_and_identifiers_are_not_words(tmp_path, name, text):
    assert as_frame(documents(tmp_path, name, text)).to_dict("list") == COUNTS.to_dict("list")


TOKENS = pd.DataFrame({"id": [5, 6], "tokens": [["New York", "C++", "a"], ["a", "a"]]})
TOKEN_FILES = {
    "t.jsonl": lambda path: TOKENS.to_json(path, orient="records", lines=True),
    "t.parquet": TOKENS.to_parquet,
    "t.csv": lambda path: TOKENS.to_csv(path, index=False),
    "t.json": lambda path: path.write_text(json.dumps(TOKENS.tokens.tolist())),
    "t.txt": lambda path: path.write_text("\n".join(map(json.dumps, TOKENS.tokens))),
}


@pytest.mark.parametrize("name", TOKEN_FILES)
def test_token_lists_stay_as_given(tmp_path, name):
    TOKEN_FILES[name](tmp_path / name)
    found = as_frame(read_documents(tmp_path / name))
    assert found.to_dict("list") == {"New York": [1, 0], "C++": [1, 0], "a": [1, 2]}


@pytest.mark.parametrize(
    "words",
    [
        "3\n0\tcat\t2\n2\tdog\t2\n1\tnull\t2\n",
        "0\tcat\t2\n2\tdog\t2\n1\tnull\t2\n",
        '{"dog": 2, "cat": 0, "null": 1}',
        '["cat", "null", "dog"]',
        "cat\t3\nnull\t4\ndog\t5\n",
    ],
)
def test_vocabularies_as_gensim_saves_them(tmp_path, words):
    (vocabulary := tmp_path / "c.lda-c.vocab").write_text(words)
    (tmp_path / "c.lda-c").write_text("2 0:2 1:1\n2 1:3 2:1\n2 0:1 2:4\n")
    (tmp_path / "c.uci").write_text("3  \n3  \n6  \n1 1 2\n1 2 1\n2 2 3\n2 3 1\n3 1 1\n3 3 4\n")
    with (tmp_path / "c.mm").open("wb") as file:
        io.mmwrite(file, sparse.coo_matrix(COUNTS.to_numpy(float)))
    found = [read_documents(tmp_path / name, vocabulary=vocabulary) for name in ("c.uci", "c.mm")]
    for corpus in [*found, read_documents(tmp_path / "c.lda-c")]:
        assert as_frame(corpus).to_dict("list") == COUNTS.to_dict("list")


def test_a_pickled_dictionary_is_refused(tmp_path):
    (vocabulary := tmp_path / "words.dict").write_bytes(pickle.dumps({"cat": 0}))
    with pytest.raises(InputError, match="words.dict: .*save_as_text"):
        documents(tmp_path, "c.ldac", "1 0:2\n", vocabulary=vocabulary)
