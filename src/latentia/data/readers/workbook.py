"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from latentia.core.memory import require_memory
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings

Merged = tuple[tuple[int, int], tuple[int, int]]  # the first and last cells, by row and column

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_UNCOMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def sheet_records(
    data: bytes, settings: Settings
) -> tuple[list[Record], list[tuple[int, int, int]]]:
    """The sheet's rows that are not blank, all of one width, in which an empty cell is "".

    Merged cells are filled downwards. Each line's merges, from a first to a last column, follow.
    """
    with settings.parsing("workbook"):
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        unpacked = sum(item.file_size for item in archive.infolist()) if archive else len(data)
        require_memory(3 * unpacked, f"reading {settings.name}")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))

        @cache
        def sheet(name: str) -> tuple[list[Record], list[tuple[int, int, int]]]:
            found, spans = book.get_sheet_by_name(name), []
            grid, merges = found.to_python(skip_empty_area=False), found.merged_cell_ranges
            if archive and "content.xml" in archive.namelist():
                merges = list(_open_document_merges(archive.read("content.xml"), name))
            for (top, left), (bottom, right) in (merges or ()) if grid else ():
                for i in range(top, min(bottom + 1, len(grid))) if left < len(grid[0]) else ():
                    grid[i][left] = grid[top][left]
                    spans.append((i + 1, left, right))
            numbered = [*enumerate(grid, start=1)][settings.skip_rows :]
            return [(n, row) for n, row in numbered if any(str(c).strip() for c in row)], spans

        def holds_table(name: str) -> bool:
            """Rather than a few lines of notes."""
            return sum(len(row) - row.count("") > 1 for _, row in sheet(name)[0]) >= 3

        names = book.sheet_names
        if settings.sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = [name for name in shown if sheet(name)[0]] or names[:1]
        name = settings.choose_part("sheet", names, lambda: [*filter(holds_table, names)])
        part = f"xl/worksheets/sheet{book.sheet_names.index(name) + 1}.xml"
        # Calamine gives a formula that was never computed as a missing value.
        if archive and part in archive.namelist() and (f := _UNCOMPUTED.search(archive.read(part))):
            raise settings.error(
                f"the formula in {f[1].decode()} has no value yet. "
                "Open the workbook in a spreadsheet, and save it again.",
                code="uncomputed_formula",
            )
        return sheet(name)


def _open_document_merges(content: bytes, name: str) -> Iterator[Merged]:
    """Calamine gives only Excel's."""
    tables = (
        ElementTree.fromstring(content).iter(f"{_TABLE}table") if b"-spanned" in content else ()
    )

    def number(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    for table in (table for table in tables if table.get(f"{_TABLE}name") == name):
        i = 0
        for row in table.iter(f"{_TABLE}table-row"):
            j = 0
            for cell in row:
                last = i + number(cell, "rows-spanned") - 1, j + number(cell, "columns-spanned") - 1
                if last != (i, j):
                    yield (i, j), last
                j += number(cell, "columns-repeated")
            i += number(row, "rows-repeated")
