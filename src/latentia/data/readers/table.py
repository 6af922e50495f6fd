"""From records to a data frame, with the reader's options applied."""

import io
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.data.readers.cells import parse_number, spelled
from latentia.data.readers.columns import Column, typed_columns, whole_if_possible
from latentia.data.readers.delimited import (
    HEAD_LINES,
    Record,
    find_separator,
    records,
    regular_rows,
)
from latentia.data.readers.layout import Layout, data_rows, find_layout
from latentia.data.readers.settings import Settings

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


def table_from(found: Iterator[Record], settings: Settings) -> pd.DataFrame:
    """Records in which text is read as in a delimited file, and other values are believed."""
    head = list(islice(found, HEAD_LINES))
    layout = find_layout(head, settings)
    rows = dict(data_rows(chain(head[layout.first_row :], found), layout, settings))
    grid = pd.DataFrame(list(rows.values()), dtype=object)
    return _frame(layout, list(rows), lambda j: grid[j].mask(grid[j] == ""), settings, None)


def delimited_table(data: bytes, settings: Settings) -> pd.DataFrame:
    """From UTF-8. The rules for titles and notes see the first and the last rows."""
    file = io.BytesIO(data)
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
        found = records(text, separator, settings, data.count(b"\n", 0, run.stop) + 1)
    rows = data_rows(chain(head[layout.first_row :], found), layout, settings)
    lines, ends = _gather(rows, width)
    if not middle:
        return _frame(layout, lines, ends, settings, separator)
    at = np.searchsorted(lines, head[-1][0], side="right")

    def cells(j: int) -> Any:
        return pa.concat_arrays([(both := ends(j))[:at], *middle[1][j].chunks, both[at:]])

    return _frame(layout, np.insert(lines, at, middle[0]), cells, settings, separator)


def _frame(
    layout: Layout, lines: Any, cells: Callable[[int], Any], settings: Settings, separator: Any
) -> pd.DataFrame:
    if not len(lines):
        raise settings.error("there are no rows below the header.", code="no_rows")

    def texts(j: int) -> Any:
        return Column("", cells(j), lines, settings).words()

    places, labels = layout.places(lambda j: not any(texts(j)))
    chosen, label = settings.choose(list(places))
    labels = labels if label is None else places[label]
    given = {name: cells(places[name]) for name in chosen}
    frame = _typed(given, chosen, lines, settings, separator, reads_text=True)
    return frame if labels is None else frame.set_axis(pd.Index(texts(labels), name=label))


def adjusted(frame: pd.DataFrame, settings: Settings, lines: Any = None) -> pd.DataFrame:
    """A frame from a format that states its types, strings included."""
    frame = frame.rename(columns=str)
    chosen, label = settings.choose(list(frame.columns))
    frame = frame if label is None else frame.set_index(label)
    given = {name: frame[name].reset_index(drop=True) for name in chosen}
    typed = _typed(given, chosen, lines or range(1, len(frame) + 1), settings, None)
    return typed.set_axis(frame.index)


def _typed(
    given: dict[str, Any],
    stated: dict[str, str | None],
    lines: Sequence[int],
    settings: Settings,
    separator: str | None,
    reads_text: bool = False,
) -> pd.DataFrame:
    values = {n: _believed(given[n], stated[n], settings, reads_text) for n in given}
    columns = [Column(n, given[n], lines, settings) for n in given if values[n] is None]
    if reads_text and any(v is not None and v.dtype.kind == "f" for v in values.values()):
        separator = ","  # text beside a sheet's own fractions has English marks
    return pd.DataFrame(values | typed_columns(columns, stated, settings, separator))


def _believed(cells: Any, stated: str | None, settings: Settings, reads_text: bool) -> Any:
    """A typed column's values, or None if it needs the rules for text."""
    if not isinstance(cells, pd.Series):
        return None
    held = pd.api.types.infer_dtype(cells)
    if held == "string" and not reads_text and stated not in ("number", "yes/no"):
        words = Column(str(cells.name), cells, (), settings).words({""}, tidy=stated is None)
        return pd.Categorical(words) if stated == "category" else words
    if stated or held in ("string", "mixed", "mixed-integer", "bytes", "empty"):
        return None
    if held == "boolean":
        return cells.astype("boolean" if cells.hasnans else bool)
    if cells.dtype == object and held in ("integer", "floating", "mixed-integer-float", "decimal"):
        cells = pd.Series(whole_if_possible(cells.to_numpy(np.float64, na_value=np.nan)))
    elif cells.dtype == object:  # dates and times, which no model learns from
        return cells.map(spelled, na_action="ignore")
    missing = map(parse_number, settings.missing) if cells.dtype.kind in "iuf" else settings.missing
    return cells.mask(cells.isin([*missing])) if settings.missing else cells
