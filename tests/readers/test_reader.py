"""Delimited text as people save it."""

import gzip
import io
import itertools
import sys
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from latentia import InputError, read
from latentia.data.readers import layout, sources
from latentia.data.readers.cells import parse_number
from latentia.data.readers.rows import read_rows
from latentia.data.readers.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLEAN = "town,área,people,port\nAby,1.5,1200,yes\nBø,,31000,no\nCea,20.25,950,no\nDun,3,7,yes\n"
EXPECTED = pd.DataFrame(
    {
        "town": ["Aby", "Bø", "Cea", "Dun"],
        "área": [1.5, np.nan, 20.25, 3],
        "people": [1200, 31000, 950, 7],
        "port": [True, False, False, True],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ORDINARY = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "points between thousands": GERMAN.replace("1200", "1.200").replace("31000", "31.000"),
    "commas between thousands": CLEAN.replace("1200", '"1,200"').replace("31000", '"31,000"'),
    "declared separator": "sep=;\n" + GERMAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "titles": "Towns\nCounted in May, 2020\n\n" + CLEAN,
    "padded titles": "Towns,,,\nExported,2020,,\n,,,\n" + CLEAN,
    "comments": "# towns, ports, people, areas\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("Cea", "town,área,people,port\nCea"),
    "units row": CLEAN.replace("port\n", "port\n,km²,persons,\n"),
    "dashes for units": CLEAN.replace("port\n", "port\n,-,-,\n"),
    "units in cells": CLEAN.replace("1.5", "1.5 ha")
    .replace(".25", ".25 ha")
    .replace("3,", "3 ha,"),
    "total and note": CLEAN + "Total,24.75,33157,\n\nSource: the census\n",
    "true and false": CLEAN.replace("yes", "TRUE").replace("no", "False"),
    "y and n": CLEAN.replace("yes", "Y").replace("no", "n"),
    **{f"missing {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "?", "-", "None")},
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_reads_as_the_clean_one(saved, form):
    assert_frame_equal(read(saved(ORDINARY[form])), EXPECTED)


@pytest.mark.parametrize("form", ORDINARY)
def test_a_stream_reads_it_the_same(saved, form):
    rows = pd.DataFrame([row for _, row in read_rows(saved(ORDINARY[form]))])
    assert_frame_equal(rows, EXPECTED, check_dtype=False)


def test_a_clean_file_needs_no_notice(saved):
    with warnings.catch_warnings(action="error"):
        assert len(read(saved(CLEAN))) == 4


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        (ORDINARY["titles"], 'starts at line 4, below "Towns"'),
        (ORDINARY["total and note"], '"Total", from line 6'),
        (ORDINARY["windows-1252"], "read as Windows-1252.*encoding"),
        (ORDINARY["units row"], "line 2 is read as units"),
        ("1,5,2\n4,3,8\n", "first row is read as data"),
        ("a,a\n1,2\n", r'is called "a \(2\)"'),
        ("a\n" + "yes\nno\n" * 40 + "yse\n", 'line 82, column "a": "yse" is neither'),
    ],
)
def test_a_guess_is_never_silent(saved, content, notice):
    with pytest.warns(UserWarning, match=notice):
        read(saved(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_small_files_keep_their_letters(encoding):
    """Statistical detectors take "°C" in UTF-8 for Windows-1252, and "BMI" for a bitmap."""
    western, others = "BMI Bø €5 µg m² °C São ñ “x” – ½ ÉCOLE ± é … a\x1bb", " ✓ 犬 река 😀 ł −"
    words = (western + others * (encoding != "cp1252")).split()
    for first, second in itertools.product(words, repeat=2):
        text = f"{first},{second}\n1,2\n"
        assert sources.decode(text.encode(encoding), Settings(name="f")) == text


LONG = [f'{i}.5,"w {i % 7}",{i % 2}\n' for i in range(4000)]


@pytest.mark.parametrize(
    "odd", ["", "\n", ",,\n", "x,word,flag\n", "# note\n", '0.25,"a,\nb",1\n', '0.25, "a",1\n']
)
def test_the_middle_of_a_long_file_follows_the_same_rules(saved, odd):
    lines = ["Title\n\nx,word,flag\n", *LONG[:1000], odd, *LONG[1000:], "\nSource: a census\n"]
    frame = read(path := saved("".join(lines)))
    assert len(frame) == 4000 + odd.startswith("0.25")
    assert_frame_equal(pd.DataFrame([row for _, row in read_rows(path)]), frame, check_dtype=False)
    for at in (1500, 4000):
        line = "".join(lines[:at]).count("\n") + 1
        for bad in ("lots,w,1\n", "1,w\n"):
            with pytest.raises(InputError) as refusal:
                read(saved("".join([*lines[:at], bad, *lines[at:]])))
            assert refusal.value.fields["line"] == line


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ORDINARY["gzip"])))
    assert_frame_equal(read("-"), EXPECTED)


@pytest.mark.parametrize("header", ['"","x","y"', '"x","y"', "Unnamed: 0,x,y"])
def test_an_unnamed_first_column_names_the_rows(saved, header):
    frame = read(saved(f'{header}\n"NA",1,2\n"007",3,4\n"c",5,6\n'))
    assert frame.to_dict("index") == {
        "NA": {"x": 1, "y": 2},
        "007": {"x": 3, "y": 4},
        "c": {"x": 5, "y": 6},
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5,2\n3,4\n", {"column1": [1.5, 3], "column2": [2, 4]}),
        ("0,1\n1,1\n", {"column1": [0, 1], "column2": [1, 1]}),
        ("0,1\n0.5,0.25\n", {"0": [0.5], "1": [0.25]}),
        ("land,2019,2020\nA,5,6\nB,7,8\n", {"land": ["A", "B"], "2019": [5, 7], "2020": [6, 8]}),
        ("t,y\n1,2\n3,4\n", {"t": [1, 3], "y": [2, 4]}),
        ("# a b\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ("mass\n1,5\n2,25\n", {"mass": [1.5, 2.25]}),
        ("body mass\n1 200\n950\n", {"body mass": [1200, 950]}),
        ("city\nNew York\nLos Angeles\n", {"city": ["New York", "Los Angeles"]}),
        ('a,b\n"x\ny, ""z""",1\nw,2\n', {"a": ['x\ny, "z"', "w"], "b": [1, 2]}),
        ("a,b\nNone,1\nMild,2\n", {"a": ["None", "Mild"], "b": [1, 2]}),
        ("a,b\n+,1\n-,2\n", {"a": [True, False], "b": [1, 2]}),
        ("a\n" + "male\n" * 4 + "Male.\n", {"a": ["male"] * 5}),
        ("a\n" + "aa\n" * 4 + "Aa\n", {"a": ["aa"] * 4 + ["Aa"]}),
        ("a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("a,b\n,2\n3,4\n", {"a": [np.nan, 3], "b": [2, 4]}),
        ("a,b,c\nx,,\ny,1,2\nz,3,4\n", {"a": [*"xyz"], "b": [np.nan, 1, 3], "c": [np.nan, 2, 4]}),
    ],
)
def test_headers_and_cells_that_could_mislead(saved, content, expected):
    assert_frame_equal(read(saved(content)), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("950", "lots"), 'line 4, column "people": "lots" is not a number.*missing='),
        ("a\n1\n2\n3\n" + "n.d.\n" * 9, 'line 5, column "a": "n.d." is not a number'),
        ("a\n1 kg\n2 kg\n3 kg\n4 lb\n", 'line 5, column "a": "4 lb" is not a number'),
        ("a;b\n1.234;1\n2.345;2\n", r'line 2, column "a": "1.234" could be 1.234 or 1234.*decimal'),
        ("a\tb\n1,234\t1\n", '"1,234" could be 1234 or 1.234'),
        ("a;b\n1,5;1\n2,5;1\n3.5;2\n", 'line 4, column "a": "3.5" does not fit the decimal mark'),
        ("a\n5%\n7%\n9\n", 'line 4, column "a": .*mixes percentages'),
        (CLEAN + "Eke,1\n", "line 6: the row has 2 cells, and the table 4 columns"),
        (CLEAN + "Eke,1,5,3,no\n", "line 6: the row has 5 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quotation mark is opened and never closed"),
        ("", "no rows"),
        ("a,b\n", "no rows below the header"),
        (b"a,b\n1,\x00\n", "line 2: .*zero byte"),
        (bytes(range(256)) * 4, "is not text"),
        (CLEAN.encode("utf-16-le"), "encoding='utf-16-le'"),
        (b"a\n\x81\x8d\n", "line 2: .*encoding="),
        (ORDINARY["gzip"][:-9], "damaged or incomplete"),
    ],
)
def test_a_doubtful_file_names_the_place_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(saved(content))
    assert refusal.value.code and refusal.value.fields["file"].endswith("data.csv")
    assert "data.csv" in str(refusal.value)


def test_options_settle_doubts(saved):
    assert read(saved("a;b\n1.234;1\n"), decimal=",")["a"][0] == 1234
    assert read(saved("a;b\n1.234;1\n"), decimal=".")["a"][0] == 1.234
    gaps = read(saved("a\n1\nlots\n-999.0\n"), missing=["lots", "-999"])
    assert gaps["a"].isna().tolist() == [False, True, True]
    assert list(read(saved("7,3\n1,2\n"), header=True)) == ["7", "3"]
    assert len(read(saved("a,b\nc,d\n"), header=False)) == 2
    assert list(read(saved("x,y\na,b\n1,2\n"), skip_rows=1)) == ["a", "b"]
    assert list(read(saved("a:b\n1:2\n"), separator=":")) == ["a", "b"]
    assert read(saved("名\n犬\n".encode("shift_jis")), encoding="shift_jis")["名"][0] == "犬"


def test_options_choose_drop_and_retype_columns(saved):
    path = saved(CLEAN.replace("20.25", "vast"))
    assert list(read(path, columns=["port", "town"])) == ["port", "town"]
    frame = read(path, drop="área", row_names="town", types={"people": "category"})
    assert list(frame) == ["people", "port"]
    assert frame["people"].dtype == "category"
    assert frame.loc["Bø", "people"] == "31000"
    assert read(saved("land\nNA\nFR\n"), types={"land": "text"})["land"].tolist() == ["NA", "FR"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["prot"]}, 'no column "prot". Did you mean "port"'),
        ({"columns": ["town"], "drop": ["town"]}, "no columns are left"),
        ({"types": {"town": "number"}}, 'line 2, column "town": "Aby" is not a number'),
        ({"types": {"people": "yes/no"}}, '"1200" is neither yes nor no'),
        ({"types": {"town": "word"}}, "must be one of"),
        ({"separator": "ab"}, "one character"),
        ({"encoding": "klingon"}, "no encoding called"),
    ],
)
def test_bad_options(saved, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(CLEAN), **options)


def test_what_is_not_a_file(tmp_path):
    for source, message in [
        (tmp_path / "no.csv", "No such file"),
        (tmp_path, "no image"),
        (3, "path"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source)


def test_limits(saved, monkeypatch):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 3)
    with pytest.raises(InputError, match="4 columns, and the limit is 3"):
        read(saved(CLEAN))
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="the most that is read at once"):
        read(saved(gzip.compress(b"1\n" * 1000)))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("−2.5", -2.5), ("(1,200.50)", -1200.5), ("$1,200", 1200), ("12 €", 12), ("7%", 0.07)],
        *[("1\u202f200", 1200), ("1'200", 1200), ("12,34,567", 1234567), ("5-", -5), (".5", 0.5)],
        *[("1,2", None), ("1.2.3", None), ("2020-01-02", None), ("1_000", None), ("(5", None)],
    ],
)
def test_spellings_of_numbers(text, value):
    assert parse_number(text) == value


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_every_float_comes_back_exactly(tmp_path_factory, values, mark):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    frame = pd.DataFrame({"x": values, "half": 0.5})
    frame.to_csv(path, sep=";", decimal=mark, index=False)
    assert read(path)["x"].tolist() == values


PIECES = [*'",;\t \n\r#%{}[]a1²', "", "2.5", "1,5", "1.234", "NA", "yes", "Total", "3 kg", "1e999"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "anything.txt"
    path.write_bytes("".join(pieces).encode())
    with suppress(InputError):
        assert read(path).size > 0
    with suppress(InputError):
        assert all(row for _, row in read_rows(path))


def test_real_files(real_data):
    penguins = read(real_data / "tables/penguins.csv")
    assert_frame_equal(penguins, pd.read_csv(real_data / "tables/penguins.csv"))
    visits = read(real_data / "counts/msnbc.csv", drop="user")
    assert_frame_equal(read(real_data / "counts/msnbc.seq"), visits)
