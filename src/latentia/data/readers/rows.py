"""Rows one at a time, each as soon as its line arrives, by the rules for whole files."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import pandas as pd
import pyarrow as pa
from scipy import sparse

from latentia.core.messages import InputError, Option
from latentia.data.readers.cells import (
    CROSSES,
    DASHES,
    GAPS,
    TICKS,
    is_gap,
    is_number,
    is_value,
    parse_number,
    slip_key,
    spelled,
    trimmed,
)
from latentia.data.readers.columns import MAX_CATEGORIES, Column, tell_of_slip
from latentia.data.readers.delimited import (
    HEAD_LINES,
    Record,
    find_separator,
    records,
    whole_records,
)
from latentia.data.readers.formats import binary_format
from latentia.data.readers.json_lines import json_rows, looks_like_json
from latentia.data.readers.layout import data_rows, find_layout, may_be_heading
from latentia.data.readers.reader import read_with
from latentia.data.readers.sequences import looks_like_sequences
from latentia.data.readers.settings import Settings, quoted
from latentia.data.readers.sources import Source, arriving_lines, opened, source_name, suffix_of
from latentia.data.readers.ticks import ticked_columns, unmarked_lines

_WHOLE = re.compile(rb"PK\x03\x04|\s*(\[\s*[\[{]|\{\s*\n)")  # an archive, or one JSON document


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
            separator, (places, rows, sample) = None, _json_table(head, lines, settings)
        else:
            separator = find_separator(head, settings)
            places, rows, sample = _delimited_table(head, lines, separator, settings)
        columns = _Columns(settings.choose(list(places))[0], separator, settings)
        if is_file and sample:
            columns.look_ahead(sample, places)
        if len(columns.marks) == len(places) > 1:
            rows = _with_unmarked(rows, settings)
        for line, cells in rows:
            yield line, {n: columns.value(n, cells[places[n]], line) for n in columns.kinds}


def _with_unmarked(rows: Iterator[Record], settings: Settings) -> Iterator[Record]:
    previous = None
    for line, cells in rows:
        if previous is not None and line > previous + 1:
            for empty in unmarked_lines([line], previous + 1, settings):
                yield int(empty), [""] * len(cells)
        previous = line
        yield line, cells


class _Columns:
    """What `Column` has found so far, from a file's first rows or from a pipe's first values."""

    def __init__(self, kinds: dict[str, Any], separator: str | None, settings: Settings) -> None:
        self.kinds, self._separator, self._settings = kinds, separator, settings
        self._mark, self._line = settings.decimal, 0
        self._unstated = {name for name, kind in kinds.items() if kind is None}
        self._units: dict[str, str] = {}
        self._lone_words: dict[str, Any] = {}  # each may yet prove a stray word among numbers
        self._usual: dict[str, dict[str, str]] = {name: {} for name in kinds}  # by `slip_key`
        self.marks: dict[str, set[str]] = {}  # of signs that are marked only when present
        self._missing = {parse_number(text, self._mark or ".") for text in settings.missing}
        self._read = lru_cache(maxsize=2**16, typed=True)(self._read_cell)

    def look_ahead(self, rows: list[Record], places: dict[str, int]) -> None:
        lines = [line for line, _ in rows]
        columns = [self._learn(n, [row[places[n]] for _, row in rows], lines) for n in self.kinds]
        for column in columns:
            if self.kinds[column.name] in ("words", "strings"):
                usual = self._usual[column.name]
                for text in column.words(GAPS, tidy=True).dropna().unique():
                    usual |= {slip_key(text): text, text: text}
        if self._separator:
            unstated = [column for column in columns if column.name in self._unstated]
            ticked = ticked_columns(unstated, [], len(rows), self._settings)
            self.marks = {c.name: c.few_values() or set() for c in columns if c.name in ticked}
            self.kinds |= {name: "yes/no" for name in ticked if self.marks[name] - {"1"}}

    def _learn(self, name: str, cells: list[Any], lines: list[int]) -> Column:
        given = pa.array(cells, pa.string()) if self._separator else pd.Series(cells, dtype=object)
        column = Column(name, given, lines, self._settings)
        values = [
            c for c in cells if not is_gap(t := trimmed(str(c))) and t not in self._settings.missing
        ]
        if values and self.kinds[name] != "strings":
            is_believed = not self._separator and all(isinstance(value, str) for value in values)
            self.kinds[name] = column.kind(self.kinds[name] or ("strings" if is_believed else None))
            self._units.setdefault(name, column.unit)
        if self.kinds[name] in ("number", "count", "ordinal"):
            self._mark = self._mark or column.evident_mark()
        return column

    def value(self, name: str, cell: Any, line: int) -> Value:
        kind, self._line = self.kinds[name], line
        if isinstance(cell, str):
            cell = trimmed(cell)
        if name in self.marks and cell not in self._settings.missing:
            is_marked = cell.lower() in self.marks[name] or (
                kind is None and cell.lower() in CROSSES
            )
            if is_marked or not cell or cell in DASHES:
                return float(is_marked) if kind == "number" else is_marked
        if kind == "number":
            number = cell
            if isinstance(cell, str):
                cell = cell.removesuffix(self._units.get(name, ""))
                is_settled = self._mark or not ("." in cell or "," in cell)
                number = parse_number(cell, self._mark or ".") if is_settled else None
            if type(number) in (int, float):
                return math.nan if number in self._missing else float(number)
        if kind not in ("words", "strings"):
            return self._read(name, cell, kind)
        usual = self._usual[name]
        if cell in usual and usual[cell] == cell:
            return cell
        is_plain = isinstance(cell, str) and cell.isascii() and name not in self._lone_words
        if not is_plain or cell in GAPS or cell in self._settings.missing:
            cell = self._read(name, cell, kind)
        if not isinstance(cell, str) or len(usual) >= MAX_CATEGORIES:
            return cell
        if usual.get(cell) != cell and (first := usual.setdefault(slip_key(cell), cell)) != cell:
            tell_of_slip(name, cell, first, self._settings)
            return first
        return usual.setdefault(cell, cell)

    def _read_cell(self, name: str, cell: Any, kind: str | None) -> Value:
        cells = [cell]
        if name in self._lone_words and cell != self._lone_words[name] and not is_gap(str(cell)):
            word = self._lone_words.pop(name)
            if is_number(cell) if self._separator else type(cell) in (int, float):
                cells, self.kinds[name] = [word, cell], None
        column = self._learn(name, cells, [self._line] * len(cells))
        if kind is None and self.kinds[name] in ("words", "strings"):
            self._lone_words[name] = cell
            self._usual[name][slip_key(cell)] = cell
        if kind is None and cell in TICKS and self._separator and name not in self.marks:
            self.marks[name] = {cell}
            cause = "from this tick on, a blank or a dash is read as no."
            self._settings.notice(cause, self._line, name, code="ticks")
        values = column.values(self.kinds[name] or "number", self._mark, self._separator, GAPS)
        return _plain([*values][-1])


def _needs_whole_file(source: Source, suffix: str, settings: Settings) -> bool:
    with opened(source) as file:
        start = file.read(4096)
    whole = looks_like_sequences(start.decode("latin-1"), suffix) or _WHOLE.match(start)
    return bool(whole or suffix == ".json" or binary_format(start, suffix, settings))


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
    if isinstance(value, pd.Timedelta):
        return value.total_seconds()
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return math.nan
    if pd.api.types.is_bool(value):
        return bool(value)
    return float(value) if pd.api.types.is_number(value) else spelled(value)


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
    head, n_quotes = list[str](), 0
    for line in islice(lines, HEAD_LINES):
        head.append(line)
        n_quotes += line.count('"')
        if not line.strip():
            continue
        if looks_like_json(line, "") and n_quotes == line.count('"'):
            break
        if n_quotes % 2:
            continue
        rows = [cells for _, cells in records(head, find_separator(head, settings), settings)]
        if not rows or (len(rows) == 1 and settings.header):
            continue
        last = [*map(trimmed, rows[-1])]
        if len(rows) in (2, 3) and settings.header is not False and may_be_heading(last):
            continue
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
    head: list[str], lines: Iterable[str], settings: Settings
) -> tuple[dict[str, int], Iterator[Record], list[Record]]:
    """As `_delimited_table`. The keys in the head are the columns."""
    first: list[tuple[int, dict[str, Any]]] = []
    try:
        first.extend(json_rows(head, settings))
    except InputError:  # it comes again in its turn
        if not first:
            raise
    names = dict.fromkeys(name for _, cells in first for name in cells)
    if not names:
        raise settings.error("there are no rows.", code="no_rows")

    def in_order(rows: Iterable[tuple[int, dict[str, Any]]]) -> Iterator[Record]:
        for line, cells in rows:
            if not settings.columns and (new := cells.keys() - names):
                which = "rows have" if first[1:] else "row has"
                cause = [
                    f"the first {which} no key {quoted(min(new))}. Choose by ",
                    Option("columns"),
                    ".",
                ]
                raise settings.error(cause, line, code="unknown_column")
            values = ("" if cells.get(name) is None else cells[name] for name in names)
            yield line, [spelled(x) if isinstance(x, list | dict) else x for x in values]

    places = {name: j for j, name in enumerate(names)}
    return places, in_order(json_rows(lines, settings)), list(in_order(first))
