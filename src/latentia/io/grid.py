"""A file's cells as text, for shapes that are not tables, such as triangular matrices."""

from typing import NamedTuple

from latentia.io.cells import trimmed
from latentia.io.delimited import HEAD_LINES, find_separator, records
from latentia.io.formats import binary_format, text_lines
from latentia.io.settings import Settings
from latentia.io.sources import Source, read_bytes, source_name, suffix_of
from latentia.io.workbook import sheet_records


class Grid(NamedTuple):
    rows: list[list[str]]  # of any lengths, and none blank
    lines: list[int]
    name: str


def read_grid(
    source: Source,
    separator: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
) -> Grid:
    name, data = source_name(source), read_bytes(source)
    settings = Settings(
        name=name, separator=separator, sheet=sheet, encoding=encoding, skip_rows=skip_rows
    )
    if binary_format(data, suffix_of(source), settings) == "Excel":
        found = sheet_records(data, settings)
    else:
        lines = text_lines(data, settings)
        found = list(records(lines, find_separator(lines[:HEAD_LINES], settings), settings))
    if not found:
        raise settings.error("there are no rows.")
    return Grid([[*map(trimmed, cells)] for _, cells in found], [line for line, _ in found], name)
