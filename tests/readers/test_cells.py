"""Cells whose meaning depends on the rest of their column or file."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from latentia import InputError, read
from latentia.data import tables
from latentia.data.readers.reader import read_with
from latentia.data.readers.rows import read_rows
from latentia.data.readers.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIGNS = pd.DataFrame({"fever": [1, 0, 1, 0], "cough": [0, 1, 1, 0], "rash": 0}, [*"pqrs"]) == 1


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return path

    return save


def streamed(path, **options):
    return pd.DataFrame([row for _, row in read_rows(path, **options)])


@pytest.mark.parametrize("no", ["", "-", "–"])
@pytest.mark.parametrize("yes", ["✓", "✔️", "x", "X", "yes", "Y", "TRUE", "1", "+", "positive"])
def test_a_sign_marked_only_when_present(saved, tmp_path, yes, no):
    marked = SIGNS.map({True: yes, False: no}.get)
    marked.to_excel(book := tmp_path / "signs.xlsx")
    for path in (saved(marked.to_csv()), book):
        with pytest.warns(UserWarning, match="what is not marked is read as no"):
            assert read(path).to_numpy().tolist() == SIGNS.to_numpy().tolist()
        assert streamed(path).to_numpy().tolist() == SIGNS.to_numpy().tolist()


@pytest.mark.parametrize("mark", ["x", "1", "Selected", "its name"])
def test_a_case_with_no_sign_is_kept(saved, mark):
    signs = pd.DataFrame(
        [[1, 0, 1], [0, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 0]], columns=[*"abc"]
    ).add_prefix("sign ")
    marked = signs.apply(lambda c: c.map({0: "", 1: c.name if mark == "its name" else mark}))
    path = saved(marked.to_csv(index=False))
    assert (
        read(path).to_numpy().tolist()
        == streamed(path).to_numpy().tolist()
        == signs.to_numpy().tolist()
    )


def test_records_that_list_only_the_signs_present(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"a": true}\n{"b": true, "a": null}\n{}\n')
    assert read(path).to_dict("list") == {"a": [True, None, False], "b": [False, True, False]}


def test_blanks_that_are_missing_values(saved):
    def n_gaps(text, **options):
        return read(saved(text), **options).isna().sum().tolist()

    assert n_gaps("a,b,c\nyes,yes,no\n,no,yes\nyes,,no\n") == [1, 1, 0]  # others write no
    assert n_gaps("a,b,c\n1,1,0\n,0,1\n1,1,0\n") == [1, 0, 0]
    assert n_gaps("a,b\n✓,1\n-,2\n,3\nNA,4\n") == [2, 0]
    assert n_gaps("a,b\n✓,1\n,2\n", missing=[""]) == [1, 0]
    new_rows = Settings(name="data.csv", expected=lambda name: None)
    assert read_with(saved("a,b\nyes,\n,yes\n"), new_rows).isna().sum().tolist() == [1, 1]


@pytest.mark.parametrize(
    "grades",
    [
        ["+", "-", "++", "-"],
        ["--", "-", "+", "++"],
        ["±", "-", "+"],
        ["0", "+", "++", "0"],
        ["-", "1+", "2+"],
    ],
)
def test_a_minus_among_pluses_is_a_grade(saved, grades):
    assert read(saved(pd.DataFrame({"g": grades, "x": 2}).to_csv()))["g"].tolist() == grades


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("price,x\n$5,1\n€7,2\n", "mixed_currencies"),
        ("zip,x\n01234,1\n20001,2\n", "leading_zeros"),
        ("land,x\nNA,1\nZA,2\nFR,3\n", "gap_guessed"),
    ],
)
def test_a_doubtful_cell_gets_a_notice(saved, text, code):
    with pytest.warns(UserWarning) as told:
        read(saved(text))
    assert [(w.message.args[0].code, w.message.args[0].fields["column"]) for w in told] == [
        (code, text.split(",")[0])
    ]


@pytest.mark.parametrize("separator", ["|", "; ", ", "])
def test_several_tags_in_a_cell_are_remarked_on(rng, separator):
    tags = ["spy", "war", "sci-fi", "crime", "teen comedy"]
    cells = [separator.join(rng.choice(tags, rng.integers(1, 4), False)) for _ in range(60)]
    with pytest.warns(UserWarning, match="'genres' has several tags"):
        tables.warn_of_tags(pd.DataFrame({"genres": cells}))
    others = {"place": [f"Town {i % 9}, Land {i % 3}" for i in range(60)], "day": "1/2/2020"}
    with warnings.catch_warnings(action="error"):
        tables.warn_of_tags(pd.DataFrame(others))


@pytest.mark.parametrize(
    "levels",
    [
        [1, 2, 10],
        ["Strongly disagree", "Disagree", "Neutral", "Agree"],
        ["under 18", "18-24", "25-34", "100+"],
        ["-", "+", "++"],
    ],
)
def test_a_stated_ordinal_column_is_ordered(saved, levels):
    cells = [*levels[::-1], None]
    path = saved(pd.DataFrame({"a": cells, "n": 3}).to_csv(index=False))
    frame = read(path, types={"a": "ordinal", "n": "count"})
    assert frame["a"].cat.ordered and frame["a"].cat.categories.tolist() == levels
    assert frame["a"].cat.codes.tolist() == [*range(len(levels))[::-1], -1]
    assert tables.as_table(frame).attrs["kinds"] == {"a": "ordinal", "n": "count"}


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        ("red blue", "ordinal", "order .* is not known"),
        ("1 2.5", "count", 'line 3, column "a": "2.5" is not a count.*drop'),
        ("1 -2", "count", '"-2" is not a count'),
        ("1 2 many", "number", "not a number.*drop"),
    ],
)
def test_a_column_that_is_not_of_its_stated_kind(saved, cells, kind, message):
    with pytest.raises(InputError, match=message):
        read(saved("\n".join(["a", *cells.split()])), types={"a": kind})


@pytest.mark.parametrize(
    "late", ["NA", "", "n/a", "7%", "1,5", "1.200,5", " 3", "－２．５", "007", "x"]
)
@pytest.mark.parametrize("usual", ["12", "1.25", "1,25"])
def test_a_late_odd_cell_is_read_as_an_early_one(saved, usual, late):
    """Only the first cells decide whether a column is handed to Arrow whole."""

    def outcome(at):
        cells = [usual] * 100
        cells[at] = late
        try:
            return repr(read(saved("a;b\n" + "".join(f"{c};2\n" for c in cells)))["a"][at])
        except InputError as error:
            return error.code

    assert outcome(90) == outcome(3)


def test_a_stream_mends_slips_as_a_file_does(saved):
    path = saved("sex,x\n" + "male,1\nfemale,2\n" * 150 + "Male.,3\nＦＥＭＡＬＥ,4\n")
    with pytest.warns(UserWarning, match='"Male." is read as "male"'):
        assert_frame_equal(streamed(path), read(path), check_dtype=False)
    assert set(read(path)["sex"]) == {"male", "female"}


@pytest.mark.parametrize(
    "given",
    [
        [{"a": 1, "b": 2}, {"b": 4, "a": 3}],
        iter([{"a": 1, "b": 2}, {"b": 4, "a": 3}]),
        {"a": [1, 3], "b": [2, 4]},
        np.array([(1, 2), (3, 4)], dtype=[("a", ">f8"), ("b", ">i4")]),
        pd.DataFrame(np.array([[1, 2], [3, 4]], ">f8"), columns=["a", "b"]),
    ],
)
def test_records_columns_and_big_endian_arrays_are_tables(given):
    table = tables.as_table(given)
    assert table.iloc[[1, 0]].to_dict("list") == {"a": [3, 1], "b": [4, 2]}
