"""Signs that a frame marks only when present: a tick or a yes, against a blank or a dash."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentia.core.messages import Message, list_names
from latentia.data import tables
from latentia.data.readers.cells import CROSSES, DASHES, TICKS
from latentia.data.tables import Table


class Marked(NamedTuple):
    """Columns, by position."""

    by_gaps: list[int]  # a missing cell means no
    by_dashes: list[int]  # a dash does, and a missing cell is missing


def _as_sign(cell: Any) -> Any:
    """1 for a mark, 0 for a dash or a written no, and NaN for empty text."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip().lower()
    if text in TICKS or text in CROSSES or text == "+":
        return 1.0
    return 0.0 if text in DASHES else tables.as_yes_no(cell) if text else np.nan


def _is_mark(text: Any) -> bool:
    return isinstance(text, str) and _as_sign(text) == 1


def holds_other_text(cells: pd.Series) -> bool:
    """Whether most of what is written is no sign. A few slips among signs do not count."""
    written = cells.dropna().astype(object).map(_as_sign).dropna()
    return 2 * sum(isinstance(cell, str) for cell in written) > len(written)


def marked_columns(table: Table, columns: Sequence[int]) -> Marked:
    """A yes against gaps counts only if fewer columns set a yes against a written no."""
    marked = Marked([], [])
    if not isinstance(table, pd.DataFrame):
        return marked
    words, empty, n_rivals = [], [], 0
    for j in columns:
        cells = table.iloc[:, j]
        if pd.api.types.is_numeric_dtype(cells):
            empty += [j] * bool(cells.isna().all())
            continue
        written = {c.strip().lower() if isinstance(c, str) else c for c in cells.dropna().unique()}
        filled = written - DASHES - {""}
        if len(filled) > 1 or not all(map(_is_mark, filled)):
            n_rivals += 1
        elif written & DASHES:
            marked.by_dashes.append(j)
        elif not filled:
            empty.append(j)
        elif tables.as_yes_no(*filled) != 1:
            marked.by_gaps.append(j)
        elif "" in written or cells.isna().any():
            words.append(j)
    marked.by_gaps.extend(words if len(words) >= n_rivals else [])
    marked.by_gaps.extend(empty if len(marked.by_gaps) > 1 else [])
    return marked


def as_signs(table: Table, marked: Marked, *, fill_gaps: bool = True) -> Table:
    """With those columns as 0, 1 and NaN. One that writes any no keeps its gaps."""
    if not any(marked) or not isinstance(table, pd.DataFrame):
        return table
    table = table.copy()
    for j in (*marked.by_gaps, *marked.by_dashes):
        tables.check_cell_types(table, j)
        signs = table.iloc[:, j].astype(object).map(_as_sign)
        if fill_gaps and j in marked.by_gaps and not (signs == 0).any():
            signs = signs.where(signs.notna(), 0.0)
        table.isetitem(j, signs)
    return table


def marks_notice(marked: Marked, names: Sequence[Any]) -> list[Message]:
    columns = [names[j] for j in sorted([*marked.by_gaps, *marked.by_dashes])]
    text = f"In {list_names(columns)}, a blank or a dash is read as no."
    advice = " If it means unknown, write the column as 1, 0 and NaN."
    return [Message(text, advice, code="ticks", columns=columns)] if columns else []
