"""A file's cells as text, for shapes that are not tables, such as triangular matrices."""

from typing import NamedTuple

from latentia.data.readers.cells import trimmed
from latentia.data.readers.delimited import HEAD_LINES, find_separator, records
from latentia.data.readers.formats import binary_format, text_lines
from latentia.data.readers.settings import Settings
from latentia.data.readers.sources import Source, read_bytes, source_name, suffix_of
from latentia.data.readers.workbook import sheet_records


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
