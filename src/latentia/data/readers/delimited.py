"""Delimited text to cells: Arrow parses a long, regular run of rows, and `csv` any others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec, module_from_spec
from itertools import chain
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from latentia.core.messages import InputError
from latentia.data.readers.cells import is_number, is_sentence, is_value, split_unit, trimmed
from latentia.data.readers.settings import Settings

Record = tuple[int, list[Any]]  # the line where it starts, and its cells

HEAD_LINES = 200
SEPARATORS = "\t;|,"  # a tie goes to the one least likely to be part of a cell
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's convention
_END = "\x03end\x03"


def _private_parser() -> ModuleType:
    """A second instance of the parser behind `csv`, which takes cells of any length.

    Each instance has a limit to itself, so other programs in the process keep theirs.
    """
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(parser := module_from_spec(spec))
    parser.field_size_limit(2**31 - 1)
    return parser


_csv = _private_parser()


def records(
    lines: Iterable[str], separator: str, settings: Settings, first_line: int | None = None
) -> Iterator[Record]:
    """The records that are not blank. Each is given as soon as its last line has been read."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = _csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    first = start = first_line or (settings.skip_rows or 0) + 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    cause = "a quotation mark is opened and never closed."
                    raise settings.error(cause, start, code="open_quote")
                return
            declares = start == first and _DECLARED.fullmatch(separator.join(cells))
            if any(map(str.strip, cells)) and not declares:
                yield start, cells
            start = first + reader.line_num
    except _csv.Error as error:
        raise settings.error(f"{error}.", start, code="damaged") from None


def regular_rows(
    data: bytes, run: slice, separator: str, width: int, header: list[str] | None
) -> tuple[Any, Any, int] | None:
    """This run of UTF-8 as line numbers, an Arrow table of text, and the next line's number.

    Blank rows and repeated headers are left out. None if the rows are uneven, or padded in a way
    that Arrow would take for cells.
    """
    text = np.frombuffer(data, np.uint8)[run]
    has_quotes = data.find(b'"', run.start, run.stop) >= 0
    if has_quotes and separator != " ":
        quotes = np.flatnonzero(text == ord('"'))
        spaced = quotes[text[quotes - 1] == ord(" ")]
        if np.isin(text[spaced - 2], [*map(ord, f"{separator} \n")]).any():
            return None
    padding = (b"\t", b"  ", b"\n ", b" \n") if separator == " " else ()
    if any(data.find(spaces, run.start - 1, run.stop) >= 0 for spaces in padding):
        return None
    names = [*map(str, range(width))]
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(data)[run],
            pa.csv.ReadOptions(
                column_names=names, block_size=max(2**20, 2000 * width), use_threads=False
            ),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except ValueError:
        return None
    if table[-1][-1].as_py().endswith("\n"):  # the run ends inside a quotation
        return None
    lines = np.arange(len(table)) + data.count(b"\n", 0, run.start) + 1
    n_lines = np.count_nonzero(text == ord("\n")) if has_quotes else len(table)
    next_line = int(lines[0] + n_lines)
    if len(table) < n_lines:
        breaks = sum(pc.count_substring(cells, "\n").to_numpy() for cells in table.columns)
        lines[1:] += np.cumsum(breaks)[:-1]
    kept = np.ones(len(table), dtype=bool)
    for unwanted in filter(None, [[""] * width, header]):
        kept[_rows_equal_to(unwanted, table)] = False
    return (lines, table, next_line) if kept.all() else (lines[kept], table.filter(kept), next_line)


def _rows_equal_to(row: list[str], table: Any) -> Any:
    found = np.arange(len(table))
    for cell, column in zip(row, table.itercolumns(), strict=False):
        if len(found):
            some = column if len(found) == len(table) else column.take(found)
            if pc.any(pc.starts_with(some, " ")).as_py():
                some = pc.ascii_ltrim(some, " ")  # as `csv` does
            found = found[pc.equal(some, cell).to_numpy()]
    return found


def find_separator(head: Sequence[str], settings: Settings) -> str:
    """The separator that cuts the first lines most evenly."""
    if settings.separator:
        return settings.separator
    if head and (declared := _DECLARED.fullmatch(head[0])):
        return declared[1]
    lines = [trimmed(line) for line in head if line.strip()]
    if lines[1:] and not any(map(lines[0].count, SEPARATORS)) and _is_one_column(lines):
        return "\t"
    evenness = {separator: _evenness(_cut(head, separator, settings)) for separator in SEPARATORS}
    best = max(evenness, key=evenness.__getitem__)
    is_table = evenness[best] == 1 and not any(map(is_sentence, lines[0].split(best)))
    if settings.for_documents and not is_table and _is_punctuation(best, lines):
        return "\t"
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


def _is_punctuation(separator: str, lines: list[str]) -> bool:
    """As in sentences, a space follows nearly every one."""
    text = "\n".join(lines)
    return (
        text.count(f"{separator} ") > 0.9 * text.count(separator) and f'{separator} "' not in text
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
    n_titles = next((i for i, row in enumerate(rows[:30]) if len(row) > 1), 0)
    if 2 * widths.total() < len(rows) - n_titles or widths.total() < 1 + (len(rows) > 2):
        return 0.0
    return (max(widths.values()) + widths.total()) / (2 * len(rows))
