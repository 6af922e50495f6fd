"""Rows from a pipe."""

import io
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from latentia import InputError
from latentia.data.readers import sources
from latentia.data.readers.rows import read_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Pipe(io.RawIOBase):
    """Gives one piece for each read, so that a test can see how far the reader has gone."""

    def __init__(self, pieces):
        self.waiting = [piece if isinstance(piece, bytes) else piece.encode() for piece in pieces]

    def readable(self):
        return True

    def readinto(self, buffer):
        piece = self.waiting.pop(0) if self.waiting else b""
        buffer[: len(piece)] = piece
        return len(piece)


@pytest.fixture
def piped(monkeypatch):
    def pipe(*pieces):
        raw = Pipe(pieces)
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BufferedReader(raw)))
        return raw

    return pipe


@pytest.mark.parametrize(
    ("opening", "row", "expected"),
    [
        (["a,b\n"], "1.5,yes\n", {"a": 1.5, "b": True}),
        (["Title\n", "\n", "a;b\r\n"], "1,5;x\r\n", {"a": 1.5, "b": "x"}),
        (["a,b\n"], "x,z\n", {"a": "x", "b": "z"}),
        (["a\n"], "2\n", {"a": 2}),
        ([",a,b\n"], "r1,1,2\n", {"a": 1, "b": 2}),
        ([], "3 4\n", {"column1": 3, "column2": 4}),
        ([], '{"a": 1.234, "b": false}\n', {"a": 1.234, "b": False}),
        ([], "[1, 2]\n", {"column1": 1, "column2": 2}),
    ],
)
def test_each_row_is_given_before_the_next_is_read(piped, opening, row, expected):
    pipe = piped(*opening, row, row, row)
    rows = read_rows("-")
    for number in (1, 2, 3):
        assert next(rows) == (len(opening) + number, expected)
        assert len(pipe.waiting) == 3 - number
    assert next(rows, None) is None


def test_pieces_may_end_anywhere(piped):
    data = 'a,b\r\n1,"é\r\nx"\r\nNA,ü'.encode()
    piped(*(data[i : i + 1] for i in range(len(data))))
    first, second = read_rows("-")
    assert first == (2, {"a": 1, "b": "é\nx"})
    assert (second[0], second[1]["b"], math.isnan(second[1]["a"])) == (4, "ü", True)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a,b\n", "1,2\n", "x,2\n"], 'line 3, column "a": "x" is not a number'),
        (["a,b\n", "x,2\n", "1,2\n"], 'line 3, column "a": "x" is not a number'),
        (["a,b\n", "no,2\n", "eh,2\n"], 'line 3, column "a": "eh" is neither yes nor no'),
        (["a,b\n", "1,2\n", "1,2,3\n"], "line 3: the row has 3 cells"),
        (["a;b\n", "1;2\n", "1,234;2\n"], "line 3.*could be 1234 or 1.234"),
        (['{"a": 1}\n', '{"a": 1, "b": 2}\n'], 'line 2: the first row has no key "b"'),
        (['{"a": 1}\n', "{\n"], "line 2: this is not JSON"),
    ],
)
def test_a_bad_row_comes_after_the_good_one_with_its_line(piped, lines, message):
    piped(*lines)
    rows = read_rows("-")
    next(rows)
    with pytest.raises(InputError, match=f"standard input, {message}"):
        next(rows)


@pytest.mark.parametrize("bad", ["x,2", "1,2,3", '1,"2', "1,\0"])
def test_a_files_good_rows_come_before_its_bad_one(tmp_path, bad):
    (path := tmp_path / "t.csv").write_text("a,b\n" + "1,2\n" * 5 + bad + "\n" + "1,2\n" * 5)
    rows = read_rows(path)
    assert [next(rows)[0] for _ in range(5)] == [2, 3, 4, 5, 6]
    with pytest.raises(InputError, match="line 7"):
        next(rows)


def test_options_and_binary_files(piped, tmp_path):
    piped("id,a,b\n", "r,1,-9\n")
    ((_, row),) = read_rows("-", row_names="id", types={"a": "category"}, missing=["-9"])
    assert list(row) == ["a", "b"] and row["a"] == "1" and math.isnan(row["b"])
    np.save(path := tmp_path / "m.npy", np.eye(2))
    assert list(read_rows(path))[1] == (2, {"column1": 0, "column2": 1})


def test_a_line_over_the_limit_is_refused_without_being_read_whole(piped, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 2**20)
    pipe = piped("a,b\n", "1,2\n", *["1" * 4096] * 1000)
    with pytest.raises(InputError, match="line 3: the line is over 1 MB"):
        list(read_rows("-"))
    assert len(pipe.waiting) > 700


def test_a_pipes_ticks_and_slips(piped):
    piped("sex,fever\n", "male,✓\n", "Male,\n", "female,✓\n")
    rows = [tuple(row.values()) for _, row in read_rows("-")]
    assert rows == [("male", True), ("male", False), ("female", True)]
