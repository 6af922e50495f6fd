"""The user's names for parts, in the tables that people read."""

from collections.abc import Hashable, Mapping

import pandas as pd

# Columns that hold a part's number under another heading than the part's own
_OTHER_HEADINGS = {"cluster": ["nearest"], "group": ["nearest"]}


def label(part: Hashable, names: Mapping[int, str]) -> str:
    """ "3: night owls", or "3". The number stays, for the files and the verdict go by it."""
    name = names.get(part)  # type: ignore[call-overload]
    return str(part) if name is None else f"{part}: {name}"


def with_names(frame: pd.DataFrame, noun: str, names: Mapping[int, str]) -> pd.DataFrame:
    """With labels for the numbers in an index or a column that is called `noun`."""
    if not names:
        return frame
    if frame.index.name == noun:
        return frame.set_axis(pd.Index([label(k, names) for k in frame.index], name=noun))
    for heading in (noun, *_OTHER_HEADINGS.get(noun, ())):
        if list(frame.columns).count(heading) == 1:
            return frame.assign(**{heading: [label(k, names) for k in frame[heading]]})
    return frame


def named_predictions(table: pd.DataFrame, noun: str, names: Mapping[int, str]) -> pd.DataFrame:
    """With a column of names after each that gives a row its part.

    Where a row may have several parts, each has a column, whose heading takes the name.
    """
    if not names:
        return table
    labelling = [c for c in table if c == noun or (noun == "node" and str(c).startswith("level_"))]
    if not labelling:
        return table.rename(columns={f"{noun}_{k}": f"{noun}_{label(k, names)}" for k in names})
    table = table.copy()
    for heading in labelling:
        place = list(table.columns).index(heading) + 1
        table.insert(place, f"{heading}_name", [names.get(k) for k in table[heading]])
    return table
