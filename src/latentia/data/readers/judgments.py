"""Triplets and free sorts in a text file or a sheet. Every cell is a label, so none is parsed."""

from collections import Counter

import pandas as pd

from latentia.data.readers.cells import GAPS, is_number
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings
from latentia.data.similarities import MAX_TRIAL_COLUMNS
from latentia.data.sorts import find_sorts
from latentia.data.triplets import SAMPLED_ROWS, find_layout

_GAPS = [
    gap for gap in GAPS if gap.strip(".-")
]  # Dots and dashes can name items, as in Morse code.


def judgments_table(
    found: list[Record], form: str | None, settings: Settings
) -> pd.DataFrame | None:
    """The table of labels, or None if `form` is not given and it holds neither kind.

    Records have no empty cells at their ends.
    """
    widths = Counter(len(cells) for _, cells in found if len(cells) > 1)
    if not widths or (form is None and _holds_fractions(found)):
        return None
    usual = widths.most_common(1)[0][0]
    start = next(i for i, (_, cells) in enumerate(found) if len(cells) >= usual)
    top, below = found[start][1], found[start + 1 :]
    has_header = _is_header(top, below) if settings.header is None else settings.header
    body = [record for record in found[start:] if not has_header or record[1] != top]
    body = [record for record in body if len(record[1]) > 1]
    width = max(widths)
    names = [*top, *[""] * (width - len(top))] if has_header else [""] * width
    names = [name or f"column{j + 1}" for j, name in enumerate(names)]
    rows = [cells + [""] * (width - len(cells)) for _, cells in body]
    table = pd.DataFrame(rows, columns=names, dtype=object)
    table = table.mask(table.isin([*_GAPS, *settings.missing]), "")
    if {*settings.columns, *settings.drop} and len({*names}) == width:
        table = _chosen(table, settings)
    if table.empty or not (form or _holds_judgments(table)):
        return None
    for line, cells in body:
        if has_header and len(cells) > len(top):
            cause = f"there are {len(cells)} cells, and the header has {len(top)}."
            raise settings.error(cause, line, code="uneven_row")
    if start:
        settings.notice("the lines above the table were left out.", found[0][0], code="title")
    return table


def _holds_fractions(found: list[Record]) -> bool:
    """Whether most cells do, as in a matrix, which may be too large to read twice."""
    cells = [cell for _, row in found[:: 1 + len(found) // 20] for cell in row[:200]]
    return 4 * sum(not c.isdecimal() and is_number(c) for c in cells) > 3 * len(cells)


def _is_header(top: list[str], below: list[Record]) -> bool:
    """Items and groups recur down their columns, and headings do not."""
    rows = [cells for _, cells in below[:SAMPLED_ROWS] if cells != top]
    if {*top} <= {cell for cells in rows for cell in cells}:
        return False
    recurring = {j for cells in rows for j, cell in enumerate(cells[: len(top)]) if cell == top[j]}
    return not top[0] or 2 * len(recurring) <= len(top)


def _chosen(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """In a matrix these options name items, which the table's columns need not have."""
    wanted = {
        part.strip() for text in (*settings.columns, *settings.drop) for part in text.split(",")
    }
    if {name.casefold() for name in table.columns}.isdisjoint(map(str.casefold, wanted)):
        return table
    return table[[*settings.choose([*table.columns])[0]]]


def _holds_judgments(table: pd.DataFrame) -> bool:
    if {*table.columns} < {"anchor", "chosen", "other"}:
        return True  # The model then names the columns that triplets need.
    if 3 <= table.shape[1] <= MAX_TRIAL_COLUMNS and find_layout(table, None) is not None:
        return True
    return find_sorts(table.head(SAMPLED_ROWS), is_stated=False) is not None
