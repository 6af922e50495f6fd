"""Where the table lies among a file's records: titles above, a header, and notes below."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from latentia.data.readers.cells import is_gap, is_number, is_value, is_word, trimmed
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings, notice, quoted

MAX_COLUMNS = 200_000
_JUDGED_ROWS, _JUDGED_COLUMNS = 30, 200
_TOTALS = {"total", "totals", "total:", "grand total", "sum", "summe", "gesamt"}
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass
class Layout:
    names: list[str]  # "" for a column that has none
    first_row: int  # of the data, among the records
    header: list[str] | None


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def find_layout(head: Sequence[Record], settings: Settings) -> Layout:
    if not head:
        raise settings.error("there are no rows.")
    widths = Counter(len(cells) for _, cells in reversed(head))
    width = widths.most_common(1)[0][0] if len(head) > 2 else max(widths)
    if width > MAX_COLUMNS:
        raise settings.error(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    rows = [[*map(trimmed, cells[:_JUDGED_COLUMNS])] for _, cells in head[: 2 * _JUDGED_ROWS]]
    top = 0
    if settings.skip_rows is None and settings.header is not False:
        while top + 1 < len(rows) and _is_title(rows[top], rows[top + 1 :]):
            top += 1
    if top:
        notice(
            f"{settings.name}: the table starts at line {head[top][0]}, below "
            f"{quoted(next(filter(None, rows[0]), ''))}. `skip_rows=0` reads from the top."
        )
    below = rows[top + 1 : top + _JUDGED_ROWS]
    header = settings.header
    if not (_is_header(rows[top], below, settings) if header is None else header):
        return Layout([f"column{j + 1}" for j in range(len(head[top][1]))], top, None)
    names = [_name(cell) for cell in head[top][1]]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    if names[0] == "#" and len(names) == width + 1:
        del names[0]
    if width == len(names) + 1 and _lacks_corner(head[top + 1 :], width):
        names.insert(0, "")
    while len(names) > width and not names[-1]:
        names.pop()
    units = bool(below[1:]) and _is_units(below[0], below[1:])
    if units:
        notice(f"{settings.name}: line {head[top + 1][0]} is read as units, and not as data.")
    return Layout(_distinct(names, settings), top + 1 + units, head[top][1])


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    """No values, and words above columns of numbers only: one such word may be a slip."""
    if len(row) > 1 and set(row) - {""} == {"-"} and not any("-" in other for other in below):
        return True  # nothing has a unit
    pairs = zip(row, _columns(below, len(row)), strict=True)
    above_values = [_holds_values(column) for cell, column in pairs if not is_gap(cell)]
    return len(above_values) > 1 and all(above_values) and not any(map(is_value, row))


def _name(cell: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(trimmed(cell).split()))
    return "" if _UNNAMED.fullmatch(name) else name


def _lacks_corner(body: Sequence[Record], width: int) -> bool:
    """R writes no cell above its row names, which are distinct."""
    distinct = len({cells[0] for _, cells in body}) == len(body)
    full = all(len(cells) == width for _, cells in body[:3])
    return distinct and full and any(cells[-1].strip() for _, cells in body)


def _distinct(names: list[str], settings: Settings) -> list[str]:
    taken, seen, distinct = set(names), set(), []
    for name in names:
        fresh, copy = name, 1
        while name and (fresh in seen or (copy > 1 and fresh in taken)):
            copy += 1
            fresh = f"{name} ({copy})"
        if copy == 2:
            notice(f"{settings.name}: a second column {quoted(name)} is called {quoted(fresh)}.")
        seen.add(fresh)
        distinct.append(fresh)
    return distinct


def _columns(below: list[list[str]], width: int) -> list[list[str]]:
    return [[row[j] for row in below if j < len(row) and not is_gap(row[j])] for j in range(width)]


def _holds_values(column: list[str]) -> bool:
    return 2 * sum(map(is_value, column)) > len(column)


def _is_title(row: list[str], below: list[list[str]]) -> bool:
    """A sparse row of words, above a fuller one that could be the header."""
    fullest = max(below[:_JUDGED_ROWS], key=_filled)
    usual = sorted(map(_filled, below))[len(below) // 2]
    if not any(map(is_word, row)) or usual < 2:
        return False
    if _filled(row) == 1 and not (len(row) == len(fullest) == 2 and not row[0]):
        return len(row) > 1 or len(fullest) > 2 or any(map(_is_all_words, below[:5]))
    later = [other for other in below[:10] if _filled(other) > _filled(row)]
    if row[0].startswith("#"):
        later = below[:1] if below[0][0].startswith("#") else below[:1] + later
    if not later or not _is_all_words(later[0]):
        return False
    typed = any(map(_holds_values, _columns(below, len(fullest))))
    return typed or 2 * _filled(row) <= _filled(later[0]) or row[0].startswith("#")


def _is_all_words(row: list[str]) -> bool:
    """Single letters such as y and n are names here."""
    return _filled(row) > 1 and not any(is_number(c) or (is_value(c) and c[1:]) for c in row)


def _is_header(row: list[str], below: list[list[str]], settings: Settings) -> bool:
    if not below:
        return not any(map(is_number, row)) and not all(map(is_value, row))
    if len(row) + 1 == len(below[0]):
        row = ["", *row]
    pairs = list(zip(row, _columns(below, len(row)), strict=True))
    typed = [(cell, column) for cell, column in pairs if _holds_values(column)]
    recurring = sum(cell in column for cell, column in pairs)
    if not any(is_value(cell) for cell, _ in typed):
        if any(is_word(cell) for cell, _ in typed) or 2 * recurring <= len(row):
            return True
    elif any(_is_name(cell, column) for cell, column in typed):
        if 2 * sum(is_number(cell) for cell in row) > len(row):
            notice(f"{settings.name}: the first row names the columns. If not, use `header=False`.")
        return True
    elif _has_corner(row, pairs[0][1], len(below)):
        return True
    elif _are_numbered([cell for cell, _ in typed], [c for _, column in typed for c in column]):
        notice(f"{settings.name}: the first row numbers the columns. If not, use `header=False`.")
        return True
    notice(f"{settings.name}: the first row is read as data. If it is names, use `header=True`.")
    return False


def _is_name(cell: str, column: list[str]) -> bool:
    """A word, or a letter such as y or t above numbers."""
    return is_word(cell) or (is_value(cell) and not is_number(cell) and is_number(column[0]))


def _has_corner(row: list[str], first_column: list[str], n_rows: int) -> bool:
    """An empty corner, with distinct names to its right and distinct row names below it."""
    fractions = any("." in cell for cell in (*row, *first_column) if is_number(cell))
    distinct = len(set(row)) == len(row) and len(set(first_column)) == n_rows
    return not row[0] and distinct and not fractions


def _are_numbered(names: list[str], cells: list[str]) -> bool:
    """0, 1, 2, ... as pandas writes them, or years above values that are not."""
    if not all(name.isdecimal() and len(name) < 7 for name in names):
        return False
    numbers = [int(name) for name in names]
    if len(numbers) > 1 and all(1800 < a < b < 2200 for a, b in pairwise(numbers)):
        return not all(cell.isdecimal() and len(cell) == 4 for cell in cells)
    counting = numbers[0] <= 1 and all(b == a + 1 for a, b in pairwise(numbers))
    whole = all(cell.isdecimal() for cell in cells)
    return counting and (len(numbers) > 5 or (numbers[0] == 0 and not whole))


def data_rows(records: Iterable[Record], layout: Layout, settings: Settings) -> Iterator[Record]:
    """The rows, each of full width, without repeated headers or the totals and notes at the end."""
    width = len(layout.names)
    held: list[Record] = []  # a footer, unless more data follow
    previous = 0
    for record in records:
        line, cells = record
        if cells == layout.header and not any(map(is_number, cells)):
            continue
        if width > 1 and _may_be_footer(cells, width, after_gap=0 < previous < line - 1 or held):
            held.append(record)
            continue
        for earlier in held:
            if not (earlier[1][0].startswith("#") and len(earlier[1]) < width):
                yield _fitted(earlier, width, settings)
        held, previous = [], line
        yield record if len(cells) == width else _fitted(record, width, settings)
    if held:
        line, cells = held[0]
        notice(f"{settings.name}: {quoted(cells[0])}, from line {line} on, is not read as data.")


def _may_be_footer(cells: list[str], width: int, after_gap: object) -> bool:
    first = cells[0]
    if first.strip().lower() in _TOTALS:
        return not any(is_word(trimmed(cell)) for cell in cells[1:])
    if first.startswith("#") and len(cells) < width:
        return True
    if (len(cells) == width and cells[1]) or not is_word(first):
        return False
    alone = not any(cells[1:])
    sentence = ": " in first or first.count(" ") > 3
    return (alone and (sentence or bool(after_gap))) or (len(cells) < width and sentence)


def _fitted(record: Record, width: int, settings: Settings) -> Record:
    line, cells = record
    if len(cells) < width or any(map(str.strip, cells[width:])):
        cause = "Put quotes round a cell that holds the separator"
        if len(cells) < width:
            cause = "A missing value needs an empty cell"
        raise settings.error(
            f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, and the table {width} "
            f"column{'s' * (width > 1)}. {cause}. Or set `separator` or `skip_rows`.",
            line,
        )
    return line, cells[:width]
