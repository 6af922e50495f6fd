"""Event sequences, one a line, as a table of how often each event occurs in each."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latentia.core.memory import require_memory
from latentia.data.readers.settings import Settings, quoted


def looks_like_sequences(start: str, suffix: str) -> bool:
    return suffix == ".seq" or start.lstrip().startswith("% Different categories")


def event_counts(lines: list[str], settings: Settings) -> pd.DataFrame:
    """Lines that start with % are comments. A first line of names lets events be numbers from 1."""
    texts = pc.utf8_trim_whitespace(
        pc.replace_substring(pa.array(lines, pa.large_string()), ",", " ")
    )
    is_row = pc.match_substring_regex(texts, "^[^%#]").to_numpy(zero_copy_only=False)
    rows = pc.utf8_split_whitespace(texts.filter(is_row))
    numbers = np.flatnonzero(is_row) + (settings.skip_rows or 0) + 1
    header, head = settings.header, rows[:2].to_pylist()
    if header is None and head[1:]:
        header = not any(map(str.isdecimal, head[0])) and all(map(str.isdecimal, head[1]))
    names = head[0] if header and head else []
    rows, numbers = rows[bool(names) :], numbers[bool(names) :]
    if not len(rows):
        raise settings.error("there are no sequences.", code="no_rows")
    if len(set(names)) < len(names):
        raise settings.error("two kinds of event have the same name.", code="duplicate_column")
    events = rows.flatten()
    known = [str(j + 1) for j in range(len(names))]
    if not names:
        names = known = sorted(events.unique().to_pylist(), key=lambda event: event.zfill(12))
    require_memory(16 * len(rows) * len(names), f"counting the events of {settings.name}")
    row = np.repeat(np.arange(len(rows)), rows.value_lengths())
    column = pc.index_in(events, pa.array(known, events.type)).fill_null(-1).to_numpy()
    if column.min() < 0:
        at = int(column.argmin())
        cause = f"{quoted(events[at].as_py())} is not an event's number, from 1 to {len(names)}."
        raise settings.error(cause, int(numbers[row[at]]), code="bad_value")
    counts = np.bincount(row * len(names) + column, minlength=len(rows) * len(names))
    return pd.DataFrame(counts.reshape(len(rows), -1), columns=names)
