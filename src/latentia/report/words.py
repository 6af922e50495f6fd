"""Numbers, lists and table cells as people read them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def counted(n: int, singular: str, plural: str | None = None) -> str:
    """ "1 cluster", "1,200 rows"."""
    return f"{n:,} {singular if n == 1 else plural or singular + 's'}"


def listed(items: Iterable[Any]) -> str:
    """ "a, b and c"."""
    *others, last = [str(item) for item in items] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def number_text(value: float) -> str:
    """About three significant figures."""
    size = abs(value)
    return f"{value:,.0f}" if 100 <= size < 1e12 else f"{value:.3g}"


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """With its index as a first column, if the index says anything."""
    if any(name is not None for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    if isinstance(frame.index, pd.RangeIndex):
        return frame
    return frame.reset_index(names=[""] * frame.index.nlevels, allow_duplicates=True)


def joined(value: Any) -> Any:
    """A cell that holds a list, such as a topic's words, as one text."""
    return ", ".join(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else value


def _cell_text(value: Any, decimals: int | None) -> str:
    if pd.isna(value := joined(value)):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return number_text(float(value)) if decimals is None else f"{value:z,.{decimals}f}"
    return str(value)


def _decimals(column: pd.Series) -> int | None:
    """One number of decimals for a column, so that its points line up."""
    if not pd.api.types.is_float_dtype(column):
        return None
    largest = column.abs().astype(float).max()
    if not 1e-3 <= largest < 1e12:
        return None
    return 2 if 0.1 <= largest < 1 else max(0, 2 - math.floor(math.log10(largest)))


def cell_texts(frame: pd.DataFrame) -> list[tuple[str, ...]]:
    columns = [(column, _decimals(column)) for _, column in frame.items()]
    texts = [[_cell_text(value, decimals) for value in column] for column, decimals in columns]
    return list(zip(*texts, strict=True))
