"""The values of cells that come one at a time, when the rest of the column cannot be seen."""

import math
import unicodedata
from typing import Any

import pyarrow as pa

from latentia.data.readers.cells import (
    GAPS,
    is_gap,
    is_number,
    is_value,
    parse_number,
    parse_yes_no,
    trimmed,
)
from latentia.data.readers.columns import Column, stray_word, two_readings, usual_mark
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings, quoted

Value = float | bool | str


class Speller:
    """A column's type is stated, or learned from a file's first rows, or set by its first value."""

    def __init__(self, settings: Settings, separator: Any, kinds: dict[str, str | None]) -> None:
        self._settings, self._separator, self._kinds = settings, separator, dict(kinds)
        self._mark = settings.decimal
        self._units: dict[str, str] = {}
        self._lone_words: dict[str, str] = {}  # of columns that have shown nothing else
        self._missing_numbers = {parse_number(t, self._mark or ".") for t in settings.missing}

    def learn(self, places: dict[str, int], rows: list[Record]) -> None:
        lines = [line for line, _ in rows]
        for name, j in places.items() if rows else ():
            cells = [trimmed(row[j]) for _, row in rows]
            column = Column(name, pa.array(cells), lines, self._settings)
            if not all(map(is_gap, cells)):
                self._kinds[name] = column.kind(self._kinds[name])
                self._units[name] = column.unit
            if self._kinds[name] == "number":
                self._mark = self._mark or column.evident_mark()

    def value(self, name: str, cell: str, line: int) -> Value:
        text, kind = trimmed(cell), self._kinds[name]
        if not text or text in self._settings.missing or (text in GAPS and kind != "text"):
            return math.nan
        if kind in ("words", "text", "category"):
            if self._lone_words.get(name, text) != text:
                word = self._lone_words.pop(name)
                if is_number(text):
                    raise self._settings.error(stray_word(word, name), line, name)
            return unicodedata.normalize("NFC", text)
        if is_gap(text):
            return math.nan
        if kind is None:
            kind = "number" if is_number(text) else "yes/no" if is_value(text) else "words"
            self._kinds[name] = kind
            if kind == "words":
                self._lone_words[name] = text
            return self.value(name, text, line)
        truth = parse_yes_no(text)
        if kind == "number":
            return self._number(name, text.removesuffix(self._units.get(name, "")), line)
        if truth is None and parse_number(text) not in (0, 1):
            cause = f'is neither yes nor no. Correct it, or use `types={{"{name}": "category"}}`.'
            raise self._settings.error(f"{quoted(text)} {cause}", line, name)
        return parse_number(text) == 1 if truth is None else truth

    def _number(self, name: str, text: str, line: int) -> float:
        mark = self._mark
        if mark is None and ("." in text or "," in text):
            readable = [mark for mark in ".," if parse_number(text, mark) is not None]
            if len(readable) == 1:
                mark = self._mark = readable[0]
            elif readable and not (mark := usual_mark(text, self._separator)):
                raise self._settings.error(two_readings(text), line, name)
        value = parse_number(text, mark or ".")
        if value is None:
            foreign = f'{quoted(text)} does not fit the decimal mark "{mark}".'
            cause = foreign if is_number(text) else stray_word(text, name)
            raise self._settings.error(cause, line, name)
        return math.nan if value in self._missing_numbers else value
