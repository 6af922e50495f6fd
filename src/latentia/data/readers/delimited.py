"""Lines of text to records of cells, with whichever separator the text uses."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from latentia.core.messages import InputError
from latentia.data.readers.cells import is_number, is_value, split_unit, trimmed
from latentia.data.readers.settings import Settings

Record = tuple[int, list[str]]  # the line where it starts, and its cells

HEAD_LINES = 200
SEPARATORS = "\t;|,"  # a tie goes to the one least likely to be part of a cell
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's convention
_END = "\x03end\x03"


def records(lines: Iterable[str], separator: str, settings: Settings) -> Iterator[Record]:
    """The records that are not blank. Each is given as soon as its last line has been read."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    first = start = (settings.skip_rows or 0) + 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    raise settings.error("a quotation mark is opened and never closed.", start)
                return
            if any(map(str.strip, cells)) and not (start == first and _declares(cells, separator)):
                yield start, cells
            start = first + reader.line_num
    except csv.Error as error:
        raise settings.error(f"{error}.", start) from None


def _declares(cells: list[str], separator: str) -> bool:
    return _DECLARED.fullmatch(separator.join(cells)) is not None


def find_separator(head: Sequence[str], settings: Settings) -> str:
    """The separator that cuts the first lines most evenly."""
    if settings.separator:
        return settings.separator
    if head and (declared := _DECLARED.fullmatch(head[0])):
        return declared[1]
    lines = [trimmed(line) for line in head if line.strip()]
    if lines[1:] and not any(map(lines[0].count, SEPARATORS)) and _is_one_column(lines):
        return "\t"
    cuts = {separator: _cut(head, separator, settings) for separator in SEPARATORS}
    evenness = {separator: _evenness(rows) for separator, rows in cuts.items()}
    best = max(evenness, key=evenness.__getitem__)
    if evenness[best] > 0:
        return best
    rows = _cut(head, " ", settings)
    cells = [cell for row in rows[-20:] for cell in row]
    tabular = 3 * sum(map(is_value, cells)) > len(cells) or '" "' in "".join(lines[:2])
    return " " if _evenness(rows) >= 0.5 and tabular else "\t"


def _is_one_column(lines: list[str]) -> bool:
    """A name above numbers such as 1,5 or 1 200, which a comma or a space would cut in two."""
    return all(is_number(split_unit(line)[0]) for line in lines[1:]) and not (
        " " in lines[0] and all(" " in line for line in lines)
    )


def whole_records(head: Sequence[str], separator: str, settings: Settings) -> list[Record]:
    """The records of a file's first lines, which may end inside a quotation."""
    found: list[Record] = []
    with suppress(InputError):
        found.extend(records(head, separator, settings))
    return found


def _cut(head: Sequence[str], separator: str, settings: Settings) -> list[list[str]]:
    return [cells for _, cells in whole_records(head, separator, settings)]


def _evenness(rows: list[list[str]]) -> float:
    """The share of rows that have the usual width, or near it if the rows form a triangle."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() < len(rows) - _leading_singles(rows) or not widths:
        return 0.0
    if widths.total() == 1 and len(rows) > 2:
        return 0.0
    return (max(widths.values()) + widths.total()) / (2 * len(rows))


def _leading_singles(rows: list[list[str]]) -> int:
    """Titles, which do not count against a separator."""
    return next((i for i, row in enumerate(rows[:30]) if len(row) > 1), 0)
