"""Tables as users pass them, checked so that each error names its row and column."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Option, warn
from latentia.data.plain_columns import plain_columns
from latentia.data.times import as_durations

Table = Any  # a data frame, or a sparse CSR array of doubles

LARGEST_VALUE = 1e100  # squares and their sums must stay finite
LARGEST_COUNT = 2.0**53
_PLAIN_CELLS = ("string", "boolean", "integer", "floating", "mixed-integer-float", "empty")
_TAG = re.compile(r"(?=.*[^\W\d]).{1,60}")
_YES_NO = dict.fromkeys(("no", "false", "n", "0"), 0.0)
_YES_NO |= dict.fromkeys(("yes", "true", "y", "1"), 1.0)


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text nor a number."""


def as_table(X: Any) -> Table:
    """A data frame or a sparse array with at least one row and one column. Data are not copied."""
    if not sparse.issparse(X) and not isinstance(X, pd.DataFrame):
        X = _as_frame(X)
    if len(X.shape) != 2:
        raise InputError(
            f"Expected rows and columns, but the data have shape {X.shape}.", code="not_a_table"
        )
    if X.shape[0] == 0:
        raise InputError(f"The data have no rows: their shape is {X.shape}.", code="no_rows")
    if X.shape[1] == 0:
        raise InputError(
            f"The data have no columns: 0 feature(s) (shape={X.shape}) "
            "while a minimum of 1 is required.",
            code="no_columns",
        )
    if any(dtype.kind == "c" for dtype in ([X.dtype] if sparse.issparse(X) else set(X.dtypes))):
        raise InputError(
            "Complex data not supported: give real and imaginary parts as columns.", code="complex"
        )
    if sparse.issparse(X):
        return _as_sparse(X)
    X = plain_columns(X)
    if X.columns.has_duplicates:
        name = X.columns[X.columns.duplicated()][0]
        raise InputError(f"Two columns are named {name!r}.", code="duplicate_column", column=name)
    if all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes):
        return X.sparse.to_dense()
    return X


def in_native_order(array: NDArray[Any]) -> NDArray[Any]:
    """Pandas, SciPy and Numba refuse the other byte order, in which FITS and MATLAB files come."""
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _as_frame(X: Any) -> Any:
    X = list(X) if isinstance(X, Iterator) else X
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif hasattr(X, "__dask_graph__"):
        X = X.compute()
    if isinstance(X, pd.Series | pd.DataFrame):
        return X if isinstance(X, pd.DataFrame) else X.to_frame()
    if isinstance(X, Mapping):  # of columns, or one record
        try:
            return pd.DataFrame(
                dict(X) if any(map(pd.api.types.is_list_like, X.values())) else [dict(X)]
            )
        except ValueError as error:
            raise InputError(f"The dict is no table: {error}.", code="not_a_table") from error
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return pd.DataFrame(in_native_order(X))
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(map(dict, X)))
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError("The rows are not all of the same length.", code="not_a_table") from error
    if array.ndim != 2:
        hint = " Reshape your data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) one row."
        raise InputError(
            f"Expected a 2D array of rows and columns, but the data have shape {array.shape}."
            + hint * (array.ndim == 1),
            code="not_a_table",
        )
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.array(X, dtype=object)  # numbers beside text stay numbers
    names = getattr(X, "columns", None)  # of a frame from any other library
    is_named = isinstance(names, Collection) and all(isinstance(name, str) for name in names)
    columns = list(names) if names is not None and is_named else None
    return pd.DataFrame(in_native_order(array), columns=columns, copy=False).infer_objects()


def _as_sparse(X: Any) -> Any:
    matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"The sparse matrix is damaged: {error}.", code="damaged") from error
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


def is_positional(table: Table) -> bool:
    """Whether the columns are only numbered, as an array's or a file's without a header are."""
    names, numbers = column_names(table), range(table.shape[1])
    return names in (list(numbers), [f"column{j + 1}" for j in numbers])


def place(table: Table, row: int, column: int) -> str:
    """A cell's address. Unnamed rows are counted from 1, as in a file, with the index beside."""
    label = row_names(table)[row : row + 1].tolist()[0]
    where = f"Row {row + 1} (index {label!r})" if label == row else f"Row {label!r}"
    return f"{where}, column {column_names(table)[column]!r}"


def cell_error(
    table: Table, row: int, column: int, cause: str, code: str, kind: type[InputError] = InputError
) -> InputError:
    name = column_names(table)[column]
    advice = [" ", *drop_advice(name)] if has_names(table) and table.shape[1] > 1 else []
    text = f"{place(table, row, column)} {cause}"
    return kind(text, *advice, code=code, row=row, column=name, cause=cause)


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
    raise cell_error(table, int(row), columns[j], f"is {value:g}, but {cause}.", "bad_value")


def check_cell_types(table: Table, column: int) -> None:
    """Refuse lists, dicts and the like."""
    cells = table.iloc[:, column]
    if cells.dtype != object or pd.api.types.infer_dtype(cells) in _PLAIN_CELLS:
        return
    for row, cell in enumerate(cells):
        if not (isinstance(cell, str | Real) or pd.api.types.is_scalar(cell)):
            cause = (
                f"holds a {type(cell).__name__}, but each cell of the argument must be a string or "
                "a number."
            )
            raise cell_error(table, row, column, cause, "bad_cell_type", CellTypeError)


def _parse_numbers(table: Table, column: int, is_yes_no: bool) -> NDArray[np.float64]:
    check_cell_types(table, column)
    cells = table.iloc[:, column]
    values = cells.astype(object).map(as_yes_no) if is_yes_no else cells.astype(object)
    parsed = pd.to_numeric(values, errors="coerce").astype(np.float64).to_numpy()
    if not is_yes_no and np.isnan(parsed).all():
        parsed = as_durations(cells).to_numpy(np.float64)
    if (unread := np.isnan(parsed) & cells.notna().to_numpy()).any():
        row = int(unread.argmax())
        cause = f"is {cells.iloc[row]!r}, not {'a yes or a no' if is_yes_no else 'a number'}."
        raise cell_error(table, row, column, cause, "not_a_number")
    return parsed


def _refuse_huge(table: Table, columns: Sequence[int], x: Any) -> None:
    values = x.data if sparse.issparse(x) else x
    huge = (values > LARGEST_VALUE) | (values < -LARGEST_VALUE)
    cause = f"values must be finite and below {LARGEST_VALUE:g} in size; use NaN for a missing one"
    refuse_cells(table, columns, x, huge, cause)


def numbers(
    table: Table, columns: Sequence[int] | None = None, yes_no: Collection[int] = ()
) -> NDArray[np.float64]:
    """These columns, by position, as a new C-ordered array. NaN is missing; infinity is refused."""
    columns = list(range(table.shape[1]) if columns is None else columns)
    shape = f"{table.shape[0]:,} rows by {len(columns):,} columns"
    require_memory(16.0 * table.shape[0] * len(columns), f"a dense table of {shape}")
    if sparse.issparse(table):
        x = table[:, columns].toarray(order="C")
    else:
        chosen = table if columns == [*range(table.shape[1])] else table.iloc[:, columns]
        if all(pd.api.types.is_numeric_dtype(dtype) for dtype in set(chosen.dtypes)):
            x = np.array(chosen.to_numpy(dtype=np.float64, na_value=np.nan), order="C")
        else:
            x = np.column_stack([_parse_numbers(table, j, j in yes_no) for j in columns])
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


def category_cells(table: Table, column: int) -> pd.Series:
    """A column's cells as values that can be levels."""
    if sparse.issparse(table):
        return pd.Series(numbers(table, [column])[:, 0])
    check_cell_types(table, column)
    cells = table.iloc[:, column]
    if pd.api.types.is_float_dtype(cells):
        numbers(table, [column])  # refuses infinities
    return cells.astype(str).where(cells.notna()) if cells.dtype.kind == "M" else cells


def distinct_values(cells: pd.Series) -> list[Any]:
    """A column's distinct values, in order, as numbers or text."""
    distinct = pd.Series(cells.unique()).dropna().tolist()
    return sorted(distinct, key=lambda value: (isinstance(value, str), value))


def as_yes_no(value: Any) -> Any:
    """0 or 1 for a word that says no or yes, and any other value as it is."""
    return _YES_NO.get(value.strip().lower(), value) if isinstance(value, str) else value


def yes_no_spelling(table: Table, column: int) -> list[Any]:
    """How this column writes no and yes."""
    if sparse.issparse(table):
        return [0, 1]
    check_cell_types(table, column)
    cells = table.iloc[:, column]
    if pd.api.types.is_numeric_dtype(cells):
        return [False, True] if pd.api.types.is_bool_dtype(cells) else [0, 1]
    written = {as_yes_no(value): value for value in cells.dropna().unique()}
    return [written.get(0.0, "no"), written.get(1.0, "yes")]


def empty_columns(table: Table) -> NDArray[np.int64]:
    if sparse.issparse(table):
        gaps = np.bincount(table.indices[np.isnan(table.data)], minlength=table.shape[1])
        return np.flatnonzero(gaps == table.shape[0])
    suspects = np.flatnonzero(table.head(1).isna().to_numpy(bool).all(axis=0))
    return suspects[table.iloc[:, suspects].isna().to_numpy(bool).all(axis=0)]


def refuse_empty_columns(table: Table, columns: Sequence[int]) -> None:
    for column in np.intersect1d(empty_columns(table), columns)[:1].tolist():
        name = column_names(table)[column]
        cause = f"Column {name!r} has no values: every cell is missing. "
        raise InputError(cause, *drop_advice(name), code="empty_column", column=name)


def warn_of_tags(table: Table) -> None:
    """Of columns whose cells list several values, which recur far more than the whole cells do."""
    if sparse.issparse(table):
        return
    for name, cells in table.select_dtypes(exclude=["number", "bool", "boolean"]).items():
        texts = {cell for cell in cells.head(2000).tolist() if isinstance(cell, str)}
        for separator in "|;,+/":
            lists = [[tag.strip(" []\"'") for tag in text.split(separator)] for text in texts]
            several = [tags for tags in lists if tags[1:] and all(map(_TAG.fullmatch, tags))]
            tags = {tag for found in several for tag in found}
            later = {tag for found in several for tag in found[1:]}
            # Unlike "city, country", a tag can stand first in one cell and later in another.
            shared = later & {found[0] for found in lists}
            if (
                len(shared) > 1
                and 3 * len(several) >= len(lists)
                and 1.5 * len(tags) <= sum(map(len, several))
            ):
                example = min(separator.join(found) for found in several)
                warn(
                    f"Column {name!r} has several tags in a cell, such as {example!r}, but a whole "
                    "cell is one value here. Split it into a yes/no column for each tag.",
                    code="several_tags",
                    column=name,
                )
                break


def drop_advice(name: Any) -> list[Any]:
    """The parts of a sentence that ends a refusal over one column."""
    return ["Leave it out with ", Option("drop", [name], f"drop(columns={name!r})"), "."]
