"""JSON Lines, and JSON that is one table."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from latentia.data.readers.cells import spelled, trimmed
from latentia.data.readers.settings import Settings
from latentia.data.readers.table import adjusted

_OPENING = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([-\d"\[{]|true|false|null|NaN|$))')


def looks_like_json(start: str, suffix: str) -> bool:
    if suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", ".jsonl", ".ndjson") or _OPENING.match(start) is not None


def _cells(value: Any, line: int, settings: Settings) -> dict[str, Any]:
    if not isinstance(value, dict):
        items = value if isinstance(value, list) else [value]
        value = {f"column{j + 1}": item for j, item in enumerate(items)}
    row = {trimmed(k): spelled(v) if isinstance(v, list | dict) else v for k, v in value.items()}
    try:
        "".join(text for text in (*row, *row.values()) if isinstance(text, str)).encode()
    except UnicodeEncodeError:
        cause = "a \\u escape stands for half a character."
        raise settings.error(cause, line, code="not_json") from None
    return row


def json_rows(lines: Iterable[str], settings: Settings) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(lines, start=(settings.skip_rows or 0) + 1):
        if text := trimmed(text):
            try:
                value = json.loads(text)
            except (ValueError, RecursionError) as error:
                cause = f"this is not JSON ({getattr(error, 'msg', error)})."
                raise settings.error(cause, line, code="not_json") from None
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


def json_table(lines: list[str], settings: Settings) -> pd.DataFrame:
    """Columns come in order of first use. An absent key is a missing value."""
    document = _whole_document("\n".join(lines))
    if document is None:
        rows = dict(json_rows(lines, settings))
    else:
        rows = {n: _cells(row, n, settings) for n, row in enumerate(document, start=1)}
    if not any(rows.values()):
        raise settings.error("there are no rows.", code="no_rows")
    frame = pd.DataFrame(list(rows.values()), dtype=object)
    if "" in frame and frame.shape[1] > 1:  # row names, as in a delimited file
        frame = frame.set_index("").rename_axis(None)
    return adjusted(frame, settings, list(rows))
