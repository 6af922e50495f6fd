"""Every way of writing the same similarities gives the same matrix."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from latentia import InputError
from latentia.data.readers.similarities import read_similarities
from latentia.data.similarities import as_similarities

NAMES = [*"abcd"]
S = np.array([[1, 0.8, 0.5, 0.1], [0.8, 1, 0.4, 0.2], [0.5, 0.4, 1, 0.3], [0.1, 0.2, 0.3, 1]])
EXPECTED = np.where(np.eye(4), np.nan, S)
FRAME = pd.DataFrame(S, NAMES, NAMES)
PAIRS = [(NAMES[i], NAMES[j], S[i, j]) for i in range(4) for j in range(i + 1, 4)]
LISTED = "".join(f"{a},{b},{value}\n" for a, b, value in PAIRS)


def parse(X, dissimilar=False):
    notices = []
    return as_similarities(X, dissimilar, notices.append), " ".join(notices)


def from_text(tmp_path, text, **options):
    (tmp_path / "s.csv").write_text(text, encoding="utf-8")
    return parse(read_similarities(tmp_path / "s.csv", **options))[0]


FORMS = {
    "array": S,
    "frame": FRAME,
    "columns in another order": FRAME[[*"dcab"]],
    "labels in a column": FRAME.reset_index(),
    "labels in the last column": FRAME.assign(item=NAMES).reset_index(drop=True),
    "columns in capitals": FRAME.rename(columns=str.upper),
    "participants in capitals": [FRAME, FRAME.rename(index=str.upper, columns=str.upper)],
    "pairs in mixed case": [*PAIRS[:3], *[(a.upper(), b, value) for a, b, value in PAIRS[3:]]],
    "no row labels": FRAME.reset_index(drop=True),
    "lower, with NaN": np.where(np.tri(4), S, np.nan),
    "upper, with zeros": np.triu(S),
    "no diagonal": FRAME.where(np.tri(4, k=-1, dtype=bool)).iloc[1:, :-1],
    "ragged": [[*S[i, : i + 1]] for i in range(4)],
    "condensed": S[np.triu_indices(4, 1)],
    "infinite diagonal": S + np.diag([np.inf] * 4),
    "tuples": PAIRS,
    "numbered pairs": pd.DataFrame([(ord(a), ord(b), value) for a, b, value in PAIRS]),
    "participants": [FRAME + 0.05, (FRAME - 0.05).iloc[::-1, ::-1]],
    "a stack": np.array([S + 0.05, S - 0.05]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_in_python(form):
    np.testing.assert_allclose(parse(FORMS[form])[0].values, EXPECTED)


FILES = {
    "labelled": FRAME.to_csv(),
    "titled": "Judged similarity\n\n" + FRAME.to_csv(index_label="item"),
    "bare": FRAME.to_csv(header=False, index=False),
    "bare, no diagonal": pd.DataFrame(EXPECTED).to_csv(header=False, index=False),
    "header only": FRAME.to_csv(index=False),
    "row labels only": FRAME.to_csv(header=False),
    "numbered": pd.DataFrame(S).to_csv(),
    "numbered header only": pd.DataFrame(S).to_csv(index=False),
    "as R writes": FRAME.to_csv(index_label=False, sep=" "),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "upper": FRAME.where(np.tri(4, dtype=bool).T).to_csv(),
    "lower, ragged": ",a,b,c,d\na,1\nb,.8,1\nc,.5,.4,1\nd,.1,.2,.3,1\n",
    "lower, no header": "a\nb,.8\nc,.5,.4\nd,.1,.2,.3\n",
    "lower, no diagonal": ",a,b,c\nb,.8\nc,.5,.4\nd,.1,.2,.3\n",
    "lower, no first row": ",a,b,c,d\nb,.8\nc,.5,.4\nd,.1,.2,.3\n",
    "lower, bare": "1\n.8 1\n.5 .4 1\n.1 .2 .3 1\n",
    "lower, bare, no diagonal": ".8\n.5,.4\n.1,.2,.3\n",
    "upper, pushed left": "a,1,.8,.5,.1\nb,1,.4,.2\nc,1,.3\nd,1\n",
    "header in capitals": FRAME.rename(columns=str.upper).to_csv(index_label="item"),
    "lower, in capitals": ",A,B,C,D\na,1\nb,.8,1\nc,.5,.4,1\nd,.1,.2,.3,1\n",
    "labels last": FRAME.assign(item=NAMES).to_csv(index=False),
    "labels last, no header": FRAME.assign(item=NAMES).to_csv(index=False, header=False),
    "with remarks": FRAME.assign(note=["fine", "", "check", ""]).to_csv(),
    "with units": FRAME.to_csv().replace("d\n", "d\n,%,%,%,%\n", 1),
    "with dashes for units": FRAME.to_csv().replace("d\n", "d\n,-,-,-,-\n", 1),
    "with an empty column": "\n".join(
        line.replace(",", ",,", 1) for line in FRAME.to_csv(index_label="item").split()
    ),
    "pairs, with an empty column": "first,,second,similarity\n"
    + "".join(f"{a},,{b},{v}\n" for a, b, v in PAIRS),
    "labels left empty": FRAME.set_axis([""] * 4).to_csv(index_label="item"),
    "upper, no labels or diagonal": "a,b,c,d\n,.8,.5,.1\n,,.4,.2\n,,,.3\n",
    "with totals": pd.concat([FRAME, FRAME.sum().to_frame("Total").T]).to_csv(),
    "pairs": "first,second,similarity\n" + LISTED,
    "pairs, no header": LISTED,
    "pairs, value first": "s,x,y\n" + "".join(f"{v},{a},{b}\n" for a, b, v in PAIRS),
    "pairs, numbered": "i,j,s\n" + "".join(f"{ord(a)},{ord(b)},{v}\n" for a, b, v in PAIRS),
}
PARTICIPANTS = {
    "headers": (FRAME + 0.05).to_csv() + (FRAME - 0.05).to_csv(),
    "titles": f"Ann\n{(FRAME + 0.05).to_csv()}\nBo\n{(FRAME - 0.05).to_csv()}",
    "labels": (FRAME + 0.05).to_csv() + (FRAME - 0.05).to_csv(header=False),
    "blank lines": "\n".join((FRAME + d).to_csv(header=False, index=False) for d in (0.05, -0.05)),
    "a column": pd.concat({"p": FRAME + 0.05, "q": FRAME - 0.05}, names=["who", "item"]).to_csv(),
    "pairs": "who,x,y,s\n"
    + "".join(
        f"{who},{a},{b},{v + d}\n" for who, d in ((1, 0.05), (2, -0.05)) for a, b, v in PAIRS
    ),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", FILES)
def test_forms_in_files(tmp_path, form):
    found = from_text(tmp_path, FILES[form])
    np.testing.assert_allclose(found.values, EXPECTED)
    assert found.standard_error is None
    assert found.names == NAMES or "bare" in form or "numbered" in form


@pytest.mark.parametrize("form", PARTICIPANTS)
def test_participants_in_a_file_give_their_standard_error(tmp_path, form):
    found = from_text(tmp_path, PARTICIPANTS[form])
    np.testing.assert_allclose(found.values, EXPECTED)
    assert found.standard_error == pytest.approx(0.05)


def test_a_folder_holds_one_participant_in_each_file(tmp_path):
    (FRAME + 0.05).to_csv(tmp_path / "1.csv")
    (FRAME - 0.05).to_excel(tmp_path / "2.xlsx")
    assert parse(read_similarities(tmp_path))[0].standard_error == pytest.approx(0.05)


def test_drop_removes_items_and_other_columns(tmp_path):
    found = from_text(tmp_path, FRAME.assign(note="fine").to_csv(), drop=["note,b"])
    assert found.names == [*"acd"] and found.values[0, 1] == 0.5


def test_items_that_differ_only_in_case_stay_apart():
    names = dict(zip(NAMES, "aAbB", strict=True))
    matrix = FRAME.rename(index=names, columns=names).iloc[:, ::-1]
    for form in (matrix, [(names[a], names[b], value) for a, b, value in PAIRS]):
        found = parse(form)[0]
        assert found.names == [*"aAbB"]
        np.testing.assert_allclose(found.values, EXPECTED)


@pytest.mark.parametrize("participants", [False, True])
def test_pairs_absent_from_a_sparse_matrix_of_distances_are_missing(participants):
    distances = sparse.coo_array(([0.0, 2, 3, 5], ([0, 0, 1, 2], [1, 2, 2, 3])), (4, 4)).tocsr()
    found, notices = parse([distances] * 2 if participants else distances, dissimilar=True)
    np.testing.assert_array_equal(found.values[np.triu_indices(4, 1)], [5, 3, np.nan, 2, np.nan, 0])
    assert "taken as missing" in notices


def test_an_accent_may_be_written_as_one_character_or_two():
    matrix = FRAME.rename(index={"a": "\u00e9"}, columns={"a": "e\u0301"})
    assert parse(matrix)[0].names == ["\u00e9", *"bcd"]


def test_an_item_in_only_one_pair_of_a_long_list_is_remarked_on():
    pairs = [(a, b, ord(a) * ord(b)) for a in "uvwxyz" for b in "uvwxyz" if a < b]
    assert "misspelled" not in parse(pairs)[1]
    assert "misspelled: zz." in parse([*pairs[:-1], ("y", "zz", 0.1)])[1]


def test_an_asymmetric_matrix_is_averaged_with_a_notice():
    found, notices = parse(S + 0.1 * np.tri(4, k=-1))
    np.testing.assert_allclose(found.values, EXPECTED + 0.05)
    assert "not symmetric" in notices and parse(S)[1] == ""


def test_distances_get_a_notice_that_names_the_option():
    assert "`dissimilar=True`" in parse(1 - S)[1]
    found, notices = parse(1 - S, dissimilar=True)
    np.testing.assert_allclose(found.values, EXPECTED - 0.1, atol=1e-12)
    assert "`dissimilar=True`" not in notices


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (S[:, :3], "must be square, and this one has 4 rows and 3 columns"),
        (FRAME.rename(columns={"c": "x"}), "a row 'c' with no column, and a column 'x'"),
        (FRAME.rename(index={"c": "a"}), "Two rows are labelled 'a'"),
        (FRAME.astype(object).replace(0.4, "high"), "Row 'c', column 'b' is 'high'"),
        (FRAME.replace(0.4, np.inf), "is inf"),
        ([FRAME, FRAME.iloc[:3, :3]], "only one has the item 'd'"),
        (np.ones((4, 4)), "nothing to explain"),
        (np.full((4, 4), np.nan), "No pair"),
        (S[:2, :2], "at least 3 items"),
        ([[1], [2, 3, 4]], "do not form a triangle"),
        ([], "shape"),
        ("text", "shape"),
    ],
)
def test_bad_input_is_refused(X, message):
    with pytest.raises(InputError, match=message):
        parse(X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAME.to_csv().replace("0.3,1.0", "oops,1.0"), 'line 5: cell 4 holds "oops"'),
        (FRAME.iloc[:3].to_csv(), "3 rows and 4 columns"),
        (FRAME.rename(index={"d": "e"}).to_csv(), "do not match"),
        (",a,b,c\na,about 1\nb,.8,1\nc,.5,.4,1\n", 'line 2: cell 2 holds "about 1"'),
        (",a,b,c\n", "no rows of numbers"),
        (",a,b\na,1,.5,\nb,.5,1,\nc,.2,,\n", "3 rows and 2 columns"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text)


COUNTS = [("a", "b", 20), ("a", "c", 17), ("b", "c", 23), ("c", "d", 2)]


@pytest.mark.parametrize(
    ("heading", "scale", "absent", "expected"),
    [
        ("n", 1, None, 0),
        ("Pair count", 1, None, 0),
        ("n", 1, "missing", np.nan),
        ("rating", 1, "zero", 0),
        ("rating", 0.01, None, np.nan),
    ],
)
def test_pairs_that_a_list_leaves_out_are_zero_or_missing(heading, scale, absent, expected):
    pairs, notices = pd.DataFrame(COUNTS, columns=["x", "y", heading]), []
    pairs[heading] = pairs[heading] * scale
    values = as_similarities(pairs, False, notices.append, absent).values
    np.testing.assert_array_equal(values[3, :3], [expected, expected, 2 * scale])
    assert "2 of the 6 pairs are not listed" in " ".join(notices)


def test_whole_numbers_that_may_be_counts_are_refused_if_pairs_are_absent():
    with pytest.raises(InputError, match="may be counts or ratings"):
        parse(COUNTS)
