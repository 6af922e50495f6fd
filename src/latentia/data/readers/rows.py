"""Rows one at a time, each as soon as its line arrives, by the rules for whole files."""

import math
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import pandas as pd
import pyarrow as pa
from scipy import sparse

from latentia.core.messages import InputError
from latentia.data.readers.cells import GAPS, is_gap, is_number, is_value, parse_number, trimmed
from latentia.data.readers.columns import Column
from latentia.data.readers.delimited import (
    HEAD_LINES,
    Record,
    find_separator,
    records,
    whole_records,
)
from latentia.data.readers.json_lines import json_rows, looks_like_json
from latentia.data.readers.layout import data_rows, find_layout
from latentia.data.readers.reader import binary_format, read_with
from latentia.data.readers.sequences import looks_like_sequences
from latentia.data.readers.settings import Settings, quoted
from latentia.data.readers.sources import Source, arriving_lines, opened, source_name, suffix_of

Value = float | bool | str
Rows = Iterator[tuple[int, dict[str, Value]]]


def read_rows(source: Source, **options: Any) -> Rows:
    """Each row's line number and values. Text is never held whole; other formats are."""
    settings, suffix = Settings(name=source_name(source), **options), suffix_of(source)
    is_file = source != "-" and os.path.isfile(source)
    if os.path.isdir(source) or (is_file and _needs_whole_file(source, suffix, settings)):
        yield from _rows_of(read_with(source, settings))
        return
    with opened(source) as file:
        lines: Iterator[str] = islice(arriving_lines(file, settings), settings.skip_rows, None)
        head, lines = _look_ahead(lines) if is_file else _up_to_first_row(lines, settings)
        if looks_like_json(next(filter(str.strip, head), ""), suffix):
            separator, sample, (places, rows) = None, list[Record](), _json_table(lines, settings)
        else:
            separator = find_separator(head, settings)
            places, rows, sample = _delimited_table(head, lines, separator, settings)
        columns = _Columns(settings.choose(list(places))[0], separator, settings)
        for name in columns.kinds if is_file and sample else ():
            columns.learn(name, [row[places[name]] for _, row in sample], [n for n, _ in sample])
        for line, cells in rows:
            yield line, {n: columns.value(n, cells[places[n]], line) for n in columns.kinds}


class _Columns:
    """What `Column` has found so far, from a file's first rows or from a pipe's first values."""

    def __init__(self, kinds: dict[str, Any], separator: str | None, settings: Settings) -> None:
        self.kinds, self._separator, self._settings = kinds, separator, settings
        self._mark, self._line = settings.decimal, 0
        self._units: dict[str, str] = {}
        self._lone_words: dict[str, Any] = {}  # each may yet prove a stray word among numbers
        self._missing = {parse_number(text, self._mark or ".") for text in settings.missing}
        self._read = lru_cache(maxsize=2**16, typed=True)(self._read_cell)

    def learn(self, name: str, cells: list[Any], lines: list[int]) -> Column:
        given = pa.array(cells, pa.string()) if self._separator else pd.Series(cells, dtype=object)
        column = Column(name, given, lines, self._settings)
        if not all(
            is_gap(text := trimmed(str(c))) or text in self._settings.missing for c in cells
        ):
            self.kinds[name] = column.kind(self.kinds[name])
            self._units.setdefault(name, column.unit)
        if self.kinds[name] == "number":
            self._mark = self._mark or column.evident_mark()
        return column

    def value(self, name: str, cell: Any, line: int) -> Value:
        if self.kinds[name] == "number":
            number = cell
            if isinstance(cell, str):
                cell = trimmed(cell).removesuffix(self._units.get(name, ""))
                is_settled = self._mark or not ("." in cell or "," in cell)
                number = parse_number(cell, self._mark or ".") if is_settled else None
            if type(number) in (int, float) and abs(number) < 1e300:
                return math.nan if number in self._missing else float(number)
        elif self.kinds[name] in ("words", "text") and name not in self._lone_words:
            is_plain = isinstance(cell, str) and cell.isascii() and cell == trimmed(cell)
            if is_plain and cell not in GAPS and cell not in self._settings.missing:
                return cell  # an identifier is new in each row, and needs no rule
        self._line = line
        return self._read(name, cell, self.kinds[name])

    def _read_cell(self, name: str, cell: Any, kind: str | None) -> Value:
        if not self._separator and isinstance(cell, str) and kind is None:
            self.kinds[name] = "text" if cell else None  # JSON's strings are believed
        cells = [cell]
        if name in self._lone_words and cell != self._lone_words[name] and not is_gap(cell):
            word = self._lone_words.pop(name)
            if is_number(cell):
                cells, self.kinds[name] = [word, cell], None
        column = self.learn(name, cells, [self._line] * len(cells))
        if kind is None and self.kinds[name] == "words":
            self._lone_words[name] = cell
        kind = self.kinds[name] or "number"
        return _plain(column.values(kind, self._mark, self._separator, GAPS)[-1])


def _needs_whole_file(source: Source, suffix: str, settings: Settings) -> bool:
    with opened(source) as file:
        start = file.read(4096)
    whole = looks_like_sequences(start.decode("latin-1"), suffix) or start.startswith(b"PK\3\4")
    return whole or suffix == ".json" or bool(binary_format(start, suffix, settings))


def _rows_of(table: Any) -> Rows:
    if isinstance(table, pd.DataFrame):
        names, rows = list(table.columns), table.itertuples(index=False, name=None)
    else:
        names = [f"column{j + 1}" for j in range(math.prod(table.shape[1:]))]
        dense = (row.toarray() for row in table) if sparse.issparse(table) else table
        rows = (row.ravel().tolist() for row in dense)
    for number, row in enumerate(rows, start=1):
        yield number, dict(zip(names, map(_plain, row), strict=True))


def _plain(value: Any) -> Value:
    if pd.isna(value):
        return math.nan
    if pd.api.types.is_bool(value):
        return bool(value)
    return float(value) if pd.api.types.is_number(value) else str(value)


def _look_ahead(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """The first lines, and all of them. A line that cannot be decoded fails in its turn."""
    head: list[str] = []

    def failing(error: InputError) -> Iterator[str]:
        yield from head
        raise error

    try:
        head.extend(islice(lines, HEAD_LINES))
    except InputError as error:
        if len(head) < 2:
            raise
        return head, failing(error)
    return head, chain(head, lines)


def _up_to_first_row(lines: Iterator[str], settings: Settings) -> tuple[list[str], Iterator[str]]:
    """A pipe's second row may never come until its first has been answered."""
    head: list[str] = []
    for line in lines:
        head.append(line)
        if not line.strip() or "".join(head).count('"') % 2:
            continue
        if looks_like_json(line, "") or len(head) == HEAD_LINES:
            break
        rows = [cells for _, cells in records(head, find_separator(head, settings), settings)]
        if not rows or (len(rows) == 1 and settings.header):
            continue
        last = [*map(trimmed, rows[-1])]
        if settings.header is False or any(map(is_number, last)) or all(map(is_value, last)):
            break
        if rows[1:] and len(rows[-2]) == len(last) and all(cell.strip() for cell in rows[-2][1:]):
            break
    return head, chain(head, lines)


def _delimited_table(
    head: list[str], lines: Iterable[str], separator: str, settings: Settings
) -> tuple[dict[str, int], Iterator[Record], list[Record]]:
    """The columns' places, all the rows, and those of them that are in the head."""
    first = whole_records(head, separator, settings)
    layout = find_layout(first, settings)
    body, width = first[layout.first_row :], len(layout.names)
    sample = [
        (line, cells) for line, cells in body if len(cells) == width and cells != layout.header
    ]
    places, _ = layout.places(lambda j: not any(cells[j].strip() for _, cells in sample))
    rows = islice(records(lines, separator, settings), layout.first_row, None)
    return places, data_rows(rows, layout, settings), sample


def _json_table(
    lines: Iterable[str], settings: Settings
) -> tuple[dict[str, int], Iterator[Record]]:
    rows = json_rows(lines, settings)
    if (first := next(rows, None)) is None:
        raise settings.error("there are no rows.", code="no_rows")

    def in_order() -> Iterator[Record]:
        for line, cells in chain([first], rows):
            if not settings.columns and (new := cells.keys() - first[1].keys()):
                cause = f"the first row has no key {quoted(min(new))}."
                raise settings.error(cause, line, code="unknown_column")
            yield line, ["" if cells.get(name) is None else cells[name] for name in first[1]]

    return {name: j for j, name in enumerate(first[1])}, in_order()
