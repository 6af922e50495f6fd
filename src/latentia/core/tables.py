"""Tables as users pass them, checked so that each error names its row and column."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.errors import InputError
from latentia.core.memory import require_memory

Table = Any  # a data frame, or a sparse CSR array of doubles

LARGEST_VALUE = 1e100  # squares and their sums must stay finite
LARGEST_COUNT = 2.0**53


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text nor a number."""


def as_table(X: Any) -> Table:
    """A data frame or a sparse array with at least one row and one column. Data are not copied."""
    if not sparse.issparse(X) and not isinstance(X, pd.DataFrame):
        X = _as_frame(X)
    if len(X.shape) != 2:
        raise InputError(f"Expected rows and columns, but the data have shape {X.shape}.")
    if X.shape[0] == 0:
        raise InputError(f"The data have no rows: their shape is {X.shape}.")
    if X.shape[1] == 0:
        raise InputError(
            f"The data have no columns: 0 feature(s) (shape={X.shape}) "
            "while a minimum of 1 is required."
        )
    if any(dtype.kind == "c" for dtype in ([X.dtype] if sparse.issparse(X) else set(X.dtypes))):
        raise InputError("Complex data not supported: give real and imaginary parts as columns.")
    if sparse.issparse(X):
        return _as_sparse(X)
    if X.columns.has_duplicates:
        raise InputError(f"Two columns are named {X.columns[X.columns.duplicated()][0]!r}.")
    if all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes):
        return X.sparse.to_dense()
    return X


def _as_frame(X: Any) -> Any:
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.Series | pd.DataFrame):
        return pd.DataFrame(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows are not all of the same length.") from error
    if array.ndim != 2:
        hint = " Reshape your data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) one row."
        raise InputError(
            f"Expected a 2D array of rows and columns, but the data have shape {array.shape}."
            + hint * (array.ndim == 1)
        )
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.array(X, dtype=object)  # numbers beside text stay numbers
    return pd.DataFrame(array, copy=False).infer_objects()


def _as_sparse(X: Any) -> Any:
    matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"The sparse matrix is damaged: {error}.") from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def column_names(table: Table) -> list[Any]:
    return list(range(table.shape[1])) if sparse.issparse(table) else table.columns.tolist()


def row_names(table: Table) -> pd.Index:
    return pd.RangeIndex(table.shape[0]) if sparse.issparse(table) else table.index


def has_names(table: Table) -> bool:
    """Whether columns are known by name rather than by position."""
    return not sparse.issparse(table) and all(isinstance(name, str) for name in table.columns)


def place(table: Table, row: int, column: int) -> str:
    """A cell's address. Unnamed rows are counted from 1, as in a file, with the index beside."""
    label = row_names(table)[row : row + 1].tolist()[0]
    where = f"Row {row + 1} (index {label!r})" if label == row else f"Row {label!r}"
    return f"{where}, column {column_names(table)[column]!r}"


def refuse_cells(table: Table, columns: Sequence[int], x: Any, bad: Any, cause: str) -> None:
    """Raise at the first bad cell of x, these columns' values. If sparse, `bad` fits `x.data`."""
    if not bad.any():
        return
    if sparse.issparse(x):
        entry = int(bad.argmax())
        row, j = np.searchsorted(x.indptr, entry, side="right") - 1, x.indices[entry]
        value = x.data[entry]
    else:
        row, j = np.unravel_index(bad.argmax(), bad.shape)
        value = x[row, j]
    raise InputError(f"{place(table, int(row), columns[j])} is {value:g}, but {cause}.")


def check_cell_types(table: Table, column: int) -> None:
    """Refuse lists, dicts and the like."""
    cells = table.iloc[:, column]
    if cells.dtype != object:
        return
    for row, cell in enumerate(cells):
        if not (isinstance(cell, str | Real) or pd.api.types.is_scalar(cell)):
            raise CellTypeError(
                f"{place(table, row, column)} holds a {type(cell).__name__}, but each cell of the "
                "argument must be a string or a number."
            )


def _parse_numbers(table: Table, column: int) -> NDArray[np.float64]:
    check_cell_types(table, column)
    cells = table.iloc[:, column]
    parsed = pd.to_numeric(cells.astype(object), errors="coerce").astype(np.float64).to_numpy()
    if (unread := np.isnan(parsed) & cells.notna().to_numpy()).any():
        row = int(unread.argmax())
        raise InputError(f"{place(table, row, column)} is {cells.iloc[row]!r}, not a number.")
    return parsed


def _refuse_huge(table: Table, columns: Sequence[int], x: Any) -> None:
    values = x.data if sparse.issparse(x) else x
    huge = (values > LARGEST_VALUE) | (values < -LARGEST_VALUE)
    cause = f"values must be finite and below {LARGEST_VALUE:g} in size; use NaN for a missing one"
    refuse_cells(table, columns, x, huge, cause)


def numbers(table: Table, columns: Sequence[int] | None = None) -> NDArray[np.float64]:
    """These columns, by position, as a new C-ordered array. NaN is missing; infinity is refused."""
    columns = list(range(table.shape[1]) if columns is None else columns)
    shape = f"{table.shape[0]:,} rows by {len(columns):,} columns"
    require_memory(16.0 * table.shape[0] * len(columns), f"a dense table of {shape}")
    if sparse.issparse(table):
        x = table[:, columns].toarray(order="C")
    else:
        chosen = table.iloc[:, columns]
        if all(pd.api.types.is_numeric_dtype(dtype) for dtype in set(chosen.dtypes)):
            x = np.array(chosen.to_numpy(dtype=np.float64, na_value=np.nan), order="C")
        else:
            x = np.column_stack([_parse_numbers(table, column) for column in columns])
    _refuse_huge(table, columns, x)
    return x


def counts(table: Table, columns: Sequence[int]) -> Any:
    """These columns as a sparse array of whole numbers from 0 up, or NaN."""
    x = (
        table[:, list(columns)]
        if sparse.issparse(table)
        else sparse.csr_array(numbers(table, columns))
    )
    bad = (x.data < 0) | (x.data > LARGEST_COUNT) | (x.data > np.floor(x.data))
    refuse_cells(table, columns, x, bad, "a count must be a whole number from 0 to 2^53")
    return x


def refuse_empty_columns(table: Table, columns: Sequence[int]) -> None:
    if sparse.issparse(table):
        gaps = np.bincount(table.indices[np.isnan(table.data)], minlength=table.shape[1])
        empty = gaps == table.shape[0]
    else:
        empty = table.isna().all().to_numpy()
    for column in np.asarray(columns, dtype=np.int64)[empty[list(columns)]][:1]:
        name = column_names(table)[column]
        raise InputError(f"Column {name!r} has no values: every cell is missing. Drop it.")


def list_names(names: Sequence[Any], most: int = 6) -> str:
    """For a message: "a, b, c and 12 more"."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
