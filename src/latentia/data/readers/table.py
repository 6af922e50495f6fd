"""From records of text to a typed data frame."""

from array import array
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.data.readers.cells import as_cell
from latentia.data.readers.columns import Column, typed_columns
from latentia.data.readers.delimited import HEAD_LINES, Record
from latentia.data.readers.layout import Layout, data_rows, find_layout
from latentia.data.readers.settings import Settings

_CHUNK_CELLS = 100_000


def _gather(rows: Iterator[Record]) -> tuple[Any, Any]:
    """All cells, row after row, in Arrow's memory: Python's strings take ten times as much."""
    lines, chunks, cells = array("q"), [], []
    for line, row in rows:
        lines.append(line)
        cells += row
        if len(cells) >= _CHUNK_CELLS:
            chunks.append(pa.array(cells, pa.large_string()))
            cells = []
    return lines, pa.concat_arrays([*chunks, pa.array(cells, pa.large_string())])


def name_columns(layout: Layout, is_empty: Any) -> tuple[dict[str, int], int | None]:
    """Each column's place by name, and the place of an unnamed first one, which names the rows."""
    used = [j for j, name in enumerate(layout.names) if name or not is_empty(j)]
    if layout.header is None:
        while used[1:] and is_empty(used[-1]):  # a separator at the end of each line
            used.pop()
    labels = used.pop(0) if used[1:] and not layout.names[used[0]] else None
    return {layout.names[j] or f"column{j + 1}": j for j in used}, labels


def table_from(
    records: Iterator[Record],
    settings: Settings,
    separator: str | None = None,
    names: list[str] | None = None,
) -> pd.DataFrame:
    """With `names`, every record is a row of data."""
    if names is None:
        head = list(islice(records, HEAD_LINES))
        layout = find_layout(head, settings)
        records = data_rows(chain(head[layout.first_row :], records), layout, settings)
    else:
        layout = Layout(names, 0, names)
    lines, cells = _gather(records)
    if not lines:
        raise settings.error("there are no rows below the header.")
    starts = np.arange(len(lines)) * len(layout.names)

    def column(j: int, name: str = "") -> Column:
        return Column(name, cells.take(starts + j), lines, settings)

    places, labels = name_columns(layout, lambda j: column(j).is_empty())
    chosen, label = settings.choose(list(places))
    labels = labels if label is None else places[label]
    columns = [column(places[name], name) for name in chosen]
    frame = pd.DataFrame(typed_columns(columns, chosen, settings, separator))
    return frame if labels is None else frame.set_axis(pd.Index(column(labels).words(), name=label))


def adjusted(frame: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """A frame from a format that has types, with the options applied and its text read."""
    frame = frame.rename(columns=str)
    chosen, label = settings.choose(list(frame.columns))
    if label is not None:
        frame = frame.set_index(label)

    def column(name: str) -> Column:
        values = frame[name].astype(object).where(frame[name].notna(), None)
        cells = pa.array([as_cell(value, settings.decimal) for value in values], pa.large_string())
        return Column(name, cells, range(1, len(frame) + 1), settings)

    is_text = pd.api.types.is_string_dtype
    reread = [n for n in chosen if chosen[n] or settings.missing or is_text(frame.dtypes[n])]
    frame = frame[list(chosen)].copy()
    for name, values in typed_columns([*map(column, reread)], chosen, settings, None).items():
        frame[name] = values
    return frame
