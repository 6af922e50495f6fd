"""Survey exports: labelled variables, further header rows, and closing rows of statistics."""

import io
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from latentia import read
from latentia.data.readers.rows import read_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OFTEN = {1: "never", 2: "sometimes", 3: "always"}


@pytest.fixture
def variable(tmp_path):
    def saved(codes, labels, measure="ordinal"):
        about = {"variable_value_labels": {"q": labels}, "variable_measure": {"q": measure}}
        frame = pd.DataFrame({"q": np.array(codes, float)})
        pyreadstat.write_sav(frame, tmp_path / "t.sav", **about)
        return read(tmp_path / "t.sav")["q"]

    return saved


@pytest.mark.parametrize("labels", [{1: "low", 9: "high"}, {1: "low", 5: "middle", 9: "high"}])
@pytest.mark.parametrize("codes", [[1, 9], [1, 2, 9]])
def test_a_scale_with_labelled_ends_is_numbers_whichever_codes_occur(variable, labels, codes):
    assert variable(codes, labels, "nominal").tolist() == codes


def test_categories_are_the_labels_whichever_codes_occur(variable):
    assert variable([1, 3], OFTEN).dtype == variable([2], OFTEN).dtype
    assert list(variable([3, 4], OFTEN).cat.categories) == [*OFTEN.values(), "4"]
    assert variable([1, 1], {0: "no", 1: "yes"}).tolist() == [True, True]


def test_codes_that_share_a_label_stay_apart(variable):
    cells = variable([2, 3], {1: "low", 2: "-", 3: "-", 4: "high"})
    assert cells.tolist() == ["- (2)", "- (3)"] and cells.cat.codes.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("code", "label"), [(4, "Don't know"), (0, "Refused"), (8, "en osaa sanoa"), (-1, "k. A.")]
)
def test_no_answer_is_on_no_scale_but_may_be_a_category(variable, code, label):
    with pytest.warns(UserWarning, match="read as missing"):
        cells = variable([1, code, 3], OFTEN | {code: label})
    assert cells.cat.codes.tolist() == [0, -1, 2]
    assert variable([1, code], OFTEN | {code: label}, "nominal")[1] == label


def test_a_bipolar_scale_keeps_its_negative_codes(variable):
    assert variable([-1, 1], {-1: "against", 0: "neither", 1: "for"}).tolist() == ["against", "for"]


def test_stata_with_a_gap_and_some_labels(tmp_path):
    table = pd.DataFrame({"trust": pd.array([1, 2, 5, None, 99], dtype="Int8")})
    labels = {"trust": {1: "low", 5: "high", 99: "refused"}}
    table.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    np.testing.assert_array_equal(read(tmp_path / "t.dta")["trust"], [1, 2, 5, np.nan, np.nan])


def from_file_and_pipe(text, tmp_path, monkeypatch):
    (path := tmp_path / "t.csv").write_text(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    return read(path), [[row for _, row in read_rows(source)] for source in (path, "-")]


@pytest.mark.parametrize("answers", [["Agree", "Disagree"], [1, 2]])
@pytest.mark.parametrize("with_ids", [True, False])
def test_the_questions_wording_is_no_respondent(tmp_path, monkeypatch, answers, with_ids):
    body = pd.DataFrame({"Q1": answers * 10, "Q2": answers[::-1] * 10})
    top = [["Is the park safe?", "Is it calm?"], ['{"ImportId":"QID1"}', '{"ImportId":"QID2"}']]
    text = pd.concat([pd.DataFrame(top[: 1 + with_ids], columns=body.columns), body])
    table, streams = from_file_and_pipe(text.to_csv(index=False), tmp_path, monkeypatch)
    assert_frame_equal(table, body)
    assert streams == [body.to_dict("records")] * 2


PEOPLE = pd.DataFrame(
    {"who": [*"abcdefghijk"], "x": np.arange(11) ** 2 % 7, "y": np.arange(11) % 4}
)


@pytest.mark.parametrize(
    "closing",
    ["Mean,1,2\nSD,3,4", "M,1,2\nSD,3,4", "Average:,1,2", "\nN,11,11", "Std. Deviation,1,2"],
)
def test_closing_statistics_are_no_rows(tmp_path, monkeypatch, closing):
    text = PEOPLE.to_csv(index=False) + closing + "\n"
    table, streams = from_file_and_pipe(text, tmp_path, monkeypatch)
    assert_frame_equal(table, PEOPLE)
    assert streams == [PEOPLE.to_dict("records")] * 2


@pytest.mark.parametrize("last", ["SD,3,4", "Max,3,4", "Mean,1,2\nl,3,4"])
def test_a_row_that_only_sounds_like_a_statistic_is_kept(tmp_path, last):
    (path := tmp_path / "t.csv").write_text(PEOPLE.to_csv(index=False) + last + "\n")
    assert read(path).iloc[-1, 1:].tolist() == [3, 4]


def test_closing_statistics_without_labels_are_known_by_their_values(tmp_path):
    numbers = PEOPLE[["x", "y"]]
    pd.concat([numbers, numbers.agg(["mean", "std"]).round(2)]).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    with pytest.warns(UserWarning, match="from line 13 on"):
        assert_frame_equal(read(path), numbers)
