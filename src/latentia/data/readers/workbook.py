"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from functools import cache

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from latentia.core.memory import require_memory
from latentia.data.readers.delimited import Record
from latentia.data.readers.settings import Settings

_UNCOMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def sheet_records(data: bytes, settings: Settings) -> list[Record]:
    """The rows of the sheet that are not blank, all of one width. An empty cell is ""."""
    with settings.parsing("workbook"):
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        unpacked = sum(item.file_size for item in archive.infolist()) if archive else len(data)
        require_memory(3 * unpacked, f"reading {settings.name}")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))

        @cache
        def rows(name: str) -> list[Record]:
            grid = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            numbered = [*enumerate(grid, start=1)][settings.skip_rows :]
            return [(line, row) for line, row in numbered if any(str(c).strip() for c in row)]

        def holds_table(name: str) -> bool:
            """Rather than a few lines of notes."""
            return sum(len(row) - row.count("") > 1 for _, row in rows(name)) >= 3

        names = book.sheet_names
        if settings.sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = [name for name in shown if rows(name)] or names[:1]
        name = settings.choose_part("sheet", names, lambda: [*filter(holds_table, names)])
        part = f"xl/worksheets/sheet{book.sheet_names.index(name) + 1}.xml"
        # Calamine gives a formula that was never computed as a missing value.
        if archive and part in archive.namelist() and (f := _UNCOMPUTED.search(archive.read(part))):
            raise settings.error(
                f"the formula in {f[1].decode()} has no value yet. "
                "Open the workbook in a spreadsheet, and save it again.",
                code="uncomputed_formula",
            )
        return rows(name)
