"""Frames from any library, and tables that are matched to fitted rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from latentia import InputError
from latentia.data.fitted_rows import fitted_rows
from latentia.data.tables import as_table


def test_arrows_types_become_numpys():
    plain = pd.DataFrame({"x": [1.5, np.nan], "n": [1, 2], "ok": [True, False], "s": ["a", "b"]})
    assert_frame_equal(as_table(plain.convert_dtypes(dtype_backend="pyarrow")), plain)


def test_a_dask_frame_keeps_its_names():
    plain = pd.DataFrame({"b": [1.5, 2.5], "a": [1, 2]})
    assert_frame_equal(as_table(dd.from_pandas(plain, npartitions=2)), plain)


@pytest.mark.parametrize(
    "vectors",
    [
        [np.array([1, 2.5]), None, np.array([-3e-4, 4])],
        [[1, 2.5], None, (-3e-4, 4)],
        ["[1, 2.5]", None, "[-3.e-04\n 4.]"],
    ],
)
def test_vectors_become_columns(vectors):
    table = as_table(pd.DataFrame({"e": vectors, "x": 0}))
    assert list(table) == ["e[0]", "e[1]", "x"]
    np.testing.assert_array_equal(table, [[1, 2.5, 0], [np.nan, np.nan, 0], [-3e-4, 4, 0]])


@pytest.mark.parametrize("vectors", [[[1.5], [1, 2]], ["[1. 2. ... 9.]", "[3. 4. ... 9.]"]])
def test_uneven_or_shortened_vectors_are_refused(vectors):
    with pytest.raises(InputError, match="Column 'e' holds lists of numbers"):
        as_table(pd.DataFrame({"e": vectors}))


@pytest.mark.parametrize(
    ("fitted", "given", "order"),
    [
        ([*"abc"], [*"cxab"], [2, 3, 0]),
        (["7", "3", "5"], [3, 5, 7], [2, 0, 1]),
        ([*"abc"], range(3), [0, 1, 2]),
        (range(3), [*"cab"], [0, 1, 2]),
        ([2, 0, 1], [2, 0, 1], [0, 1, 2]),
        ([*"aab"], [*"aab"], [0, 1, 2]),
    ],
)
def test_rows_are_matched_by_name_or_else_by_position(fitted, given, order):
    table = pd.DataFrame({"place": range(len(given))}, given)
    assert fitted_rows(table, pd.Index(fitted))["place"].tolist() == order


@pytest.mark.parametrize(
    ("fitted", "given", "code"),
    [
        (range(3), [2, 0, 1], "row_order"),
        ([2, 0, 1], range(3), "row_order"),
        ([*"abc"], [2, 0, 1], "row_order"),
        ([*"aab"], [*"aba"], "row_order"),
        ([*"abc"], [*"bax"], "wrong_rows"),
        (range(3), range(4), "wrong_length"),
    ],
)
def test_rows_that_may_not_line_up_are_refused(fitted, given, code):
    with pytest.raises(InputError) as refusal:
        fitted_rows(pd.DataFrame({"x": 0}, given), pd.Index(fitted))
    assert refusal.value.code == code
