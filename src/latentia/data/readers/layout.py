"""Where the table lies among a file's records: titles above, a header, and notes below."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from latentia.core.messages import Option
from latentia.data.readers.cells import (
    is_gap,
    is_number,
    is_sentence,
    is_value,
    is_word,
    spelled,
    trimmed,
)
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings, quoted
from latentia.data.readers.summaries import are_summaries, names_a_statistic

MAX_COLUMNS = 200_000
_JUDGED_ROWS, _JUDGED_COLUMNS = 30, 200
_TEXT_NAME = re.compile(
    r"(?i)(\w+[ _])?(text|title|body|content|document|abstract|comment|review|message|token)s?"
)
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")  # in the third row of a Qualtrics export
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


class Layout(NamedTuple):
    names: list[str]  # "" for a column that has none
    first_row: int  # of the data, among the records
    header: list[str] | None
    first_line: int  # below the header

    def places(self, is_empty: Callable[[int], bool]) -> tuple[dict[str, int], int | None]:
        """Each column's place by name, and that of an unnamed first one, which names the rows."""
        used = [j for j, name in enumerate(self.names) if name or not is_empty(j)]
        while self.header is None and used[1:] and is_empty(used[-1]):  # a trailing separator
            used.pop()
        labels = used.pop(0) if used[1:] and not self.names[used[0]] else None
        return {self.names[j] or f"column{j + 1}": j for j in used}, labels

    @property
    def repeatable_header(self) -> list[str] | None:
        """A later copy of the header is no row, unless it could be one."""
        return None if any(map(is_number, self.header or [])) else self.header


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def find_layout(head: Sequence[Record], settings: Settings) -> Layout:
    if not head:
        raise settings.error("there are no rows.", code="no_rows")
    widths = Counter(len(cells) for _, cells in reversed(head))
    width = widths.most_common(1)[0][0] if len(head) > 2 else max(widths)
    if width > MAX_COLUMNS:
        cause = f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}."
        raise settings.error(cause, code="too_large")
    rows = [
        [trimmed(spelled(c)) for c in row[:_JUDGED_COLUMNS]] for _, row in head[: _JUDGED_ROWS * 2]
    ]
    top = 0
    if settings.skip_rows is None and settings.header is not False:
        while top + 1 < len(rows) and _is_title(rows[top], rows[top + 1 :]):
            top += 1
    if top:
        title = quoted(next(filter(None, rows[0]), ""))
        cause = f"the table starts at line {head[top][0]}, below {title}. "
        settings.notice([cause, Option("skip_rows", 0), " reads from the top."], code="title")
    below = rows[top + 1 : top + _JUDGED_ROWS]
    n_headings = next((i + 1 for i, row in enumerate(below[:2]) if _IMPORT_ID.match(row[-1])), 0)
    has_header = settings.header
    if not (
        n_headings or _is_header(rows[top], below, settings) if has_header is None else has_header
    ):
        return Layout([f"column{j + 1}" for j in range(len(head[top][1]))], top, None, head[top][0])
    header = [*map(spelled, head[top][1])]
    names = [*map(_name, header)]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    if names[0] == "#" and len(names) == width + 1:
        del names[0]
    if width == len(names) + 1 and _lacks_corner(head[top + 1 :], width):
        names.insert(0, "")
    while len(names) > width and not names[-1]:
        names.pop()
    if n_headings := n_headings or int(_is_wording(rows[top + 1 :])):
        where = " and ".join(f"line {line}" for line, _ in head[top + 1 :][:n_headings])
        settings.notice(f"the header goes on in {where}, so that is not data.", code="headings")
    elif n_headings := int(bool(below[1:]) and _is_units(below[0], below[1:])):
        settings.notice(f"line {head[top + 1][0]} is read as units, and not as data.", code="units")
    last = top + n_headings
    return Layout(_distinct(names, settings), last + 1, header, head[last][0] + 1)


def may_be_heading(row: list[str]) -> bool:
    """Whether a row below the header has questions, or is another that survey tools put there."""
    return any(
        cell in ("Start Date", "Response") or _IMPORT_ID.match(cell) or _is_question(cell)
        for cell in row
    )


def _is_question(cell: str) -> bool:
    return is_sentence(cell) and ("?" in cell or cell.endswith(":") or " - " in cell)


def _is_wording(rows: list[list[str]]) -> bool:
    """Whether the first row words the questions: no closed question below has its cell again."""
    if len(rows) < 5:  # too few to tell which questions are closed, as at the start of a pipe
        n_questions = [sum(map(_is_question, row)) for row in rows]
        return len(rows) > 1 and n_questions[0] > 1 and not any(n_questions[1:])
    pairs = zip(rows[0], _columns(rows[1:], len(rows[0])), strict=True)
    closed = [
        (cell, under)
        for cell, under in pairs
        if cell and under and (_holds_values(under) or 2 * len({*under}) <= len(under))
    ]
    cells = [cell for cell, _ in closed]
    is_apart = len(closed) > 1 and all(is_word(c) and c not in under for c, under in closed)
    return is_apart and (may_be_heading(cells) or sum(map(is_sentence, cells)) > 3)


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
            cause = f"a second column {quoted(name)} is called {quoted(fresh)}."
            settings.notice(cause, code="duplicate_column")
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
    if len(row) == len(fullest) == 2 and not row[0]:
        return False  # the name of one column, beside row names
    if _filled(row) == 1:
        return len(row) > 1 or len(fullest) > 2 or any(map(_is_all_words, below[:5]))
    later = [other for other in below[:10] if _filled(other) > _filled(row)]
    if row[0].startswith("#"):
        later = below[:1] if below[0][0].startswith("#") else below[:1] + later
    if not later or not _is_all_words(later[0]):
        return False
    columns = _columns(below[below.index(later[0]) + 1 :], len(later[0]))
    if any(
        is_value(c) and not any(map(is_number, under))
        for c, under in zip(later[0], columns, strict=True)
    ):
        return False  # Y above N is an answer, and no name
    typed = any(map(_holds_values, _columns(below, len(fullest))))
    return typed or 2 * _filled(row) <= _filled(later[0]) or row[0].startswith("#")


def _is_all_words(row: list[str]) -> bool:
    """Single letters such as y and n are names here."""
    return _filled(row) > 1 and not any(is_number(c) or (is_value(c) and c[1:]) for c in row)


def _is_header(row: list[str], below: list[list[str]], settings: Settings) -> bool:
    if {*row} & {*settings.columns, *settings.drop, *(settings.types or ()), settings.row_names}:
        return True
    if not below:
        return not any(map(is_number, row)) and not all(map(is_value, row))
    if len(row) + 1 == len(below[0]):
        row = ["", *row]
    pairs = list(zip(row, _columns(below, len(row)), strict=True))
    typed = [(cell, column) for cell, column in pairs if _holds_values(column)]
    # A column may mark a sign by its own name, against blanks.
    recurring = sum(
        c in under and (len({*under}) > 1 or len(under) == len(below)) for c, under in pairs
    )
    if not any(is_value(cell) for cell, _ in typed):
        if any(is_word(cell) for cell, _ in typed):
            return True
        guess = 2 * recurring <= len(row)
        if guess and settings.for_documents and (like := _like_documents(pairs)):
            guess = not is_sentence(like) or like.endswith(("?", ":"))  # a survey's question
        elif guess:
            return True
    elif guess := any(_is_name(cell, column) for cell, column in typed):
        if 2 * sum(map(is_number, row)) <= len(row):
            return True
    elif _has_corner(row, pairs[0][1], len(below)):
        return True
    else:
        guess = _are_numbered([cell for cell, _ in typed], [c for _, col in typed for c in col])
    cause = f"the first row {'names the columns' if guess else 'is read as data'}. If not, use "
    settings.notice([cause, Option("header", not guess), "."], code="header_guessed")
    return guess


def _like_documents(pairs: list[tuple[str, list[str]]]) -> str | None:
    """A top cell that could be the first of the documents below it."""
    cell, _ = max(pairs, key=lambda pair: sum(map(len, pair[1])))
    is_unusual = len(pairs) == 1 and not _TEXT_NAME.fullmatch(cell)
    return cell if is_sentence(cell) or is_unusual else None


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
    width, header = len(layout.names), layout.repeatable_header
    held: list[Record] = []  # a footer, unless more data follow
    labels: list[str] = []  # of the held rows that may be statistics
    previous, openings = 0, set[Any]()  # a note does not begin as an earlier row did
    for record in records:
        line, cells = record
        if cells == header:
            continue
        after_gap = 0 < previous < line - 1 or held
        is_document = settings.for_documents and not after_gap
        is_row = len(cells) == width and (is_document or cells[0] in openings)
        label = _statistic_label(cells, openings) if width > 1 and previous else None
        if label or (width > 1 and _may_be_footer(cells, width, after_gap, is_row)):
            held.append(record)
            labels += [label] if label else []
            continue
        for earlier in held:
            if not (str(earlier[1][0]).startswith("#") and len(earlier[1]) < width):
                yield _fitted(earlier, width, settings)
        if len(openings) < 100:
            openings.update([cells[0], *labels] if cells[0] != "" else cells[:2])
        held, labels, previous = [], [], line
        yield record if len(cells) == width else _fitted(record, width, settings)
    if labels and not (are_summaries(labels) or held[0][0] > previous + 1):
        while held and _statistic_label(held[0][1], openings):
            yield _fitted(held.pop(0), width, settings)
    if held:
        line, cells = held[0]
        opening = next(spelled(cell) for cell in cells if cell != "")
        settings.notice(
            f"{quoted(opening)}, from line {line} on, is not read as data.", code="footer"
        )


def _statistic_label(cells: list[Any], openings: set[Any]) -> str | None:
    """A first filled cell such as "Mean", which began no earlier row, with only numbers after."""
    label = cells[0] if cells[0] != "" else next((cell for cell in cells if cell != ""), None)
    if not isinstance(label, str) or label in openings or not names_a_statistic(label):
        return None
    rest = cells[cells.index(label) + 1 :]
    return None if any(is_word(trimmed(str(cell))) for cell in rest) else label


def _may_be_footer(cells: list[Any], width: int, after_gap: object, is_row: bool) -> bool:
    if not isinstance(first := cells[0], str):
        return False
    if first.startswith("#") and len(cells) < width:
        return True
    if (len(cells) == width and cells[1] != "") or is_row or not is_word(first):
        return False
    alone = cells.count("") == len(cells) - 1
    sentence = ": " in first or first.count(" ") > 3
    return (alone and (sentence or bool(after_gap))) or (len(cells) < width and sentence)


def _fitted(record: Record, width: int, settings: Settings) -> Record:
    line, cells = record
    if len(cells) < width or any(map(str.strip, cells[width:])):
        cure = "Put quotes round a cell that holds the separator"
        if len(cells) < width:
            cure = "A missing value needs an empty cell"
        cause = (
            f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, and the table {width} "
            f"column{'s' * (width > 1)}. {cure}. Or set "
        )
        parts = [cause, Option("separator"), " or ", Option("skip_rows"), "."]
        raise settings.error(parts, line, code="uneven_row")
    return line, cells[:width]
