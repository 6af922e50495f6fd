"""Free sorts, in which each person puts the items into groups of their own choosing."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Message, list_names
from latentia.data.labels import PERSON_HEADING, folded, label_table, label_text

SORTS = "sorts"
MIN_SORTERS = 4  # A table with fewer may be a list of pairs, unless it is said to hold sorts.
_ITEM = re.compile(
    r"(?i)(item|card|stimulus|product|object|statement|word)s?[ _.]?(id|name|label)?"
)
_GROUP = re.compile(r"(?i)(group|pile|category|cluster)[ _.]?(id|name|label)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def _malformed(cause: str) -> InputError:
    return InputError(cause, code="bad_similarities")


def _from_rows(cells: pd.DataFrame) -> pd.DataFrame | None:
    """Items by people, from a row for each person and item, if the headings say that it is one."""
    patterns = PERSON_HEADING, _ITEM, _GROUP
    found = [[name for name in cells if pattern.fullmatch(name)] for pattern in patterns]
    if not all(found) or len(found[1]) > 1 or cells.columns.has_duplicates:
        return None
    person, item, group = (names[0] for names in found)
    rows = cells.loc[cells[item] != "", [person, item, group]].drop_duplicates()
    for who, what, _ in rows[rows.duplicated([person, item])].head(1).to_numpy():
        raise _malformed(f"{who!r} puts {what!r} into two groups, and a sort allows only one.")
    wide = rows.pivot(index=item, columns=person, values=group)
    return wide.reindex(rows[item].unique()).fillna("")


def _labelled(frame: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """With the labels of the rows, from the index or an outer column, as the index."""
    if not isinstance(frame.index, pd.RangeIndex):
        return cells.set_axis(pd.Index([*map(label_text, frame.index)], name=frame.index.name))
    first = cells.iloc[:, 0]
    is_headed = _ITEM.fullmatch(cells.columns[0]) or PERSON_HEADING.fullmatch(cells.columns[0])
    if first.is_unique or is_headed or not cells.columns[0]:
        return cells.iloc[:, 1:].set_axis(pd.Index(first, name=cells.columns[0]))
    if (last := cells.iloc[:, -1]).is_unique:
        return cells.iloc[:, :-1].set_axis(pd.Index(last, name=cells.columns[-1]))
    return cells.set_axis(pd.RangeIndex(len(cells)))


def _looks_sorted(groups: pd.DataFrame) -> bool:
    """Whether the rows are named, the columns are not those items again, and cells are labels."""
    names, heading = [*map(str, groups.index)], str(groups.index.name)
    is_headed = _ITEM.fullmatch(heading) or PERSON_HEADING.fullmatch(heading)
    if groups.shape[1] < MIN_SORTERS or (not is_headed and all(map(_NUMBER.fullmatch, names))):
        return False
    headings = {name.casefold() for name in groups.columns}
    if 4 * len(headings & {name.casefold() for name in names}) >= min(groups.shape):
        return False
    labels = pd.Series(groups.to_numpy().ravel())
    labels = labels[labels != ""]
    is_number = labels.str.fullmatch(_NUMBER.pattern).to_numpy(bool)
    if 2 * is_number.sum() >= len(labels):
        # Numbers may be a matrix that lacks its header, or that is not whole.
        is_square = len(groups) == groups.shape[1] and all(map(_NUMBER.fullmatch, headings))
        if is_square or not len(labels) or not labels[is_number].str.isdecimal().all():
            return False
    return groups.index.is_unique and groups.nunique().median() < 0.8 * len(groups)


def find_sorts(frame: pd.DataFrame, is_stated: bool) -> pd.DataFrame | None:
    """Each item's group for each person, with empty text for none. None if these are no sorts."""
    cells = label_table(frame)
    if (groups := _from_rows(cells)) is not None:
        return groups
    groups = _labelled(frame, cells)
    if not is_stated and not _looks_sorted(groups):
        return None
    return groups.T if PERSON_HEADING.fullmatch(str(groups.index.name)) else groups


def sorted_together(
    groups: pd.DataFrame, notify: Callable[[Message], None]
) -> tuple[list[str], NDArray[np.float64]]:
    """The items, and (people, items, items): 1 for one group, 0 for two, NaN if not sorted."""
    names = [*map(str, groups.index)]
    if (twice := groups.index.duplicated()).any():
        raise _malformed(f"Two rows are labelled {names[twice.argmax()]!r}.")
    require_memory(48.0 * groups.size * len(names), f"the sorts of {len(names):,} items")
    codes = np.array([pd.factorize(c.map(folded).mask(c == ""))[0] for _, c in groups.items()])
    codes = codes.reshape(groups.shape[::-1])
    is_sort = np.array([1 < len({*row} - {-1}) < (row >= 0).sum() for row in codes], dtype=np.bool_)
    if not is_sort.any():
        raise _malformed("No column puts some items together and others apart, as a sort does.")
    text = f"Read as free sorts of {len(names):,} items by {is_sort.sum():,} people."
    notify(Message(text, " A pair's similarity is the share who put it together.", code="sorts"))
    if left := groups.columns[~is_sort].tolist():
        text = f"Left out, as they put all items together or all apart: {list_names(left)}."
        notify(Message(text, code="left_out", reason="no sort", columns=left))
    first, second = codes[is_sort, :, None], codes[is_sort, None, :]
    return names, np.where((first < 0) | (second < 0), np.nan, first == second)
