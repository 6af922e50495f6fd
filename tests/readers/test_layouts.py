"""Formats that are read or named, and files whose parts must be put together rightly."""

import csv
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from scipy import io, sparse

from latentia import InputError, read, read_documents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TABLE = pd.DataFrame({"X": [1.5, 2.25, 4.0], "KIND": ["u", "v", "u"]})
COUNTS = np.array([[1, 0, 2], [0, 3, 0]])


@pytest.mark.parametrize(
    "write", [pyreadstat.write_xport, pyreadstat.write_por, pd.DataFrame.to_feather]
)
def test_formats_of_our_dependencies_are_read(tmp_path, write):
    write(TABLE, str(tmp_path / "t"))
    assert_frame_equal(read(tmp_path / "t"), TABLE)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"% irises\n@RELATION iris\n@attribute a numeric\n@data\n1\n", "ARFF"),
        (b"X\n\0\0\0\3\0\4", "RDS"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (b"%PDF-1.7\n", "PDF"),
        (b"<html><table><tr><td>1,2</td></tr></table>", "HTML"),
        (pickle.dumps([1]), "pickle"),
        (sqlite3.connect(":memory:").execute("create table t(a)").connection.serialize(), "SQLite"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, content, name):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"in .*{name}.* format, which is not read"):
        read(tmp_path / "t.csv")


def test_a_long_cell_changes_no_setting_of_the_process(tmp_path):
    limit = csv.field_size_limit()
    (tmp_path / "t.csv").write_text(f"text,n\n{'a' * 2 * limit},1\nb,2\n")
    assert len(read(tmp_path / "t.csv")["text"][0]) == 2 * limit
    assert csv.field_size_limit() == limit == 131072


def test_parquet_parts_come_in_counting_order_whatever_their_suffix(tmp_path):
    for k in range(12):
        suffix = [".parquet", ".parq", ""][k % 3]
        pd.DataFrame({"k": [k]}).to_parquet(tmp_path / f"part.{k}{suffix}")
    (tmp_path / "more.csv").write_text("k\n12\n")
    with pytest.warns(UserWarning, match='not Parquet: "more.csv"'):
        assert read(tmp_path)["k"].tolist() == [*range(12)]


def test_text_in_partition_names_stays_text(tmp_path):
    keys = {"zip": ["01234", "20001"], "_year": [2020, 2021], "land": ["NA", "a/b c"]}
    pd.DataFrame({"x": [0.5, 1.5]} | keys).to_parquet(tmp_path, partition_cols=[*keys])
    assert read(tmp_path).drop(columns="x").to_dict("list") == keys


@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_whose_log_deletes_rows_is_refused(tmp_path, log, name):
    (tmp_path / "data").mkdir()
    TABLE.to_parquet(tmp_path / "data/0.parquet")
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    for folder in (tmp_path, tmp_path / "data"):
        with pytest.raises(InputError, match=name):
            read(folder)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
def test_a_sparse_matrix_saved_as_its_arrays(tmp_path, layout):
    matrix = layout(COUNTS)
    names = ("row", "col") if matrix.format == "coo" else ("indices", "indptr")
    parts = {name: getattr(matrix, name) for name in ("data", *names)}
    np.savez(tmp_path / "a.npz", shape=matrix.shape, **parts)
    np.testing.assert_array_equal(read(tmp_path / "a.npz").toarray(), COUNTS)
    np.savez(tmp_path / "b.npz", **parts)
    with pytest.raises(InputError, match="arrays of a sparse matrix"):
        read(tmp_path / "b.npz")


@pytest.mark.parametrize("counts", [COUNTS, COUNTS.T])
def test_a_vocabulary_tells_words_from_documents_and_must_fit(tmp_path, counts):
    io.mmwrite(path := tmp_path / "t.mtx", sparse.coo_array(counts))
    for text in ("cat\ndog\nemu\n", "term\ncat\ndog\nemu\n"):
        (words := tmp_path / "words.txt").write_text(text)
        corpus = read_documents(path, vocabulary=words)
        assert corpus.words == ["cat", "dog", "emu"]
        np.testing.assert_array_equal(corpus.counts.toarray(), COUNTS)
    words.write_text("ant\ncat\ndog\nemu\n")
    with pytest.raises(InputError, match="words.txt has 4"):
        read_documents(path, vocabulary=words)
