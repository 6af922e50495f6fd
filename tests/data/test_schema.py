"""The one alignment of new rows, for every kind of container."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from latentia import InputError
from latentia.data.schema import Schema
from latentia.data.tables import as_table

TABLE = pd.DataFrame(
    {
        "id": [f"case {i}" for i in range(10)],
        "body_mass": np.linspace(3, 5, 10),
        "ill": ["Yes", "no"] * 5,
        "colour": ["red", "blue", "red", None, "blue"] * 2,
    }
)
SCHEMA = Schema.fit(TABLE)


def encoded(X):
    table = SCHEMA.align(as_table(X), "Model")
    return np.column_stack([SCHEMA.numbers(table, [1, 2]), SCHEMA.codes(table, 3)])


def test_kinds_levels_and_what_is_left_out():
    assert SCHEMA.kinds[1:] == ["number", "yes/no", "category"]
    assert SCHEMA.levels == {2: ["no", "Yes"], 3: ["blue", "red"]}
    (notice,) = SCHEMA.notices()
    assert (notice.code, notice.fields["columns"]) == ("left_out", ["id"])
    np.testing.assert_array_equal(encoded(TABLE)[0], [3, 1, 1])


@pytest.mark.parametrize(
    "change",
    [
        pa.Table.from_pandas,
        lambda table: pytest.importorskip("polars").from_pandas(table),
        lambda table: table.to_dict("records"),
        lambda table: table.to_numpy(),
        lambda table: table.drop(columns="id"),
        lambda table: table.drop(columns="id").to_numpy(),
        lambda table: table.rename(columns={"body_mass": "Body mass"}).assign(more=1),
    ],
)
def test_any_form_of_the_table_gives_the_same_rows(change):
    np.testing.assert_array_equal(encoded(change(TABLE)), encoded(TABLE))


@given(st.permutations(list(TABLE)))
def test_the_order_of_named_columns_is_free(order):
    np.testing.assert_array_equal(encoded(TABLE[order]), encoded(TABLE))


def test_a_sparse_matrix_of_the_used_columns_is_put_in_their_places():
    schema = Schema.of("abc").without([1], "constant")
    aligned = schema.align(as_table(sparse.csr_array([[1.0, 2.0]])), "Model")
    assert aligned.toarray().tolist() == [[1, 0, 2]]


@pytest.mark.parametrize(
    ("X", "code", "fields"),
    [
        (TABLE.drop(columns="ill"), "absent_columns", {"columns": ["ill"]}),
        (np.ones((2, 2)), "wrong_width", {}),
        (TABLE.assign(ill="perhaps"), "not_a_number", {"row": 0, "column": "ill"}),
        (TABLE.assign(ill=2), "bad_value", {"row": 0, "column": "ill"}),
    ],
)
def test_refusals_have_a_code_and_a_place(X, code, fields):
    with pytest.raises(InputError) as refusal:
        encoded(X)
    assert refusal.value.code == code and fields.items() <= refusal.value.fields.items()
