"""Whatever a file holds, it is read or refused: only InputError may come."""

import gzip
from contextlib import suppress

import numpy as np
import pytest

from latentia import InputError, read, read_documents
from latentia.data.readers.rows import read_rows
from latentia.data.readers.similarities import read_similarities

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

SAMPLES = [
    ("csv", "Title\n\nname,x,ok\n,kg,\na,1.5,yes\nb,2,no\nc,3,\nTotal,6.5,\n"),
    ("csv", ";a;b;c\na;1;0,5;0,2\nb;0,5;1;0,1\nc;0,2;0,1;1\n"),
    ("csv", "a,b,c\n✓,,+\n,x,-\n✓,x,++\n"),
    ("csv", "doc,word,n\n1,cat,2\n1,dog,1\n2,cat,3\n"),
    ("csv", "a,b\n\"['x', 'y']\",1\n\"['z']\",2\n"),
    ("txt", "1 2.5 3\n4 5 6e2\n"),
    ("txt", "2\n3\n3\n1 1 1\n1 2 2\n2 3 3\n"),
    ("ldac", "2 0:1 1:2\n1 2:3\n"),
    ("seq", "% names\nhome news\n1 1 2\n2\n"),
    ("jsonl", '{"a": 1, "b": "x", "c": ["p", "q"]}\n{"a": 2.5, "b": null, "c": []}\n'),
    ("jsonl", "[[0, 1], [2, 3]]\n[[1, 1]]\n"),
    ("json", '{"a": {"0": 1, "1": true}, "b": {"0": "x", "1": {"c": 2}}}'),
    ("json", '{"columns": ["a", "b"], "index": [5, 6], "data": [[1, "x"], [2, "y"]]}'),
]
PIECES = [*'",;\t \n\r#%{}[]:a10²-+$€✓\0\x1a\ufeff', "", "", "2.5", "1,5", "1.234", "NA", "yes"]
PIECES += ["Total", "3 kg", "1e999", "9" * 400, "null", '"\\ud800"', "```", "007", "sep=;", '""']
OPTIONS = [{}] * 8 + [{"header": False}, {"skip_rows": 2}, {"missing": ["1", ""]}]
OPTIONS += [{"types": {"a": kind}} for kind in ("ordinal", "count", "yes/no", "text", "category")]
OPTIONS += [{"row_names": "a"}, {"decimal": ","}, {"separator": "space"}, {"encoding": "utf-16"}]


def damaged(text, rng):
    for _ in range(rng.integers(4)):
        at, other = rng.integers(len(text) + 1, size=2)
        piece = PIECES[rng.integers(len(PIECES))] if rng.random() < 0.8 else text[other:][:9]
        text = text[:at] + piece + text[at + rng.integers(4) :]
    data = text.encode(rng.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), errors="replace")
    return gzip.compress(data, mtime=0)[: rng.integers(10, 200)] if rng.random() < 0.02 else data


@pytest.mark.parametrize(("suffix", "sample"), SAMPLES, ids=range(len(SAMPLES)))
def test_a_damaged_file_is_read_or_refused(tmp_path, rng, suffix, sample):
    path, n_read = tmp_path / f"data.{suffix}", 0
    (counts := tmp_path / "counts.ldac").write_text("1 1:2\n")
    readers = [read, read_documents, read_similarities, lambda *a, **k: list(read_rows(*a, **k))]
    readers.append(lambda path, **_: read_documents(counts, vocabulary=path))
    for _ in range(250):
        path.write_bytes(data := damaged(sample, rng))
        options = OPTIONS[rng.integers(len(OPTIONS))]
        for reader in readers:
            try:
                with suppress(InputError), np.errstate(all="ignore"):
                    n_read += reader(path, **options) is not None
            except Exception as error:
                error.add_note(f"{data!r} with {options}")
                raise
    assert n_read > 100
