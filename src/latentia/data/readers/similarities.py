"""Read similarities: a matrix or triangle, several of them, a list of pairs, triplets or sorts.

This file finds where the labels and the values are. The estimator checks what they say.
"""

import math
import re
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, Option
from latentia.data.labels import respelled
from latentia.data.readers.cells import parse_number
from latentia.data.readers.judgments import judgments_table
from latentia.data.readers.reader import read_with, text_records
from latentia.data.readers.settings import Settings, quoted
from latentia.data.readers.sources import Source, source_name
from latentia.data.readers.table import table_from
from latentia.data.similarities import PAIR_WIDTHS, VALUES, padded, pair_columns, triangle_side

_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))([eE][-+]?\d+)?")
_MARGINS = {"total", "totals", "sum", "mean", "average"}


class _Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at its end
    width: int  # with them


def read_similarities(source: Source, form: str | None = None, **options: Any) -> Any:
    """What `AdditiveClustering.fit` takes. A folder holds one file for each participant."""
    folder = Path(source).expanduser()
    if source != "-" and folder.is_dir():
        paths = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.startswith("."))
        if not paths:
            raise InputError(
                f"{source} is a folder with no files in it.", code="no_rows", file=source
            )
        return [read_similarities(path, form, **options) for path in paths]
    settings = Settings(name=source_name(source), **options)
    if (found := text_records(source, settings)) is None:
        values = read_with(source, settings)
        is_stack = values.ndim == 3 and values.shape[0] == values.shape[1] != values.shape[2]
        return np.moveaxis(values, 2, 0) if is_stack else values  # as MATLAB users stack them
    rows = [_trimmed(line, cells) for line, cells in found]
    rows = [row for row in rows if row.cells and not _is_comment(row)]
    if form != VALUES:
        table = judgments_table([(row.line, row.cells) for row in rows], form, settings)
        if table is not None:
            return table
    if settings.decimal is None:
        commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in rows[:50] for cell in row.cells[1:])
        settings.decimal = "," if commas else "."
    rows = _without_spacers(rows, settings)
    if rows and _lists_pairs(rows, settings):
        return _pairs(rows, settings)
    blocks = [_labels_first(*block, settings) for block in _blocks(rows, settings)]
    matrices = [_matrix(header, body, settings) for header, body in blocks]
    if not matrices:
        raise settings.error("there are no rows of numbers.", code="no_rows")
    return matrices if len(matrices) > 1 else matrices[0]


def _trimmed(line: int, cells: list[str]) -> _Row:
    filled = max((j + 1 for j, cell in enumerate(cells) if cell), default=0)
    return _Row(line, cells[:filled], len(cells))


def _is_comment(row: _Row) -> bool:
    return row.cells[0].startswith(("# ", "```")) and all(
        parse_number(c) is None for c in row.cells if c
    )


def _number(cell: str, settings: Settings) -> float | None:
    if cell in settings.missing:
        return math.nan
    return parse_number(cell, settings.decimal or ".")


def _are_words(cells: list[str], settings: Settings) -> bool:
    """By majority, so that one stray word does not turn a row of values into labels."""
    numbers = [_number(cell, settings) for cell in cells]
    return numbers.count(None) > sum(x is not None and not math.isnan(x) for x in numbers)


def _column(rows: list[_Row], j: int) -> list[str]:
    return [row.cells[j] if j < len(row.cells) else "" for row in rows]


def _without_spacers(rows: list[_Row], settings: Settings) -> list[_Row]:
    """Under a header, a column that is empty from top to bottom only parts the others."""
    top = next((row.cells for row in rows if len(row.cells) > 2), [])
    blank = [j for j, cell in enumerate(top) if not cell and not any(_column(rows, j))]
    return _without_columns(rows, {*blank}) if blank and _are_words(top[1:], settings) else rows


def _without_columns(rows: list[_Row], gone: set[int]) -> list[_Row]:
    kept = ([cell for j, cell in enumerate(row.cells) if j not in gone] for row in rows)
    return [
        _trimmed(row.line, cells)._replace(width=row.width - len(gone))
        for row, cells in zip(rows, kept, strict=True)
    ]


def _lists_pairs(rows: list[_Row], settings: Settings) -> bool:
    width = max(len(row.cells) for row in rows)
    if width not in PAIR_WIDTHS and not (settings.columns or settings.drop):
        return False
    body = [row.cells for row in rows if len(row.cells) > 1][1:]
    cells = [[c if (x := _number(c, settings)) is None else x for c in row] for row in body]
    return pair_columns(pd.DataFrame(padded(cells, width)).convert_dtypes()) is not None


def _pairs(rows: list[_Row], settings: Settings) -> pd.DataFrame:
    if settings.header is None:  # a first row of item, item and number is no header
        top = next(row.cells for row in rows if len(row.cells) > 2)
        if any(cell and _number(cell, settings) is not None for cell in top):
            settings.header = False
    width = max(len(row.cells) for row in rows)
    records = ((r.line, r.cells + [""] * (min(r.width, width) - len(r.cells))) for r in rows)
    return table_from(records, settings)


def _is_header(rows: list[_Row], at: int, settings: Settings) -> bool:
    cells = rows[at].cells
    if at == 0 and settings.header is not None:
        return settings.header
    if _are_words(cells[1:], settings):
        return True
    names, below = cells[1:], rows[at + 1 : at + len(cells) + 2]
    numbered = len({*names}) == len(names) > 1 and all(map(str.isdigit, names))
    if not numbered or not below or settings.header is False:
        return False
    if cells[0].isdigit():  # no corner: 0,1,2 above as many rows again
        return at == 0 and len(rows) == len(cells) + 1 and cells[0] not in names
    return all(row.cells[0].isdigit() for row in below[: len(names) - 1])


def _holds_units(rows: list[_Row], header: list[str], settings: Settings) -> bool:
    """Whether the first row, between a header and a labelled row, is neither and has no values."""
    cells, numbers = rows[0].cells, [_number(cell, settings) for cell in rows[0].cells]
    is_item = cells[0] != "" and respelled(cells[:1], header)[0] in header
    has_values = any(x is not None and not math.isnan(x) for x in numbers)
    above_label = _are_words(rows[-1].cells[:1], settings)
    return above_label and len({*cells}) < len(cells) and not (is_item or has_values)


def _blocks(rows: list[_Row], settings: Settings) -> list[tuple[list[str] | None, list[_Row]]]:
    """Each matrix's header and rows. Titles, blank lines or a first column tell them apart."""
    if len(rows) > 4 and all(_are_words(_column(rows[i::2], 1), settings) for i in (1, 2)):
        rest = [_Row(row.line, row.cells[1:], row.width - 1) for row in rows]
        people = groupby(range(1, len(rows)), key=lambda i: rows[i].cells[0])
        groups = [[rest[i] for i in group] for _, group in people]
        if _is_header(rest, 0, settings) and len(groups[0]) > 2:
            return [(rest[0].cells, group) for group in groups]
    blocks: list[tuple[list[str] | None, list[_Row]]] = [(None, [])]
    for at, row in enumerate(rows):
        header = blocks[-1][0]
        if len(row.cells) == 1 and _are_words(row.cells, settings):
            following = rows[at + 1].cells if at + 1 < len(rows) else []
            tip = len(following) == 2 or (at and len(rows[at - 1].cells) == 2)
            if row.cells[0] not in (header or []) and (header or not tip):
                blocks.append((header, []))  # a title
                continue
        if header and not blocks[-1][1] and _holds_units(rows[at : at + 2], header, settings):
            settings.notice("this row has no numbers, and was left out.", row.line, code="units")
        elif len(row.cells) > (2 if header else 1) and _is_header(rows, at, settings):
            blocks.append((row.cells, []))
        else:
            blocks[-1][1].append(row)
    return [(header, part) for header, body in blocks if body for part in _repeats(body)]


def _repeats(body: list[_Row]) -> list[list[_Row]]:
    """Equal runs of rows that are parted by blank lines, or that repeat their labels."""
    labels, n = _column(body, 0), len({row.cells[0] for row in body})
    gaps = [i for i in range(1, len(body)) if body[i].line > body[i - 1].line + 1]
    if gaps and gaps[0] > 2 and [*gaps, len(body)] == [*range(gaps[0], len(body) + 1, gaps[0])]:
        n = gaps[0]
    elif n < max(3, len(body[-1].cells) - 1) or labels != labels[:n] * (len(body) // n):
        return [body]
    return [body[i : i + n] for i in range(0, len(body), n)] if _fills(body[:n]) else [body]


def _fills(rows: list[_Row]) -> bool:
    return max(len(row.cells) for row in rows) <= len(rows) + 1


def _values(row: _Row, skip: int, settings: Settings) -> list[float]:
    values = [_number(cell, settings) for cell in row.cells[skip:]]
    if None in values:
        j = values.index(None) + skip
        cause = f"cell {j + 1} holds {quoted(row.cells[j])}, which is not a number. "
        cures = ["If it marks a missing value, use ", Option("missing", [row.cells[j]]), ". "]
        cures += ["To leave out a column of notes, use ", Option("drop"), "."]
        raise settings.error([cause, *cures], row.line, code="not_a_number")
    return values  # type: ignore[return-value]


def _has_diagonal(rows: list[list[float]], end: int) -> bool:
    """A diagonal is constant, or else the largest value of each row."""
    return len({row[end] for row in rows}) == 1 or all(row[end] == max(row) for row in rows)


def _labels_first(
    header: list[str] | None, body: list[_Row], settings: Settings
) -> tuple[list[str] | None, list[_Row]]:
    """Move a last column of labels to the front, and spell the header as the labels are."""
    width = max(len(row.cells) for row in body)
    last = _column(body, width - 1)
    if all(last) and _are_words(last, settings) and not _are_words(_column(body, 0), settings):
        names = header and header[: width - 1]
        if names is None or {*respelled(names, last)} == {*last}:
            header = names and ["", *names]
            body = [_trimmed(r.line, [r.cells[-1], *r.cells[:-1]]) for r in body]
    is_unlabelled = not any(_column(body, 0)) and body[-1].cells[1]  # and no upper triangle
    if header and len(header) == len(body) + 1 and is_unlabelled:
        return header[1:], _without_columns(body, {0})
    return header and respelled(header, _column(body, 0)), body


def _without_margins(
    header: list[str], body: list[_Row], settings: Settings
) -> tuple[list[str], list[_Row]]:
    """Leave out totals, columns of remarks, and dropped rows or columns that are not items."""
    labels = _column(body, 0)
    dropped = {part.strip() for text in settings.drop for part in (text, *text.split(","))}
    extra = dropped & ({*header} ^ {*labels})
    settings.drop = [name for name in dropped - extra if name in header] if extra else settings.drop
    for last in dict.fromkeys([header[-1], labels[-1]]):
        if last.lower() in _MARGINS and last not in extra and len(body) > 1:
            cause = f"{quoted(last)} was left out, as a margin and not an item."
            settings.notice(cause, code="margin")
            extra.add(last)
    for j, name in enumerate(header):
        if name not in {*labels, *extra} and _are_words(_column(body, j + 1), settings):
            settings.notice(f"{quoted(name)} was left out, as it holds words.", code="remarks")
            extra.add(name)
    gone = {j + 1 for j, name in enumerate(header) if name in extra}
    rows = _without_columns([row for row in body if row.cells[0] not in extra], gone)
    return ([name for name in header if name not in extra], rows) if rows else (header, body)


def _matrix(header: list[str] | None, body: list[_Row], settings: Settings) -> pd.DataFrame:
    labels, longest = _column(body, 0), max(len(row.cells) for row in body)
    corner = header is not None and (header[0] == "" or {*header[1:]} == {*labels})
    cornerless = header is not None and longest > len(header)
    labelled = corner or cornerless or _are_words(labels, settings)
    if header and labelled and not cornerless and (corner or header[0] not in labels):
        header = header[1:]
    if header and labelled:
        header, body = _without_margins(header, body, settings)
        labels = _column(body, 0)
    rows = [_values(row, int(labelled), settings) for row in body]
    lengths, side = [len(row) for row in rows], triangle_side(rows)
    width = max(len(header or []), *lengths, len(rows) if side else 0)
    require_memory(48.0 * len(rows) * width, f"reading {settings.name}")
    if header and width > len(header):
        cause = f"there are {width} values, and the header names {len(header)} items."
        raise settings.error(cause, body[lengths.index(max(lengths))].line, code="uneven_row")
    if not side:
        if not header:
            width = max(width, min(len(rows), max(row.width for row in body) - labelled))
        for line in [row.line for row in body if row.width - labelled < width][:1]:
            cause = f"short rows, such as line {line}, end in missing values."
            settings.notice(cause, code="short_rows")
    frame = pd.DataFrame(padded(rows, width), labels if labelled else None, header, np.float64)
    if len(rows) == width - 1 and header:  # a triangle without its diagonal
        frame = _with_empty_row(frame, labelled)
    elif side and not (header or labelled or _has_diagonal(rows, 0 if side == "upper" else -1)):
        settings.notice("the triangle was read as having no diagonal.", code="no_diagonal")
        frame = pd.DataFrame(padded([*rows, []] if side == "upper" else [[], *rows], width + 1))
    return _chosen(frame, settings)


def _with_empty_row(frame: pd.DataFrame, labelled: bool) -> pd.DataFrame:
    """Give a row to the first or last item, if its column is empty too."""
    names = [*frame.columns]
    for others, empty in ((names[1:], names[-1]), (names[:-1], names[0])):
        if frame[empty].isna().all(axis=None) and (not labelled or [*frame.index] == others):
            return frame.set_axis(others).reindex(names) if len({*names}) == len(names) else frame
    return frame


def _chosen(frame: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """`columns` and `drop` choose items: their rows go with them."""
    if not (settings.columns or settings.drop) or len(frame) != frame.shape[1]:
        return frame
    if isinstance(frame.columns, pd.RangeIndex):
        frame = frame.set_axis([*map(str, frame.index)], axis=1)
    if isinstance(frame.index, pd.RangeIndex):
        frame = frame.set_axis(frame.columns)
    kept = list(settings.choose([*frame.columns])[0])
    return frame.loc[frame.index.isin(kept), kept]
