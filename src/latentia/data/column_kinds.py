"""A column's kind, and whether it says nothing about the rows, as an identifier does."""

import re
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.messages import InputError, list_names
from latentia.data import tables
from latentia.data.times import as_durations, holds_dates, holds_durations

NUMBER, COUNT, YES_NO, CATEGORY = "number", "count", "yes/no", "category"
ORDINAL = "ordinal"
FEW_VALUES = 10
DERIVED_RESIDUAL = 1e-3  # of the standard deviation
MIN_ROWS_FOR_IDENTIFIERS = 8
_CODE = re.compile(r"0\d{2,}")
_NUMBERED = re.compile(r"\s*[(\[]?(-?\d{1,2})(?:\s*$|[\s.:=)\]-]+([^\W\d]))")
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])id|^(rownames?|row|index|unnamed: 0))$|[a-z]I[dD]$")


def _is_identifier(name: Any, cells: pd.Series, n_distinct: int, first: bool) -> bool:
    n = cells.count()
    if n < MIN_ROWS_FOR_IDENTIFIERS:
        return False
    if not pd.api.types.is_numeric_dtype(cells):
        return n_distinct >= 0.9 * n
    if pd.api.types.is_bool_dtype(cells) or not isinstance(name, str):
        return False
    if (
        _IDENTIFIER.search(name)
        and n_distinct > min(FEW_VALUES, 0.9 * n)
        and (cells % 1 == 0).sum() == n
    ):
        return True
    steps = np.diff(cells.to_numpy(dtype=np.float64, na_value=np.nan))
    return bool((steps == 1).all() or (first and n_distinct == n and _is_row_number(cells)))


def _is_row_number(cells: pd.Series) -> bool:
    """Distinct whole numbers with no hole, as after shuffling numbered rows."""
    return bool((cells % 1 == 0).all() and cells.max() - cells.min() == len(cells) - 1)


def _is_measured(cells: pd.Series) -> bool:
    """Whether the first cells have fractions and uneven steps, which spares reading the rest."""
    if cells.dtype != np.float64:
        return False
    some = cells.to_numpy()[:100]
    some = some[np.isfinite(some)]
    return bool((some % 1).any() and len(np.unique(np.diff(some))) > 1)


def _refuse_stray_words(table: pd.DataFrame, column: int) -> None:
    cells = table.iloc[:, column]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return
    times = cells.value_counts(sort=False)
    if len(times) <= FEW_VALUES or _holds_codes(times.index):
        return
    is_number = pd.to_numeric(times.index.astype(object), errors="coerce").notna()
    few_words = times[is_number].sum() >= 0.8 * times.sum() or (~is_number).sum() <= FEW_VALUES / 2
    if few_words and is_number.sum() > FEW_VALUES:
        try:
            tables.numbers(table, [column])
        except InputError as error:
            advice = "Mend it, or make the column categorical if it holds categories."
            raise InputError(f"{error} {advice}", code=error.code, **error.fields) from error


def uninformative(table: pd.DataFrame, reasons: Collection[str]) -> dict[str, list[int]]:
    """The columns to leave out for each of these reasons: "identifier", "date" or "constant"."""
    found: dict[str, list[int]] = {"identifier": [], "date": [], "constant": []}
    is_plain = not tables.has_names(table) and all(dtype.kind in "biuf" for dtype in table.dtypes)
    if not reasons or (is_plain and "constant" not in reasons):
        return {}
    said = table.attrs.get("kinds", {})
    for column, (name, cells) in enumerate(table.items()):
        tables.check_cell_types(table, column)
        if name not in said and holds_dates(cells):
            found["date"].append(column)
            continue
        if _is_measured(cells):
            continue
        if not pd.api.types.is_numeric_dtype(cells):
            _refuse_stray_words(table, column)
            cells = as_numbers(cells)
        n_distinct = cells.nunique()
        if n_distinct == 1 and not (cells.dtype.kind == "f" and np.isinf(cells).any()):
            found["constant"].append(column)
        elif name not in said and _is_identifier(name, cells, n_distinct, first=column == 0):
            found["identifier"].append(column)
    if sum(map(len, found.values())) == table.shape[1]:
        if not found["constant"]:
            listed = list_names(table.columns.tolist())
            text = f"Only identifiers and dates are here to learn from: {listed}."
            raise InputError(text, code="no_columns")
        del found["constant"]  # one row, or copies of one
    return {reason: columns for reason, columns in found.items() if columns and reason in reasons}


def kind_of(table: pd.DataFrame, column: int) -> str:
    """By the cells' type, where numbers held as text are numbers."""
    tables.check_cell_types(table, column)
    if as_numbers(table.iloc[:, column]).dtype.kind in "iuf":
        return NUMBER
    return YES_NO if is_yes_no(table, column) else CATEGORY


def stated_kinds(table: tables.Table) -> dict[int, str]:
    """By position: what `types=` said when the table was read, and categorical dtypes."""
    if not isinstance(table, pd.DataFrame):
        return {}
    said = table.attrs.get("kinds", {})
    stated = {j: said[name] for j, name in enumerate(table.columns) if name in said}
    for j, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            stated[j] = ORDINAL if dtype.ordered else CATEGORY
    return stated


def ordered_levels(table: tables.Table, column: int) -> list[Hashable] | None:
    """A column's levels in order, if they have one and are not simply ascending numbers.

    They are an ordered categorical's, or numbered words such as "1 Never" and "2 Seldom".
    """
    if not isinstance(table, pd.DataFrame) or (cells := table.iloc[:, column]).dtype.kind != "O":
        return None
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.dtype.categories
        are_numbers = levels.dtype.kind in "iuf" and levels.is_monotonic_increasing
        return levels.tolist() if cells.dtype.ordered and not are_numbers else None
    if len(texts := cells.dropna().unique()) > FEW_VALUES + 1:
        return None
    matches = [_NUMBERED.match(str(text)) for text in texts]
    by_number = {int(match[1]): text for match, text in zip(matches, texts, strict=True) if match}
    has_words = any(match and match[2] for match in matches)
    is_scale = has_words and len(by_number) == len(texts) > 1
    return [by_number[number] for number in sorted(by_number)] if is_scale else None


def is_yes_no(table: tables.Table, column: int) -> bool:
    written = tables.category_cells(table, column).drop_duplicates()
    distinct = as_numbers(written).dropna().unique()
    return len(distinct) <= FEW_VALUES and set(map(tables.as_yes_no, distinct)) <= {0, 1}


def derived(x: NDArray[np.float64]) -> list[int]:
    """Columns that are linear in earlier ones, such as a total or the same length in other units.

    Far outliers are set aside first: a row of 999999s would make any two columns look alike.
    """
    x = x[:: 1 + len(x) // 10_000]
    x = x[~np.isnan(x).any(axis=1)]
    if len(x) < 2 * x.shape[1] + 10:
        return []
    low, middle, high = np.percentile(x, [25, 50, 75], axis=0)
    x = x[((np.abs(x - middle) <= 100 * (high - low)) | (high == low)).all(axis=1)] - middle
    found: list[int] = []
    basis = np.full((len(x), 1), len(x) ** -0.5)
    for j in np.flatnonzero(x.any(axis=0)).tolist():
        column = x[:, j] / np.abs(x[:, j]).max()
        rest = column - basis @ (basis.T @ column)
        if rest.std() < DERIVED_RESIDUAL * column.std():
            found.append(j)
        else:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return found


def as_numbers(cells: pd.Series) -> pd.Series:
    """Numbers and durations held as objects or text become numbers, unless they are categories."""
    if pd.api.types.is_numeric_dtype(cells) or isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    try:
        numbers = pd.to_numeric(cells if cells.dtype == object else cells.astype(object))
    except (ValueError, TypeError):
        return as_durations(cells) if holds_durations(cells) else cells
    return cells if _holds_codes(cells) else numbers


def _holds_codes(cells: pd.Series) -> bool:
    """Text such as "01234", whose leading zero no number has."""
    return any(isinstance(cell, str) and _CODE.fullmatch(cell) for cell in cells.unique())
