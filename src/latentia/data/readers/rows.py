"""Rows one at a time, each as soon as its line arrives, spelled as for the reader of files."""

import codecs
import math
import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd
from scipy import sparse

from latentia.core.messages import InputError
from latentia.data.readers.cells import is_number, is_value, trimmed
from latentia.data.readers.delimited import (
    HEAD_LINES,
    Record,
    find_separator,
    records,
    whole_records,
)
from latentia.data.readers.formats import binary_format
from latentia.data.readers.json_lines import json_rows, looks_like_json
from latentia.data.readers.layout import data_rows, find_layout
from latentia.data.readers.reader import read
from latentia.data.readers.sequences import looks_like_sequences
from latentia.data.readers.settings import Settings, quoted
from latentia.data.readers.sources import (
    Source,
    check_encoding,
    decode,
    evident_encoding,
    opened,
    source_name,
    suffix_of,
)
from latentia.data.readers.speller import Speller, Value
from latentia.data.readers.table import name_columns

MAX_LINE_BYTES = 2**26
_LINE_END = re.compile(r"\r\n|\r|\n")


def read_rows(source: Source, **options: Any) -> Iterator[tuple[int, dict[str, Value]]]:
    """Each row's line number and values. Text is never held whole; other formats are."""
    settings, suffix = Settings(name=source_name(source), **options), suffix_of(source)
    is_file = source != "-" and os.path.isfile(source)
    if os.path.isdir(source) or (is_file and _needs_whole_file(source, suffix, settings)):
        yield from _rows_of(read(source, **options), settings)
        return
    with opened(source) as file:
        lines: Iterator[str] = islice(_lines(file, settings), settings.skip_rows, None)
        head, lines = _look_ahead(lines) if is_file else _up_to_first_row(lines, settings)
        if looks_like_json(next(filter(str.strip, head), ""), suffix):
            separator, (names, rows) = None, _json_table(lines, settings)
            places, sample = {name: j for j, name in enumerate(names)}, list[Record]()
        else:
            separator = find_separator(head, settings)
            places, rows, sample = _delimited_table(head, lines, separator, settings)
        chosen = settings.choose(list(places))[0]
        speller = Speller(settings, separator, chosen)
        speller.learn({name: places[name] for name in chosen}, sample if is_file else [])
        for line, cells in rows:
            yield line, {name: speller.value(name, cells[places[name]], line) for name in chosen}


def _needs_whole_file(source: Source, suffix: str, settings: Settings) -> bool:
    with opened(source) as file:
        start = file.read(4096)
    sequences = looks_like_sequences(start.decode("latin-1"), suffix)
    is_zip = start.startswith(b"PK\x03\x04")
    return sequences or is_zip or suffix == ".json" or bool(binary_format(start, suffix, settings))


def _rows_of(table: Any, settings: Settings) -> Iterator[tuple[int, dict[str, Value]]]:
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


def _lines(file: Any, settings: Settings) -> Iterator[str]:
    """Bytes are taken as they come. Latin-1 carries them to `decode`, a line at a time."""
    stated = settings.encoding and check_encoding(settings.encoding)
    stated = stated or evident_encoding(file.peek(4))
    decoder = codecs.getincrementaldecoder(stated or "latin-1")()
    pending, number, after_return = "", 0, False
    while True:
        piece = file.read1(2**16)
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError:
            raise settings.error(f"the text after line {number} is not in {stated}.") from None
        fresh = text.removeprefix("\n") if after_return else text
        after_return = text.endswith("\r") if text else after_return
        *whole, pending = _LINE_END.split(pending + fresh + ("" if piece else "\n"))
        for line in whole:
            number += 1
            if not stated and not (line.isascii() and line.isprintable()):
                line = decode(line.encode("latin-1"), settings.name, first_line=number)
            yield line + "\n"
        if len(pending) > MAX_LINE_BYTES:
            raise settings.error(f"the line is over {MAX_LINE_BYTES >> 20} MB long.", number + 1)
        if not piece:
            return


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
    places, _ = name_columns(layout, lambda j: not any(cells[j].strip() for _, cells in sample))
    rows = islice(records(lines, separator, settings), layout.first_row, None)
    return places, data_rows(rows, layout, settings), sample


def _json_table(lines: Iterable[str], settings: Settings) -> tuple[list[str], Iterator[Record]]:
    rows = json_rows(lines, settings)
    first = next(rows, None)
    if first is None:
        raise settings.error("there are no rows.")
    names = list(first[1])

    def in_order() -> Iterator[Record]:
        for line, cells in chain([first], rows):
            if not settings.columns and (new := cells.keys() - first[1].keys()):
                raise settings.error(f"the first row has no key {quoted(min(new))}.", line)
            yield line, [cells.get(name, "") for name in names]

    return names, in_order()
