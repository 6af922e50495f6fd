"""Baskets, as a table with a yes/no column for each item.

A file has either a basket on each line, or a row for each basket and item.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.messages import Option
from latentia.data.labels import folded
from latentia.data.readers.cells import GAPS, spelled
from latentia.data.readers.delimited import SEPARATORS, Record
from latentia.data.readers.settings import Settings, some_of

MAX_TITLES = 5
MIN_TELLING_ROWS = 8  # Fewer lines may be alike in length, or in how they begin, by chance.
_ENDING = r"(s|\(s\))?[ _.]?(id|no|number|name|description|\d+)?"
_BASKET = re.compile(rf"(?i)(basket|transaction|order|invoice|receipt|case|patient){_ENDING}")
_ITEM = re.compile(rf"(?i)(item|product|article|sign|symptom){_ENDING}")
_HEADING = re.compile(rf"(?i){_BASKET.pattern[4:]}|{_ITEM.pattern[4:]}|(column|[vx]) ?\d+")


def item_separator(head: Sequence[str], settings: Settings) -> str:
    """The separator that most lines have. Baskets differ in length, so evenness is no guide."""
    if settings.separator:
        return settings.separator
    n_lines = {separator: sum(separator in line for line in head) for separator in SEPARATORS}
    best = max(n_lines, key=n_lines.__getitem__)
    return best if 20 * n_lines[best] >= len(head) else " "


def baskets_from_records(found: list[Record], settings: Settings) -> pd.DataFrame:
    """From the rows of a text file or a sheet, in either layout."""
    found = [
        (n, cells) for n, cells in found if any(cells) and not cells[0].startswith(("# ", "```"))
    ]
    rows = [cells for _, cells in found[_n_titles(found, settings) :]]
    if not rows:
        raise settings.error("there are no baskets.", code="no_rows")
    widths = Counter(max(j + 1 for j, cell in enumerate(row) if cell) for row in rows)
    width, n_even = widths.most_common(1)[0]
    is_even = width > 1 and n_even >= 0.9 * len(rows)
    if width == 2:
        is_table = is_even and _names_baskets(rows)
    else:
        is_table = is_even and len(rows) >= MIN_TELLING_ROWS and settings.header is None
    if settings.columns or is_table:
        return baskets_from_table(_as_table(rows, width, settings), settings)
    has_header = _has_header(rows) if settings.header is None else settings.header
    if has_header and settings.header is None:
        settings.notice("the first line was read as a header, and not a basket.", code="header")
    return _from_lines(rows[has_header:], settings)


def _n_titles(found: list[Record], settings: Settings) -> int:
    """Titles are the few lines above the only blank one, if nothing in them comes again."""
    gaps = np.flatnonzero(np.diff([line for line, _ in found]) > 1) + 1
    if len(gaps) != 1 or gaps[0] > MAX_TITLES or len(found) < MIN_TELLING_ROWS:
        return 0
    above = {cell for _, cells in found[: gaps[0]] for cell in cells} - {""}
    if not above.isdisjoint(cell for _, cells in found[gaps[0] :] for cell in cells):
        return 0
    settings.notice("the lines above the baskets were left out.", found[0][0], code="title")
    return int(gaps[0])


def _names_baskets(rows: list[list[str]]) -> bool:
    """Whether the first of two columns holds other things than the second, or is headed so."""
    first, second = ({row[j] for row in rows if row[j:] and row[j]} for j in (0, 1))
    is_numbered = all(map(str.isdecimal, {*first, *second} - {*rows[0]}))
    return is_numbered or 10 * len(first & second) < min(len(first), len(second))


def _has_header(rows: list[list[str]]) -> bool:
    """A header's cells come nowhere else, and it is as long as the longest line."""
    top = [cell for cell in rows[0] if cell]
    if not {*top}.isdisjoint(cell for row in rows[1:] if row != rows[0] for cell in row):
        return False
    longest = max(sum(map(bool, row)) for row in rows)
    is_widest = len(rows) >= MIN_TELLING_ROWS and len(top) >= max(2, longest - (not rows[0][0]))
    return is_widest or all(map(_HEADING.fullmatch, top))


def _as_table(rows: list[list[str]], width: int, settings: Settings) -> pd.DataFrame:
    """Rows above the first that is whole are titles. A header is known by its last cell."""
    start = next(i for i, row in enumerate(rows) if len(row) >= width and row[width - 1])
    if start:
        settings.notice("the lines above the table were left out.", code="title")
    top, below = rows[start][:width], rows[start + 1 :]
    has_header = settings.header
    if has_header is None:
        recurs = any(row[width - 1 : width] == top[-1:] and row[0] != top[0] for row in below)
        has_header = not recurs and not any(
            row[0] == top[0] and row[:width] != top for row in below
        )
    for row in below:
        if any(row[width:]):
            cause = f"the row that begins {some_of(row[: width + 1])} has more than {width} cells."
            raise settings.error(cause, code="uneven_row")
    body = [row[:width] for row in rows[start:] if not has_header or row[:width] != top]
    names = top if has_header else [f"column{j + 1}" for j in range(width)]
    return pd.DataFrame(body, columns=names, dtype=object).fillna("")


def baskets_from_table(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The last chosen column holds the items, and the others together name the basket."""
    names = [*replace(settings, drop=None).choose([*map(str, table.columns)])[0]]
    if len(names) < 2 or (len(names) > 2 and not settings.columns):
        raise settings.error(
            [
                f"this is a table, with the columns {some_of(names, 6)}. If it has a row for each "
                "basket and item, name those two columns, as in ",
                Option("columns", ["basket", "item"]),
                ". If it has a column for each item, leave out ",
                *(Option("baskets"), ". If every line is a basket, add ", Option("header", False)),
                ".",
            ],
            code="basket_columns",
        )
    if not settings.columns and (_ITEM.fullmatch(names[0]) or _BASKET.fullmatch(names[1])):
        names.reverse()
    if table.columns[table.columns.isin(names)].has_duplicates:
        raise settings.error("two of the columns have the same name.", code="duplicate_column")
    cells = table.rename(columns=str)[names].map(spelled, na_action="ignore").fillna("")
    keys = cells.iloc[:, :-1].replace("", None)
    if (n_blank := int(keys.isna().any(axis=1).sum())) > 0:
        if keys.iloc[0].isna().any():
            raise settings.error("the first row names no basket.", code="no_basket")
        cause = f"rows that name no basket ({n_blank:,}) were read as part of the one above."
        settings.notice(cause, code="basket_continued")
    labels = pd.Series([" ".join(key) for key in keys.ffill().to_numpy()], dtype=object)
    items = cells.iloc[:, -1].reset_index(drop=True)
    if labels.is_unique:  # Each basket has one row, so its cell lists the items.
        separator = item_separator(items.head(200).tolist(), replace(settings, separator=None))
        items = items.str.split(separator, regex=False).explode().str.strip(" []{}\"'")
    basket, index = pd.factorize(labels)
    index = pd.Index(index, name=" ".join(names[:-1]))
    return _indicators(basket[items.index], items.tolist(), index, settings)


def _from_lines(rows: list[list[str]], settings: Settings) -> pd.DataFrame:
    """A first cell may name the basket, or count its items."""
    index: pd.Index = pd.RangeIndex(len(rows))
    firsts = [row[0] for row in rows]
    if len(rows) >= MIN_TELLING_ROWS:
        others = {cell for row in rows for cell in row[1:]}
        is_named = len({*firsts}) == len(rows) and 2 * len(others & {*firsts}) < len(others)
        if all(row[0] == str(sum(map(bool, row[1:]))) for row in rows):
            settings.notice("each line's first cell counts its items.", code="basket_sizes")
            rows = [row[1:] for row in rows]
        elif is_named:
            settings.notice("each line's first cell names its basket.", code="basket_names")
            index, rows = pd.Index(firsts, name="basket"), [row[1:] for row in rows]
    basket = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return _indicators(basket, [cell for row in rows for cell in row], index, settings)


def _indicators(
    basket: NDArray[np.intp], items: list[str], index: pd.Index, settings: Settings
) -> pd.DataFrame:
    """`basket` has the row of each of the `items`. Columns come in alphabetical order."""
    times = Counter(items)
    spellings: dict[str, str] = {}
    for item, _ in times.most_common():
        if item not in GAPS and item not in settings.missing:
            spellings.setdefault(folded(item), item)
    if not spellings:
        raise settings.error("the baskets hold no items.", code="no_columns")
    meant = {item: spellings.get(folded(item)) for item in times.keys() - GAPS}
    if changed := sorted(item for item, name in meant.items() if name not in (item, None)):
        cause = (
            f"items that differ only in case or spacing were read as one: {some_of(changed, 6)}."
        )
        settings.notice(cause, code="label_case")
    names = [
        *replace(settings, columns=None).choose([spellings[key] for key in sorted(spellings)])[0]
    ]
    size = f"{len(index):,} baskets of {len(names):,} items"
    require_memory(4.0 * len(index) * len(names), f"a table of {size}")
    column = pd.Index(names).get_indexer([*map(meant.get, items)])
    present = np.zeros((len(index), len(names)), dtype=np.bool_)
    present[basket[column >= 0], column[column >= 0]] = True
    frame = pd.DataFrame(present, index, names)
    frame.attrs["baskets"] = True  # A model then takes an item that has no column as absent.
    return frame
