"""Event sequences, one a line, as a table of how often each event occurs in each."""

import numpy as np
import pandas as pd

from latentia.core.memory import require_memory
from latentia.data.readers.settings import Settings, quoted


def looks_like_sequences(start: str, suffix: str) -> bool:
    return suffix == ".seq" or start.lstrip().startswith("% Different categories")


def event_counts(lines: list[str], settings: Settings) -> pd.DataFrame:
    """Lines that start with % are comments. A first line of names lets events be numbers from 1."""
    numbered = enumerate(lines, start=(settings.skip_rows or 0) + 1)
    split = ((line, text.replace(",", " ").split()) for line, text in numbered)
    rows = [(line, events) for line, events in split if events and events[0][0] not in "%#"]
    header = settings.header
    if header is None and rows[1:]:
        header = not any(map(str.isdecimal, rows[0][1])) and all(map(str.isdecimal, rows[1][1]))
    names = rows.pop(0)[1] if header and rows else []
    if not rows:
        raise settings.error("there are no sequences.", code="no_rows")
    if len(set(names)) < len(names):
        raise settings.error("two kinds of event have the same name.", code="duplicate_column")
    if names:
        places = {str(j + 1): j for j in range(len(names))}
    else:
        names = sorted({e for _, events in rows for e in events}, key=lambda e: e.zfill(12))
        places = {name: j for j, name in enumerate(names)}
    require_memory(16 * len(rows) * len(names), f"counting the events of {settings.name}")
    counts = np.zeros((len(rows), len(names)), dtype=np.int64)
    for i, (line, events) in enumerate(rows):
        try:
            counts[i] = np.bincount([places[event] for event in events], minlength=len(names))
        except KeyError as unknown:
            cause = f"{quoted(unknown.args[0])} is not an event's number, from 1 to {len(names)}."
            raise settings.error(cause, line, code="bad_value") from None
    return pd.DataFrame(counts, columns=names)
