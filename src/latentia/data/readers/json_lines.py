"""JSON Lines, and JSON that is one table."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from latentia.core.messages import Option
from latentia.data.readers.cells import is_sentence, spelled, trimmed
from latentia.data.readers.settings import Settings, quoted, some_of
from latentia.data.readers.table import adjusted
from latentia.data.readers.ticks import FEW_NEW_ROWS

_OPENING = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([-\d"\[{]|true|false|null|NaN|$))')
_SPLIT_KEYS = {"columns", "index", "data", "name", "index_names", "column_names"}
_DECODER = json.JSONDecoder(parse_int=lambda digits: (int if len(digits) < 300 else float)(digits))


def looks_like_json(start: str, suffix: str) -> bool:
    if suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", ".jsonl", ".ndjson") or _OPENING.match(start) is not None


def _cells(value: Any, line: int, settings: Settings) -> dict[str, Any]:
    if not isinstance(value, dict):
        items = value if isinstance(value, list) else [value]
        value = {f"column{j + 1}": item for j, item in enumerate(items)}
    row = {trimmed(key): item for key, item in value.items()}
    try:
        "".join(
            spelled(x) for x in (*row, *row.values()) if not isinstance(x, int | float)
        ).encode()
    except (UnicodeEncodeError, RecursionError):
        cause = "a \\u escape stands for half a character, or lists nest too deeply."
        raise settings.error(cause, line, code="not_json") from None
    return row


def _parsed(text: str, first_line: int, settings: Settings) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        cause = f"this is not JSON ({getattr(error, 'msg', error)})."
        line = first_line + getattr(error, "lineno", 1) - 1
        raise settings.error(cause, line, code="not_json") from None


def _values(lines: Iterable[str], settings: Settings) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(lines, start=(settings.skip_rows or 0) + 1):
        if text := trimmed(text):
            yield line, _parsed(text, line, settings)


def json_rows(lines: Iterable[str], settings: Settings) -> Iterator[tuple[int, dict[str, Any]]]:
    return ((line, _cells(value, line, settings)) for line, value in _values(lines, settings))


def _rows_of(document: Any, settings: Settings) -> tuple[list[Any], Any]:
    """The rows, and any names of theirs, in each of the layouts that pandas writes."""
    if not isinstance(document, dict) or not document:
        return document if isinstance(document, list) else [document], None
    parts = [*document.values()]
    lists = [part for part in parts if isinstance(part, list)]
    if "data" in document and len(document) > 1 and document.keys() <= _SPLIT_KEYS:
        rows, names = document["data"], document.get("columns", [document.get("name") or "column1"])
        if isinstance(rows, list) and len(lists) > 1:
            return _named(names, rows, settings), document.get("index")
    if not lists and not any(isinstance(part, dict) for part in parts):
        is_series = settings.for_documents and all(isinstance(part, str) for part in parts)
        if len(parts) > 1 and (is_series or all(map(str.isdecimal, document))):
            return parts, list(document)
    if len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]):
        return lists[0], None
    if len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)], None
    if not all(isinstance(part, dict) for part in parts):
        return [document], None
    inner = dict.fromkeys(key for part in parts for key in part)
    if _are_rows(document, inner, settings):
        return parts, list(document)
    return [{name: part.get(key) for name, part in document.items()} for key in inner], list(inner)


def _named(names: list[Any], rows: list[Any], settings: Settings) -> list[dict[str, Any]]:
    names, rows = [*map(spelled, names)], [row if isinstance(row, list) else [row] for row in rows]
    if len({*names}) < len(names):
        raise settings.error("two columns have one name.", code="duplicate_column")
    for number, row in enumerate(rows, start=1):
        if len(row) != len(names):
            cause = f"row {number} has {len(row)} values, and the table {len(names)} columns."
            raise settings.error(cause, code="uneven_row")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _has_header(rows: list[Any]) -> bool:
    """A list of names, above lists that hold other things too."""
    is_text = [isinstance(row, list) and all(isinstance(x, str) for x in row) for row in rows[:2]]
    return is_text == [True, False] and all(isinstance(row, list) for row in rows)


def _are_rows(outer: dict[str, Any], inner: dict[str, Any], settings: Settings) -> bool:
    """In an object of objects, columns are of one type each, and rows are more often numbered."""

    def n_mixed(groups: Iterable[Iterable[Any]]) -> int:
        kinds = {str: "text", bool: "yes/no", int: "number", float: "number"}
        return sum(len({kinds.get(type(x)) for x in group} - {None}) > 1 for group in groups)

    parts = outer.values()
    across = n_mixed([part.get(key) for part in parts] for key in inner) / max(len(inner), 1)
    within = n_mixed(part.values() for part in parts) / len(outer)
    if across != within:
        return across < within
    numbered = [all(map(str.isdecimal, keys)) for keys in (outer, inner)]
    if numbered[0] != numbered[1]:
        return numbered[0]
    guess = any(part.keys() != inner.keys() for part in parts)
    cause = f"the outer keys, such as {quoted(next(iter(outer)))}, are read as the names of "
    cure = f"{'rows' if guess else 'columns'}. If they are not, save a list of records."
    settings.notice(cause + cure, code="layout_guessed")
    return guess


def json_table(lines: list[str], settings: Settings) -> pd.DataFrame:
    """Columns come in order of first use. An absent key is a missing value."""
    filled, index = [line for line in lines if line.strip()], None
    if len(filled) == 1 or (filled and filled[0].lstrip()[0] in "[{" and not is_json(filled[0])):
        document = _parsed(text := "\n".join(lines), (settings.skip_rows or 0) + 1, settings)
        with settings.parsing("JSON"):
            if isinstance(document, dict) and "pandas_version" in str(document.get("schema")):
                return adjusted(pd.read_json(io.StringIO(text), orient="table"), settings)
            found, index = _rows_of(document, settings)
        values = dict(enumerate(found, start=1))
    else:
        values = dict(_values(lines, settings))
    if settings.for_documents and _are_token_lists([*values.values()]):
        values = {line: {"tokens": value} for line, value in values.items()}
    elif _has_header(found := [*values.values()]) and settings.header is not False:
        values = dict(zip([*values][1:], _named(found[0], found[1:], settings), strict=True))
    rows = [_cells(value, line, settings) for line, value in values.items()]
    if not any(rows):
        raise settings.error("there are no rows.", code="no_rows")
    frame = pd.DataFrame(rows, dtype=object)
    flags = [cell for row in rows for cell in row.values() if isinstance(cell, bool)]
    if len(rows) > 1 and flags and all(flags) and "" not in settings.missing:
        frame = _with_absent_signs(frame, rows, settings)
    if index is None and "" in frame and frame.shape[1] > 1:  # as in a delimited file
        index = frame.pop("")
    names = [] if index is None else [*map(spelled, index)]
    if len(names) == len(frame) and names != [*map(str, frame.index)]:
        frame = frame.set_axis(names)
    return adjusted(frame, settings, list(values))


def _with_absent_signs(
    frame: pd.DataFrame, rows: list[dict[str, Any]], settings: Settings
) -> pd.DataFrame:
    """Records that never say false list only the signs that are present."""
    signs = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "boolean"]
    signs = [name for name in signs if any(name not in row for row in rows)]
    if signs[1:] and (settings.expected is None or len(rows) >= FEW_NEW_ROWS):
        cause = f"in {some_of(signs, 4)}, an absent key is read as no. If unknown, use "
        settings.notice([cause, Option("missing", [""]), "."], code="ticks")
        for name in signs:
            frame[name] = pd.Series([row.get(name, False) for row in rows], dtype=object)
    return frame


def is_json(line: str) -> bool:
    """Whether the line is a whole object or list."""
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _are_token_lists(rows: list[Any]) -> bool:
    """Lists of words, or of gensim's pairs, rather than the rows of a table."""
    if not all(isinstance(row, list) for row in rows):
        return False
    items = [item for row in rows for item in row]
    if not all(isinstance(item, str) for item in items):
        return all(isinstance(item, list) for item in items)
    return len(set(map(len, rows))) > 1 or not any(map(is_sentence, items))
