"""Files of documents, and the `topics` verb."""

import gzip
import io
import json
import sys

import pandas as pd
import pytest

import latentia
from latentia import InputError
from latentia.cli.main import main
from latentia.data.readers.documents import read_documents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS = ["café, cat; cat", 'dog "café" dog dog']
BAGS = [{"café": 1, "cat": 2}, {"café": 1, "dog": 3}]
TABLE = pd.DataFrame({"id": ["a", "b"], "year": [1999, 2000], "body": TEXTS})
UCI, LDAC, WORDS = (
    "2\n3\n4\n1 1 1\n1 2 2\n2 1 1\n2 3 3\n",
    "2 0:1 1:2\n2 0:1 2:3\n",
    "café\ncat\ndog\n",
)
QUICK = ["--sweeps", "30", "--chains", "2", "--quiet"]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files)).split("/")[0]


def bags(corpus):
    rows = corpus.counts.toarray()
    return [{w: n for w, n in zip(corpus.words, row, strict=True) if n} for row in rows]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"a.txt": "\n\n".join(TEXTS)}, ["1", "3"]),
        ({"a.txt": "\r\n".join(TEXTS).encode("utf-16")}, ["1", "2"]),
        ({"a.txt.gz": gzip.compress("\r".join(TEXTS).encode("cp1252"))}, ["1", "2"]),
        ({"d/a.txt": TEXTS[0], "d/e/b": TEXTS[1], "d/.c": "x", "d/f.png": b"\0"}, ["a.txt", "e/b"]),
        ({"a.csv": TABLE.to_csv(index=False)}, None),
        ({"a.csv": TABLE.set_index("id").rename_axis(None).to_csv(sep=";")}, ["a", "b"]),
        ({"a.jsonl": TABLE.to_json(orient="records", lines=True)}, None),
        ({"a.txt": TABLE.to_json(orient="records", lines=True)}, None),
        ({"a.parquet": TABLE.to_parquet()}, None),
        ({"a.csv": "doc,café,cat,dog\na,1,2,0\nb,1,0,3\n"}, ["a", "b"]),
        ({"docword.x.txt.gz": gzip.compress(UCI.encode()), "vocab.x.txt": WORDS}, ["1", "2"]),
        ({"x.ldac": LDAC, "x.tokens": WORDS, "x.titles": "One\nTwo\n"}, ["One", "Two"]),
        ({"ap.dat": LDAC, "vocab.txt": WORDS}, ["1", "2"]),
    ],
)
def test_every_format_gives_the_same_documents(tmp_path, files, names):
    corpus = read_documents(write(tmp_path, files))
    assert (bags(corpus), corpus.names) == (BAGS, names)


def test_a_pipe(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(TEXTS).encode())))
    assert bags(read_documents("-")) == BAGS


def test_chosen_columns_are_joined(tmp_path):
    path = write(tmp_path, {"a.csv": "title,body,other\ncafé,cat cat,x\ncafé,dog dog dog,y\n"})
    assert bags(read_documents(path, columns=["title,body"])) == BAGS


def test_words_are_numbered_unless_a_vocabulary_is_found_or_named(tmp_path):
    path = write(tmp_path, {"x.ldac": LDAC, "terms": WORDS})
    with pytest.warns(UserWarning, match="no vocabulary beside it"):
        assert read_documents(path).words == ["w0", "w1", "w2"]
    assert bags(read_documents(path, vocabulary=tmp_path / "terms")) == BAGS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": " \n"}, "a.txt: there are no documents"),
        ({"d/a.png": b"\0"}, "no text files"),
        ({"a.csv": "question,answer\nwhy is that,because it is\n"}, "may be the text"),
        ({"a.csv": "cat,dog\n1,0.5\n"}, "a.csv: Row 1.*, column 'dog'"),
        ({"u.txt": UCI.replace("1 2 2", "1 2 x")}, "u.txt, line 5: expected document"),
        ({"u.txt": UCI.replace("2 3 3", "2 4 3")}, "line 7: word 4 is outside"),
        ({"u.txt": UCI.replace("2 3 3\n", "")}, "promises 4 counts; 3 follow"),
        ({"u.txt": UCI.replace("2", "9" * 14, 1)}, "GB of memory"),
        ({"u.txt": UCI, "vocab.txt": "cat\n"}, "needs 3 words"),
        ({"x.ldac": LDAC + "1 2:-1\n"}, "line 3: expected a number"),
        ({"x.ldac": LDAC + "2 2:1\n"}, "line 3: it promises 2 words; 1 follow"),
        ({"x.ldac": LDAC, "x.titles": "One\n"}, "2 documents, and .* 1 titles"),
    ],
)
def test_bad_files(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_documents(write(tmp_path, files))


def test_real_files(real_data):
    uci = read_documents(real_data / "text" / "docword.psychreview.txt")
    assert (uci.counts.shape, uci.counts.sum()) == ((1281, 9244), 85_031)
    reuters = read_documents(real_data / "text" / "reuters.ldac")
    assert len(reuters) == 395 and reuters.words[1] == "pope" and "Charles" in reuters.names[0]


def test_the_example(capsys):
    assert main(["topics", "--example", "--flat", "8", "--json", *QUICK]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["count"] == len(result["topics"]) == 8 and result["n_rows"] > 500
    assert any("turtle" in topic["words"] for topic in result["topics"])


def test_the_tree_is_the_default(tmp_path):
    path = write(tmp_path, {"a.txt": "\n".join(TEXTS * 5)})
    assert main(["topics", str(path), "--depth", "2", "--out", str(tmp_path / "o"), *QUICK]) == 0
    assert latentia.load(tmp_path / "o" / "model.npz").paths_.shape == (10, 2)


def test_the_folder_keeps_users_words_as_text(tmp_path, capsys):
    words = "<script>\n=1+1\n[red]$x^$\n"
    path = write(tmp_path, {"x.ldac": LDAC, "x.tokens": words, "x.titles": "<img>\n<b>\n"})
    assert main(["topics", str(path), "--flat", "--out", str(tmp_path / "out"), *QUICK]) == 0
    assert "[red]$x^$" in capsys.readouterr().out
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;script&gt;" in page and "&lt;img&gt;" in page and "<img>" not in page
    assert ",=1+1" not in (tmp_path / "out" / "words.csv").read_text()
    assert pd.read_csv(tmp_path / "out" / "documents.csv")["known_words"].tolist() == [3, 4]


def test_predict(tmp_path, capsys):
    path = write(tmp_path, {"a.txt": "\n".join(TEXTS * 5), "b.txt": "cat emu\nemu\n"})
    assert main(["topics", str(path), "--flat", "--out", str(tmp_path / "o"), *QUICK]) == 0
    capsys.readouterr()
    assert main(["predict", str(tmp_path / "o" / "model.npz"), str(tmp_path / "b.txt")]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert predicted["known_words"].tolist() == [1, 0]
    assert predicted["topic"].isna().tolist() == [False, True]


def test_word_options(tmp_path, capsys):
    path = write(tmp_path, {"a.txt": "the cat dog emu\nthe cat dog\n", "stop": "Dog\n"})
    stop = ["--stop-words", "english", "--stop-words", str(tmp_path / "stop")]
    assert main(["topics", str(path), "--flat", "1", "--json", "--min-df", "2", *stop, *QUICK]) == 0
    assert json.loads(capsys.readouterr().out)["topics"][0]["words"] == ["cat"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--flat", "0"], "--flat must be"), (["--flat", "--depth", "3"], "--depth is for the tree")],
)
def test_bad_arguments(arguments, message, capsys):
    assert main(["topics", "--example", *arguments]) == 2
    assert message in capsys.readouterr().err
