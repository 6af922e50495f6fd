"""JSON Lines, and JSON that is one list of rows."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from latentia.data.readers.cells import as_cell, trimmed
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings

Row = tuple[int, dict[str, str]]

_OPENING = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([-\d"\[{]|true|false|null|NaN|$))')


def looks_like_json(start: str, suffix: str) -> bool:
    if suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", ".jsonl", ".ndjson") or _OPENING.match(start) is not None


def _cells(value: Any, line: int, settings: Settings) -> dict[str, str]:
    if not isinstance(value, dict):
        items = value if isinstance(value, list) else [value]
        value = {f"column{j + 1}": item for j, item in enumerate(items)}
    cells = {trimmed(key): as_cell(item, settings.decimal) for key, item in value.items()}
    try:
        "".join((*cells, *cells.values())).encode()
    except UnicodeEncodeError:
        raise settings.error("a \\u escape stands for half a character.", line) from None
    return cells


def json_rows(lines: Iterable[str], settings: Settings) -> Iterator[Row]:
    for line, text in enumerate(lines, start=(settings.skip_rows or 0) + 1):
        if text := trimmed(text):
            try:
                value = json.loads(text)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise settings.error(f"this is not JSON ({cause}).", line) from None
            yield line, _cells(value, line, settings)


def _whole_document(text: str) -> list[Any] | None:
    """The rows of a list, of {"data": [rows]} or of {name: [values]}; None for JSON Lines."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(document, dict):
        lists = [value for value in document.values() if isinstance(value, list)]
        if len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]):
            return lists[0]
        if len(lists) == len(document) and len(set(map(len, lists))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return document if isinstance(document, list) else [document]


def json_records(lines: list[str], settings: Settings) -> tuple[list[str], Iterator[Record]]:
    """The names, in order of first use, and the rows. An absent key is a missing value."""
    document = _whole_document("".join(lines))
    if document is None:
        rows = list(json_rows(lines, settings))
    else:
        rows = [(n, _cells(row, n, settings)) for n, row in enumerate(document, start=1)]
    names = list(dict.fromkeys(name for _, cells in rows for name in cells))
    if not names:
        raise settings.error("there are no rows.")
    return names, ((line, [cells.get(name, "") for name in names]) for line, cells in rows)
