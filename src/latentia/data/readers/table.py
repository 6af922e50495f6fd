"""From records to a data frame, with the reader's options applied."""

import io
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.data.plain_columns import holds_vectors, plain_types
from latentia.data.readers.cells import GAPS, parse_number, spelled
from latentia.data.readers.columns import Column, plain_column, whole_if_possible
from latentia.data.readers.delimited import (
    HEAD_LINES,
    Record,
    find_separator,
    records,
    regular_rows,
)
from latentia.data.readers.layout import Layout, data_rows, find_layout
from latentia.data.readers.settings import TYPES, Settings
from latentia.data.readers.summaries import n_computed_rows
from latentia.data.readers.ticks import ticked_columns, unmarked_lines

_CHUNK_CELLS = 100_000
_TAIL_BYTES = 2**14  # where totals and notes may lie


def _gather(rows: Iterator[Record], width: int) -> tuple[Any, Callable[[int], Any]]:
    """The lines, and each column's cells in Arrow's memory: Python's take ten times as much."""
    lines, chunks = array("q"), []
    while chunk := list(islice(rows, 1 + _CHUNK_CELLS // width)):
        lines.extend(line for line, _ in chunk)
        chunks.append(pa.array([cell for _, row in chunk for cell in row], pa.large_string()))
    cells = pa.concat_arrays([*chunks, pa.array([], pa.large_string())])
    starts = np.arange(len(lines)) * width
    return np.array(lines), lambda j: cells.take(starts + j).cast(pa.string())


def table_from(
    found: Iterator[Record], settings: Settings, spans: Iterable[tuple[int, int, int]] = ()
) -> pd.DataFrame:
    """Records in which text is read as in a delimited file, and other values are believed.

    `spans` are cells merged along a line, from a first to a last column. Titles are not filled.
    """
    head = list(islice(found, HEAD_LINES))
    layout = find_layout(head, settings)
    rows = dict(data_rows(chain(head[layout.first_row :], found), layout, settings))
    for line, first, last in spans:
        if (row := rows.get(line)) and row.count("") < len(row) - 1:
            row[first : last + 1] = [row[first] for _ in row[first : last + 1]]
    grid = pd.DataFrame(list(rows.values()), dtype=object)
    return _frame(layout, list(rows), lambda j: grid[j].mask(grid[j] == ""), settings, None)


def delimited_table(file: io.BytesIO, settings: Settings) -> pd.DataFrame:
    """From UTF-8. The rules for titles and notes see the first and the last rows."""
    data = file.getvalue()
    text = islice(map(bytes.decode, file), settings.skip_rows, None)
    separator = find_separator(first_lines := list(islice(text, HEAD_LINES)), settings)
    found = records(chain(first_lines, text), separator, settings)
    head = list(islice(found, HEAD_LINES))
    layout = find_layout(head, settings)
    width, run = len(layout.names), slice(file.tell(), data.rfind(b"\n", 0, -_TAIL_BYTES) + 1)
    middle = run.start < run.stop and regular_rows(
        data, run, separator, width, layout.repeatable_header
    )
    if middle:
        file.seek(run.stop)
        found = records(text, separator, settings, middle[2])
    rows = data_rows(chain(head[layout.first_row :], found), layout, settings)
    lines, ends = _gather(rows, width)
    if not middle:
        return _frame(layout, lines, ends, settings, separator)
    at = np.searchsorted(lines, head[-1][0], side="right")

    lines, pieces = np.insert(lines, at, middle[0]), dict(enumerate(middle[1].columns))
    del middle, data
    file.close()

    def cells(j: int) -> Any:
        """Arrow's text is freed as each named column is read."""
        piece = pieces.pop(j) if layout.header and layout.names[j] else pieces[j]
        return pa.chunked_array([(both := ends(j))[:at], *piece.chunks, both[at:]])

    return _frame(layout, lines, cells, settings, separator)


def _frame(
    layout: Layout, lines: Any, cells: Callable[[int], Any], settings: Settings, separator: Any
) -> pd.DataFrame:
    if not len(lines):
        raise settings.error("there are no rows below the header.", code="no_rows")

    def texts(j: int) -> Any:
        return Column("", cells(j), lines, settings).words()

    places, labels = layout.places(lambda j: not texts(j).any())
    chosen, label = settings.choose(list(places))
    labels = labels if label is None else places[label]
    frame, ticked = _typed(
        lambda name: cells(places[name]), chosen, lines, settings, separator, reads_text=True
    )
    if labels is None and len(ticked) == len(places) > 1:
        every = np.union1d(lines, unmarked_lines(lines, layout.first_line, settings))
        filled = {
            n: c.set_axis(lines).reindex(every, fill_value=c.dtype.type(0))
            for n, c in frame.items()
        }
        return pd.DataFrame(filled).reset_index(drop=True)
    frame = frame if labels is None else frame.set_axis(pd.Index(texts(labels), name=label))
    if settings.for_documents or settings.expected or not (n_closing := n_computed_rows(frame)):
        return frame
    cause = f"from line {lines[-n_closing]} on, the rows sum up those above, so are not data."
    settings.notice(cause, code="footer")
    frame = frame.iloc[:-n_closing].copy()
    for name in frame.select_dtypes("float"):
        frame[name] = whole_if_possible(frame[name].to_numpy())
    return frame


def adjusted(frame: pd.DataFrame, settings: Settings, lines: Any = None) -> pd.DataFrame:
    """A frame from a format that states its types, strings included."""
    frame = plain_types(frame).rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise settings.error("two columns have this name.", None, name, code="duplicate_column")
    chosen, label = settings.choose(list(frame.columns))
    frame = frame if label is None else frame.set_index(label)
    lines, index = lines or range(1, len(frame) + 1), frame.index
    typed, _ = _typed(frame.reset_index(drop=True).__getitem__, chosen, lines, settings, None)
    return typed.set_axis(index)


def _typed(
    cells: Callable[[str], Any],
    stated: Mapping[str, str | None],
    lines: Sequence[int],
    settings: Settings,
    separator: str | None,
    reads_text: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """The frame, and its columns of ticks.

    Columns of numbers tell the others how this file writes decimals and missing values.
    """
    values: dict[str, Any] = dict.fromkeys(stated)
    marks: dict[str, str | None] = {}
    kinds: dict[Column, str] = {}
    for name, kind in stated.items():
        given = cells(name)
        if isinstance(given, pd.Series):
            given, kind = _believed(given, kind, settings, reads_text)
            values[name] = given if kind == "typed" else None
        elif kind in (None, "number") and (plain := plain_column(given, settings)):
            values[name], marks[name] = plain
        if values[name] is None:
            column = Column(name, given, lines, settings)
            kinds[column] = column.kind(kind)
    numbers = [x for x in values.values() if x is not None and x.dtype.kind in "iuf"]
    if reads_text and separator is None and any(x.dtype.kind == "f" for x in numbers):
        separator = ","  # text beside a sheet's own fractions has English marks
    numeric = [column for column, kind in kinds.items() if kind in ("number", "count", "ordinal")]
    marks |= {column.name: settings.decimal or column.evident_mark() for column in numeric}
    if len(evident := set(marks.values()) - {None}) > 1:
        odd = next(name for name, mark in marks.items() if mark == ",")
        cause = "it has decimal commas, and other columns points."
        settings.notice(cause, None, odd, code="mixed_marks")
    shared = evident.pop() if len(evident) == 1 else None
    gap_words = GAPS.union(*(column.gap_words() for column in numeric))
    ticked: list[str] = []
    if settings.for_documents:
        gap_words = frozenset(word for word in gap_words if not word.islower())  # null is a word
    elif reads_text:
        unstated = [column for column in kinds if stated[column.name] in (None, "yes/no")]
        ticked = ticked_columns(unstated, numbers, len(lines), settings)
    for column, kind in kinds.items():
        kind = "ticks" if column.name in ticked else kind
        mark = marks.get(column.name) or shared
        values[column.name] = column.values(kind, mark, separator, gap_words)
    frame = pd.DataFrame(values, copy=False)
    if obeyed := {n: kind for n, kind in stated.items() if kind in TYPES and kind != "text"}:
        frame.attrs["kinds"] = obeyed  # for the models
    return frame, ticked


def _believed(
    cells: pd.Series, stated: str | None, settings: Settings, reads_text: bool
) -> tuple[pd.Series, str | None]:
    """A column whose cells have types, and its kind: "typed" if it needs no rule for text."""
    held = pd.api.types.infer_dtype(cells)
    if held == "categorical" and stated in (None, "category", "ordinal"):
        levels = cells.cat.categories
        cells = cells.cat.remove_categories(levels[levels.map(spelled).isin(settings.missing)])
        is_ordered = stated == "ordinal" if stated else cells.cat.ordered
        return cells.cat.as_ordered() if is_ordered else cells.cat.as_unordered(), "typed"
    if held == "string" and not reads_text and stated in (None, "words", "category"):
        if stated != "category":
            return cells, "strings"
        return cells.mask(cells.isin(["", *settings.missing])).astype("category"), "typed"
    if held.startswith("mixed") and any(isinstance(x, list | dict | np.ndarray) for x in cells):
        if settings.for_documents or (not stated and holds_vectors(cells)):
            return cells, "typed"
        return cells.map(spelled, na_action="ignore"), stated or "text"
    if held == "timedelta" and stated in (None, "number"):
        return pd.to_timedelta(cells), "typed"
    is_mixed = held in ("string", "mixed", "mixed-integer", "bytes", "empty")
    if stated or is_mixed or (reads_text and cells.nunique() <= 2):
        return cells, stated
    if held == "boolean":
        return cells.astype("boolean" if cells.hasnans else bool), "typed"
    if cells.dtype == object and held in ("integer", "floating", "mixed-integer-float", "decimal"):
        cells = pd.Series(whole_if_possible(cells.to_numpy(np.float64, na_value=np.nan)))
    elif cells.dtype == object:  # dates and times, which no model learns from
        return cells.map(spelled, na_action="ignore"), "typed"
    missing = map(parse_number, settings.missing) if cells.dtype.kind in "iuf" else settings.missing
    return cells.mask(cells.isin([*missing])) if settings.missing else cells, "typed"
