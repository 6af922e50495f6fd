"""Signs that a file marks only when present, so that a blank or a dash means no."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latentia.core.messages import Option
from latentia.data.readers.cells import CROSSES, TICKS, YES_NO, is_value
from latentia.data.readers.columns import Column
from latentia.data.readers.settings import Settings, some_of

FEW_NEW_ROWS = 20  # given to a model with only yes and blanks, they ask what the blanks hold
_YES = {*TICKS, *filter(YES_NO.get, YES_NO)}
_MARKS = {*_YES, *CROSSES, "1", "+", "*", "pos", "positive"}


def _marks(values: dict[str, set[str]]) -> dict[str, str]:
    """Each column's one mark: a usual one, a word that others have too, or the column's name."""
    lone = {name: min(v) for name, v in values.items() if len(v) == 1 or (v and v <= _YES)}
    times = Counter(lone.values())
    return {
        name: mark
        for name, mark in lone.items()
        if mark in _MARKS or (not is_value(mark) and (times[mark] > 2 or mark == name.lower()))
    }


def ticked_columns(
    columns: Sequence[Column], numbers: Sequence[NDArray[Any]], n_rows: int, settings: Settings
) -> list[str]:
    """A mark that more of the file's columns set against a written no leaves blanks missing.

    `numbers` are the file's other columns of numbers, in which 1 may be set against 0.
    """
    values = {c.name: found for c in columns if (found := c.few_values()) is not None}
    marks, blank = _marks(values), [c.name for c in columns if c.name in values and c.blanks.any()]
    are_few = settings.expected is not None and n_rows < FEW_NEW_ROWS
    has_ticks = any(found & TICKS for found in values.values())
    ticked: list[str] = []
    for mark in dict.fromkeys(marks.values()):
        n_rivals = sum(mark in found and name not in marks for name, found in values.items())
        if mark == "1":
            n_rivals += sum(bool((x == 1).any() and not (x > 1).any()) for x in numbers)
        is_an_answer = mark in {*YES_NO, "1"} - TICKS or (mark in CROSSES and has_ticks)
        if are_few and is_an_answer:
            continue
        names = [name for name in blank if marks.get(name) == mark]
        if len(names) >= n_rivals:
            needs_no_blank = mark in TICKS or are_few
            ticked += [name for name in marks if marks[name] == mark] if needs_no_blank else names
        elif names:
            cause = f"in {some_of(names, 4)}, a blank is missing, since other columns write no."
            settings.notice(cause, code="gap_guessed")
    if len(ticked) > 1 or TICKS & {*map(marks.get, ticked)}:  # and the signs that no row has
        ticked += [name for name in blank if not values[name] and settings.may_be_sign(name)]
    if shown := [*filter({*ticked}.__contains__, blank)]:
        cause = f"in {some_of(shown, 4)}, what is not marked is read as no. If unknown, use "
        settings.notice([cause, Option("missing", [""]), "."], code="ticks")
    return ticked if shown else []


def unmarked_lines(lines: Sequence[int], first_line: int, settings: Settings) -> NDArray[np.int64]:
    """In a table of nothing but such signs, an empty row among the others is a case with none."""
    empty = np.setdiff1d(np.arange(first_line, lines[-1]), lines)
    if len(lines) > 3 and (np.diff(lines) == 2).all():  # only double spacing
        return empty[:0]
    if len(empty):
        cause = "an empty row above the last mark is read as a case with no sign."
        settings.notice(cause, int(empty[0]), code="empty_rows")
    return empty
